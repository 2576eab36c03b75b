//go:build lab

package guest

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestIBReloadUnderLoad(t *testing.T) {
	const addedGUID = "00005eef10000a02"
	loadDMModule(t)
	guid, dir := portGID(t, "ib1")[16:], t.TempDir()
	otherHost := fmt.Sprintf(`
  initiator "other" {
    port_ids = ["0000000000000007%s"]
    luns     = { 0 = "spare" }
  }`, guid)
	config := listenBlock() + fmt.Sprintf(`
disk "busy" {
  path = "%[1]s/busy.img"
  size = "16M"
}
disk "spare" {
  type = "memory"
  size = "8M"
}
target "lab" {
  ioc_guid = %[2]q
  %[3]s
  initiator "main" {
    guids    = [%[4]q]
    port_ids = ["0000000000000000%[4]s"]
    luns     = { 0 = "busy" }
  }
}
`, dir, testGUID, otherHost, guid)
	d := startDaemon(t, config)
	reload := func(old, with, wantChange string) {
		t.Helper()
		config = strings.Replace(config, old, with, 1)
		out, err := d.reload(config)
		check(t, err)
		if !strings.Contains(out, wantChange) {
			t.Fatalf("reload said %q, not %q", out, wantChange)
		}
	}
	var pages, residentPages int
	_, err := fmt.Sscan(readFile(t, fmt.Sprintf("/proc/%d/statm", d.cmd.Process.Pid)), &pages, &residentPages)
	check(t, err)
	if resident := residentPages * os.Getpagesize(); resident >= 40<<20 {
		t.Errorf("%d bytes are resident with no sessions", resident)
	}
	target := loginString(t, testGUID)
	if logins := d.snapshot().Targets[0].Logins; len(logins) != 1 || logins[0].String != target {
		t.Fatalf("the login strings are %v, want %s", logins, target)
	}
	host, other := logIn(t, target+",ch_count=1"), logIn(t, target+",ch_count=1,initiator_ext=7")
	other.disk(0)
	load := startFio(t, host.disk(0), "--iodepth=4", "--rate_iops=200")
	since := d.snapshot().Sessions[0].Since
	kernel := watchKernelLog(t)

	reload("", "", "no changes")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer func() { _ = taken.Close() }()
	broken := strings.Replace(config, `"16M"`, `"64M"`, 1) + fmt.Sprintf("disk \"new\" {\npath = \"%s/new.img\"\nsize = \"1M\"\n}\n", dir)
	for want, bad := range map[string]string{
		`unknown key "sise"`:  strings.Replace(broken, "size", "sise", 1),
		"not a whole number":  strings.Replace(broken, `"1M"`, `"1"`, 1),
		"its identity cannot": strings.Replace(broken, `size = "64M"`, `serial = "another"`, 1),
		"less than one block": broken + fmt.Sprintf("disk \"empty\" { path = %q }\n", newImage(t, 0)),
		"already in use":      broken + `listen "tcp" { address = "` + taken.Addr().String() + `" }`,
	} {
		if _, err := d.reload(bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("a bad file gave %v, want %s", err, want)
		}
	}
	load.waitForProgress()
	if status := d.snapshot(); len(status.Disks) != 2 || status.Disks[0].Size != 16<<20 || exists(dir+"/new.img") {
		t.Fatalf("bad files changed something: %+v", status.Disks)
	}
	if text := kernel.String(); strings.Contains(text, "changed") || strings.Contains(text, "reset") {
		t.Fatalf("the host was told of a change, though there was none:\n%s", text)
	}

	reload(`0 = "busy"`, `0 = "busy", 1 = "spare"`, "LUN 1 (spare) added")
	kernel.waitFor("LUN assignments on this target have changed")
	writeFile(t, host.hostFile("scan"), "0 0 1")
	fio(t, host.disk(1), "--size=256k")

	reload(`"16M"`, `"32M"`, "grown from 16MiB to 32MiB")
	kernel.waitFor("Capacity data has changed")
	writeFile(t, host.lunFile(0, "rescan"), "1")
	fio(t, host.disk(0), "--offset=31m", "--size=256k")

	reload(otherHost, "", `initiator "other" removed`)
	waitFor(t, "the other host to lose its connection", func() bool { return readFile(t, other.portFile("state")) != "running" })
	other.logOut()
	wantRefusal(t, target+",ch_count=1,initiator_ext=7")

	// SIGHUP this time, with srp_daemon already past its first scan.
	changeID := func() string {
		_, rest, _ := strings.Cut(run(t, "ibsrpdm", "-d", "/dev/infiniband/umad1"), "change ID:")
		return strings.Fields(rest)[0]
	}
	before := changeID()
	scanner := startProcess(t, "stdbuf", "-oL", "srp_daemon", "-e", "-a", "-c", "-R", "2", "-i", "ib1", "-p", "1")
	scanner.waitForOutput("ioc_guid=" + testGUID)
	d.writeConfig(config + fmt.Sprintf("target \"added\" {\nioc_guid = %q\ninitiator \"all\" {\nany = true\nluns = { 0 = \"spare\" }\n}\n}\n", addedGUID))
	d.signal(syscall.SIGHUP)
	var found *session
	waitFor(t, "srp_daemon to log in to the new target", func() bool {
		all := sessions(t)
		if at := slices.IndexFunc(all, func(s *session) bool { return s.host != host.host }); at >= 0 {
			found = all[at]
		}
		return found != nil
	})
	t.Cleanup(func() {
		scanner.kill()
		found.logOut()
	})
	found.disk(0)
	if got := readFile(t, found.hostFile("ioc_guid")); got != "0x"+addedGUID {
		t.Errorf("srp_daemon logged in to %s", got)
	}
	if changeID() == before {
		t.Errorf("ChangeID stayed at %s", before)
	}

	load.stop()
	if now := d.snapshot().Sessions[0].Since; !now.Equal(since) {
		t.Errorf("the busy host had to log in again at %v", now)
	}
}
