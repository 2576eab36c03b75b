//go:build lab

package guest

import (
	"slices"
	"strings"
	"testing"

	"github.com/srptd/srptd/internal/admin/control"
)

func TestAllRefusedLogins(t *testing.T) {
	const privateGUID, unknownGUID = "00005eef10000a02", "00005eef10000a03"
	someoneElse := `addresses = ["192.0.2.99"]`
	if fabricName() == "ib" {
		someoneElse = `guids = ["00005eef10009901"]`
	}
	d := startDaemon(t, oneDiskConfig(newImage(t, 1<<20))+`
target "private" {
  ioc_guid = "`+privateGUID+`"
  initiator "other" {
    `+someoneElse+`
    luns = { 0 = "disk" }
  }
}`)

	for _, c := range []struct{ cause, guid, maxImmediate, kernelSays string }{
		{"access_denied", privateGUID, "8192", "REJECTED, reason 0x00010003"},
		{"unknown_target", unknownGUID, "8192", "REJECTED, reason 0x00010003"},
		{"iu_length", testGUID, "65536", "requested max_it_iu_len too large"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			setInitiatorParameter(t, "max_imm_data", c.maxImmediate)
			kernel := watchKernelLog(t)
			wantRefusal(t, loginString(t, c.guid))
			// Over iWARP, Linux ignores the reason.
			if fabricName() != "iwarp" && !strings.Contains(kernel.String(), c.kernelSays) {
				t.Errorf("the kernel did not log %q:\n%s", c.kernelSays, kernel)
			}
			status := d.snapshot()
			i := slices.IndexFunc(status.Refusals, func(r control.Refusal) bool { return r.Cause == c.cause })
			if i < 0 || len(status.Sessions) != 0 {
				t.Fatalf("want this refusal and no session, got %+v and %+v", status.Refusals, status.Sessions)
			}
			d.waitForOutput(status.Refusals[i].Detail)
		})
	}
	logIn(t, loginString(t, testGUID)).disk(0)
}

func TestIBLargeHostLeavesRoomAndReconnects(t *testing.T) {
	d := startDaemon(t, "limits { channels = 10 }\n"+oneDiskConfig(newImage(t, 1<<20)))
	target := loginString(t, testGUID) + ",ch_count=16"
	large, late := logInPatiently(t, target), logInPatiently(t, target+",initiator_ext=1")
	if got := readFile(t, large.hostFile("ch_count")) + " " + readFile(t, late.hostFile("ch_count")); got != "9 1" {
		t.Errorf("the hosts got %s channels", got)
	}
	d.waitForOutput("ch_count=")
	disks := []string{large.disk(0), late.disk(0)}
	d.restart()
	for _, disk := range disks {
		run(t, "dd", "if="+disk, "of=/dev/null", "iflag=direct", "count=1")
	}
}

func TestRoCELowMemlockIsNamed(t *testing.T) {
	d := newDaemon(t, oneDiskConfig(newImage(t, 1<<20)))
	d.start("setpriv", "--bounding-set=-ipc_lock,-sys_resource", "prlimit", "--memlock=65536")
	wantRefusal(t, loginString(t, testGUID))
	d.waitForOutput("RLIMIT_MEMLOCK")
}
