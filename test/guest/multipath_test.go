//go:build lab

package guest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestAloneIBMultipath verifies I/O through dm-multipath while each of two cables is pulled and put back. Then the store loses data.
func TestAloneIBMultipath(t *testing.T) {
	shell(t, "add_cable 2")
	image := newImage(t, 64<<20)
	d := startDaemon(t, `listen "ib" { devices = ["ib0", "ib2"] }`+"\n"+strings.TrimPrefix(oneDiskConfig(image), listenBlock()))
	t.Cleanup(func() { d.kill() }) // it cannot stop cleanly after the loss
	const options = ",tl_retry_count=2,ch_count=1"
	disks := map[string]string{
		"cable0": logInFrom(t, "ib1", ibLoginString(t, testGUID, "ib0")+options).disk(0),
		"cable2": logInFrom(t, "ib3", ibLoginString(t, testGUID, "ib2")+options).disk(0),
	}
	shell(t, "start_multipath")
	t.Cleanup(func() { shell(t, "multipathd shutdown; wait_for dmsetup remove mpatha") })
	wantText(t, run(t, "multipath", "-ll"), "alua", "prio=50", filepath.Base(disks["cable0"]), filepath.Base(disks["cable2"]))

	device, err := filepath.EvalSymlinks("/dev/mapper/mpatha")
	check(t, err)
	load := startFio(t, device)
	for _, cable := range []string{"cable0", "cable2"} {
		pathIs := func(state string) {
			t.Helper()
			shell(t, `wait_for eval 'multipathd show paths raw format "%d %t" | grep -qx "`+filepath.Base(disks[cable])+" "+state+`"'`)
		}
		run(t, "ip", "link", "set", cable, "down")
		pathIs("failed")
		load.waitForProgress()
		run(t, "ip", "link", "set", cable, "up")
		pathIs("active")
		load.waitForProgress()
	}
	load.stop()
	wantLossToReachTheWriter(t, device, image)
}

// wantLossToReachTheWriter needs "no_path_retry queue", under which an error that passes for a path's would be retried for ever.
func wantLossToReachTheWriter(t *testing.T, device, image string) {
	wantText(t, run(t, "dmsetup", "table", "mpatha"), "queue_if_no_path")
	t.Cleanup(func() { run(t, "dmsetup", "message", "mpatha", "0", "fail_if_no_path") }) // frees a writer that is stuck
	dd := "dd if=/dev/zero of=" + device + " bs=4k "
	shell(t, dd+"count=1 oflag=direct")
	check(t, os.Truncate(image, 0))
	// Linux passes a target's failure on as EREMOTEIO, and as EIO by way of its page cache.
	for _, c := range []struct{ options, want string }{
		{"count=0 conv=fsync", "fsync failed for '" + device + "': Remote I/O error"},
		{"count=1 oflag=direct", "error writing '" + device + "': Remote I/O error"},
		{"count=1 conv=fsync", "Input/output error"},
	} {
		wantText(t, shell(t, "! LC_ALL=C "+dd+c.options), c.want)
	}
}

func TestAllPrintedStringsWorkTogether(t *testing.T) {
	second := `listen "rdma" { address = "192.0.2.1:5556" }`
	if fabricName() == "ib" {
		second = `listen "ib" { service_port = 5556 }` // on both adapters
	}
	d := startDaemon(t, oneDiskConfig(newImage(t, 1<<20))+second)
	printed := regexp.MustCompile(`id_ext=\S+`).FindAllString(run(t, "srptd", "status", "-c", d.configPath), -1)
	if len(printed) != 3 || printed[0] != loginString(t, testGUID) {
		t.Fatalf("status printed %q", printed)
	}
	wantText(t, d.output(), printed...)
	for _, target := range printed {
		logIn(t, target+",ch_count=1").disk(0)
	}
	if sessions := d.snapshot().Sessions; len(sessions) != len(printed) {
		t.Errorf("the sessions are %+v", sessions)
	}
}
