//go:build lab

package guest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// tiedTargets is dmTargets, with target n given the keys in ties[n-1].
func tiedTargets(ties ...string) string {
	numbers := make([]int, len(ties))
	for i := range numbers {
		numbers[i] = i + 1
	}
	config := dmTargets(numbers...)
	for i, keys := range ties {
		header := fmt.Sprintf("target \"t%d\" {\n", i+1)
		config = strings.Replace(config, header, header+keys+"\n", 1)
	}
	return config
}

// setPartitions has OpenSM apply a partitions file, and waits for both ports' second P_Key.
func setPartitions(t *testing.T, file, second string) {
	t.Helper()
	writeFile(t, "/run/opensm0/partitions", "Default=0x7fff: ALL=full;\n"+file)
	pid, err := strconv.Atoi(readFile(t, "/run/opensm0/pid"))
	check(t, err)
	check(t, syscall.Kill(pid, syscall.SIGHUP))
	for _, device := range []string{"ib0", "ib1"} {
		waitFor(t, device+" to get P_Key "+second, func() bool {
			return strings.HasSuffix(readFile(t, "/sys/class/infiniband/"+device+"/ports/1/pkeys/1"), second)
		})
	}
}

func TestIBTiesAndPartitions(t *testing.T) {
	// The host is a limited member, as tenants who must not reach each other are.
	setPartitions(t, fmt.Sprintf("tenant=0x0123: 0x%s=full, 0x%s=limited;\n", portGID(t, "ib0")[16:], portGID(t, "ib1")[16:]), "123")
	t.Cleanup(func() { setPartitions(t, "", "0x0000") })
	loadDMModule(t)
	const inTenant, inDefault, onOtherPort = `pkeys = ["0x8123"]`, `pkeys = ["0xffff"]`, `ports = ["ib1"]`
	d := startDaemon(t, listenBlock()+tiedTargets(inTenant, inDefault, onOtherPort))
	in := func(pkey string, n int) string {
		return strings.Replace(dmLoginString(t, n), "pkey=ffff", "pkey="+pkey, 1)
	}

	stock := stockLoginStrings(t, 2)
	if want := []string{in("0123", 1), in("ffff", 2)}; !slices.Equal(stock, want) {
		t.Fatalf("ibsrpdm printed %q, want %q", stock, want)
	}
	expectDiscovered(t, stock, "-d", "ib1")
	var printed []string
	for _, target := range d.snapshot().Targets {
		for _, login := range target.Logins {
			printed = append(printed, login.Multipath)
		}
	}
	if want := []string{in("8123", 1), in("ffff", 2)}; !slices.Equal(printed, want) {
		t.Errorf("status has %q, want %q", printed, want)
	}

	for _, target := range []string{in("ffff", 1), in("0123", 2), in("ffff", 3)} {
		wantRefusal(t, target)
	}
	d.waitForOutput("it came through listener ib:5555, port ib0:1, P_Key ffff, and the target is tied to pkeys [8123]")
	fio(t, logIn(t, printed[0]+",ch_count=1").disk(0), "--size=256k")
	logIn(t, printed[1]+",ch_count=1").disk(0)
	wantText(t, run(t, "srptd", "probe", "--device", "ib1", printed[0]), "4MiB")

	said, err := d.reload(listenBlock() + tiedTargets(inDefault, inDefault, onOtherPort))
	check(t, err)
	wantText(t, said, "ties changed from pkeys [8123] to pkeys [ffff]")
	if sessions := d.snapshot().Sessions; len(sessions) != 1 || sessions[0].Target != "t2" {
		t.Errorf("after the reload, the sessions are %+v", sessions)
	}
}

func TestRoCETies(t *testing.T) {
	d := startDaemon(t, listenBlock()+`listen "rdma" { address = "[fd00::1]:5556" }`+"\n"+
		tiedTargets(`listeners = ["rdma://[fd00::1]:5556"]`+"\n"+`ports = ["rxe0:1"]`, `ports = ["rxe9"]`, `pkeys = ["0xffff"]`))
	at := func(port, n int) string {
		return fmt.Sprintf("id_ext=%s,ioc_guid=%s,dest=[fd00::1]:%d", dmIDExt(n), dmGUID(n), port)
	}
	expectDiscovered(t, []string{at(5556, 1)}, "--gid", "fd00::1")
	if got := d.snapshot().Targets; len(got[0].Logins) != 1 || got[0].Logins[0].String != at(5556, 1) || len(got[1].Logins)+len(got[2].Logins) > 0 {
		t.Errorf("status has %+v", got)
	}
	for n := range 3 {
		wantRefusal(t, at(5555, n+1))
	}
	logIn(t, at(5556, 1)+",ch_count=1").disk(0)
}
