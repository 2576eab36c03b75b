//go:build lab

package guest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/srptd/srptd/internal/doctor"
)

// TestAloneIBDoctor breaks a real server and host, and then runs the commands that the cures name.
func TestAloneIBDoctor(t *testing.T) {
	shell(t, "modprobe ib_srpt && ip link add cable2 up type dummy && rdma link add ib2 type rxe netdev cable2")
	d := newDaemon(t, strings.Replace(oneDiskConfig(newImage(t, 1<<20)), listenBlock(), `listen "ib" { devices = ["ib0"] }`+"\n", 1))
	d.start("prlimit", "--memlock=536870912", "setpriv", "--bounding-set=-ipc_lock,-sys_resource")
	logIn(t, loginString(t, testGUID)+",ch_count=1").disk(0)

	// examine waits for findings from exactly these checks, since the daemon and multipathd follow a change a little later.
	// It passes over state_dir, which the test keeps in memory.
	examine := func(want ...string) (cures map[string]string) {
		t.Helper()
		var text string
		defer func() {
			if t.Failed() {
				t.Log(text)
			}
		}()
		waitFor(t, fmt.Sprintf("findings of %q", want), func() bool {
			text, _ = tryRun("srptd", "doctor", "--json", "-c", d.configPath)
			var report doctor.Report
			check(t, json.Unmarshal([]byte(text), &report))
			var got []string
			cures = map[string]string{}
			for _, f := range report.Findings {
				if f.Check != "state_dir" {
					got, cures[f.Check] = append(got, f.Check), f.Cure
				}
			}
			return slices.Equal(got, want) && slices.Equal(report.Roles, []string{"server", "host"})
		})
		return cures
	}
	cures := examine("modules", "subnet_manager", "ib_srpt", "locked_memory", "timeouts")
	wantText(t, cures["modules"], "srptd_dm")

	commandIn := func(cure, start string) string {
		return regexp.MustCompile("`(" + start + ".*?)`").FindStringSubmatch(cure)[1]
	}
	shell(t, commandIn(cures["ib_srpt"], "modprobe")+" && "+commandIn(cures["timeouts"], "cd")+" && rdma link delete ib2")
	loadDMModule(t)
	t.Cleanup(d.stop) // before the module goes
	run(t, "srptd", "reload", "-c", d.configPath)
	run(t, "prlimit", "--memlock=unlimited", "--pid", strconv.Itoa(d.snapshot().PID))
	examine()

	logIn(t, loginString(t, testGUID)+",ch_count=1,initiator_ext=1").disk(0)
	wantText(t, examine("multipath", "timeouts")["multipath"], "multipathd")
	shell(t, "start_multipath")
	t.Cleanup(func() { shell(t, "multipathd shutdown; wait_for dmsetup remove mpatha") })
	waitFor(t, "both paths to be in the map", func() bool { return len(glob(t, "/sys/block/dm-*/slaves/*")) == 2 })
	cure := commandIn(examine("timeouts")["timeouts"], "cd")
	wantText(t, cure, "echo 0 >fast_io_fail_tmo")
	shell(t, cure)
	examine()
}
