//go:build lab

package guest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func expectDiscovered(t *testing.T, want []string, args ...string) {
	t.Helper()
	got := strings.Fields(run(t, "srptd", append([]string{"discover", "--login-strings"}, args...)...))
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Fatalf("discover %v printed\n%s\nwant\n%s", args, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func expectDiscoverToFail(t *testing.T, message string, args ...string) {
	t.Helper()
	_, err := tryRun("srptd", append([]string{"discover"}, args...)...)
	if err == nil || !strings.Contains(err.Error(), "exit status 1") || !strings.Contains(err.Error(), message) {
		t.Errorf("discover %v: want status 1 and %q, got %v", args, message, err)
	}
}

func expectConnectGivesADisk(t *testing.T, args ...string) {
	t.Helper()
	adoptSessions(t)
	for _, want := range []string{"[connected]", "[already connected]"} {
		out := run(t, "srptd", append([]string{"discover", "--connect"}, args...)...)
		if !strings.Contains(out, want) || len(sessions(t)) != 1 {
			t.Fatalf("want %s and one session, got %d and\n%s", want, len(sessions(t)), out)
		}
	}
	fio(t, sessions(t)[0].disk(0), "--size=1m")
}

func TestIBDiscoverPrintsWhatIbsrpdmPrints(t *testing.T) {
	loadDMModule(t)
	d := startDaemon(t, listenBlock()+dmTargets(1))
	stock := stockLoginStrings(t, 1)
	if stock[0] != dmLoginString(t, 1) {
		t.Fatalf("ibsrpdm printed %s", stock[0])
	}
	expectDiscovered(t, stock)

	var all []int
	for n := range 255 {
		all = append(all, n+1)
	}
	_, err := d.reload(listenBlock() + dmTargets(all...))
	check(t, err)
	expectDiscovered(t, stockLoginStrings(t, 255), "-d", "ib1:1")
}

func TestIBDiscoverWithoutTheModule(t *testing.T) {
	d := startDaemon(t, listenBlock()+dmTargets(1))
	if n := strings.Count(d.output(), "modprobe srptd_dm"); n != 1 || claimsDM(t, "ib0") {
		t.Errorf("want one warning and no capability bit; got %d warnings", n)
	}
	lid := fmt.Sprint(portNumber(t, "ib0", "lid"))
	want := []string{dmLoginString(t, 1)}
	expectDiscovered(t, want, "--lid", lid)
	expectDiscovered(t, want, "--gid", portGID(t, "ib0"))
	expectDiscoverToFail(t, "no target answers", "--lid", fmt.Sprint(portNumber(t, "ib1", "lid")))
	expectDiscoverToFail(t, "knows no path", "--lid", "999")
	expectDiscoverToFail(t, "knows no path", "--gid", "fe80::5eef:1000:9999")
	expectConnectGivesADisk(t, "-d", "ib1", "--lid", lid)
}

// expectSecondPath starts with a session that has no initiator_ext, which must stay as it is.
func expectSecondPath(t *testing.T, d *daemon, first string, args ...string) {
	t.Helper()
	adoptSessions(t)
	logIn(t, first+",ch_count=1")
	before := d.snapshot().Sessions[0]
	for _, made := range []int{1, 0} {
		out := run(t, "srptd", append([]string{"discover", "--connect"}, args...)...)
		now := d.snapshot().Sessions
		if strings.Count(out, "[connected]") != made || len(now) != 2 || !now[0].Since.Equal(before.Since) {
			t.Fatalf("want %d new of two sessions, got %+v and\n%s", made, now, out)
		}
	}
}

func TestIBDiscoverConnectsToEachPort(t *testing.T) {
	loadDMModule(t)
	d := startDaemon(t, `listen "ib" {}`+"\n"+dmTargets(1))
	stockLoginStrings(t, 2)
	expectSecondPath(t, d, dmLoginString(t, 1), "-d", "ib1")
}

func TestRoCEDiscover(t *testing.T) {
	d := startDaemon(t, `listen "rdma" { address = "[::]:5557" }`+"\n"+dmTargets(1))
	expectDiscovered(t, []string{fmt.Sprintf("id_ext=%s,ioc_guid=%s,dest=[fd00::1]:5557", dmIDExt(1), dmGUID(1))}, "--gid", "fd00::1")
	expectDiscoverToFail(t, "--gid")
	t.Run("connect", func(t *testing.T) { expectConnectGivesADisk(t, "--gid", "fd00::1") })

	t.Run("two addresses", func(t *testing.T) {
		run(t, "ip", "address", "add", "fd00::2/64", "dev", "eth0", "nodad")
		t.Cleanup(func() { run(t, "ip", "address", "delete", "fd00::2/64", "dev", "eth0") })
		first := fmt.Sprintf("id_ext=%s,ioc_guid=%s,dest=[fd00::1]:5557", dmIDExt(1), dmGUID(1))
		waitFor(t, "the server to lose the earlier session", func() bool { return len(d.snapshot().Sessions) == 0 })
		expectSecondPath(t, d, first, "--gid", "fd00::1", "--gid", "fd00::2")
	})

	// A dest= with the address that was asked would lead nowhere.
	_, err := d.reload(`listen "rdma" { address = "192.0.2.1:5558" }` + "\n" + dmTargets(1))
	check(t, err)
	expectDiscovered(t, nil, "--gid", "fd00::1")
}
