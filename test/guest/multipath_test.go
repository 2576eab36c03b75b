//go:build lab

package guest

import (
	"path/filepath"
	"strings"
	"testing"
)

// TestAloneIBMultipath verifies I/O through dm-multipath while each of two cables is pulled and put back.
func TestAloneIBMultipath(t *testing.T) {
	shell(t, "add_cable 2")
	startDaemon(t, `listen "ib" { devices = ["ib0", "ib2"] }`+"\n"+strings.TrimPrefix(oneDiskConfig(newImage(t, 64<<20)), listenBlock()))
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
}
