//go:build lab

package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// startWithQuirk serves one disk through an adapter with one of the quirks of test/lab/quirks.c.
func startWithQuirk(t *testing.T, quirk string) *daemon {
	t.Helper()
	library, err := filepath.Abs("bin/lab/quirks.so")
	check(t, err)
	d := newDaemon(t, oneDiskConfig(newImage(t, 8<<20)))
	d.start("env", "LD_PRELOAD="+library, "QUIRK="+quirk)
	return d
}

func TestIBAdapterQuirks(t *testing.T) {
	target := loginString(t, testGUID) + ",ch_count=1"
	t.Run("short queues", func(t *testing.T) {
		startWithQuirk(t, "short-queues")
		fio(t, logIn(t, target).disk(0), "--bsrange=4k-64k", "--iodepth=100")
	})
	t.Run("queues too short", func(t *testing.T) {
		d := startWithQuirk(t, "tiny-queues")
		wantRefusal(t, target)
		d.waitForOutput("ib0 has queues too short")
	})
	t.Run("failed post", func(t *testing.T) {
		d := startWithQuirk(t, "failed-post")
		disk := logInPatiently(t, target).disk(0)
		fio(t, disk, "--size=1m", "--iodepth=2")
		d.waitForOutput("using the queue pair: cannot allocate memory")
	})
	t.Run("commands before the established event", func(t *testing.T) {
		d := startWithQuirk(t, "no-established")
		logIn(t, target).disk(0)
		d.waitForOutput("withheld the established event")
	})
	t.Run("nothing leaks after a reset", func(t *testing.T) {
		d := startWithQuirk(t, "reset")
		process := fmt.Sprint("/proc/", d.cmd.Process.Pid)
		held := func() int { // queues and completion channels
			count := strings.Count(readFile(t, process+"/maps"), "/dev/infiniband/uverbs")
			for _, fd := range glob(t, process+"/fd/*") {
				if file, _ := os.Readlink(fd); file == "anon_inode:[infinibandevent]" {
					count++
				}
			}
			return count
		}
		before := held()
		s := logIn(t, target)
		s.disk(0)
		if held() <= before {
			t.Fatal("a channel holds nothing that this test counts")
		}
		s.logOut()
		d.waitForOutput("answered EIO")
		waitFor(t, "the channel's queues to be freed", func() bool { return held() == before })
	})
}

func TestIBAdapterRenamedAfterStart(t *testing.T) {
	const renamed = "ibp59s0"
	target := loginString(t, testGUID) + ",ch_count=1"
	d := startDaemon(t, strings.Replace(oneDiskConfig(newImage(t, 1<<20)), "ib0", renamed, 1))
	wantRefusal(t, target)
	run(t, "rdma", "dev", "set", "ib0", "name", renamed)
	t.Cleanup(func() { run(t, "rdma", "dev", "set", renamed, "name", "ib0") })
	logIn(t, target).disk(0)
	if logins := d.snapshot().Targets[0].Logins; len(logins) != 1 || logins[0].Device != renamed {
		t.Errorf("status has %+v", logins)
	}
}

// Each of the bond's links has an adapter of its own, and only the active one has the bond's address.
func TestRoCEListenerFollowsABond(t *testing.T) {
	const address = "198.51.100.1"
	t.Cleanup(func() {
		shell(t, "for i in 1 2; do rdma link delete rxe$i; ip link delete leg$i; done; ip link delete bond0")
	})
	shell(t, `set -e
		modprobe bonding max_bonds=0
		ip link add bond0 type bond mode active-backup fail_over_mac active miimon 100
		for i in 1 2; do
			ip link add leg$i type dummy
			ip link set leg$i master bond0
			rdma link add rxe$i type rxe netdev leg$i
		done
		ip link set bond0 up
		ip address add `+address+`/24 dev bond0`)
	startDaemon(t, strings.Replace(oneDiskConfig(newImage(t, 1<<20)), "[::]", address, 1))
	for _, n := range []string{"1", "2"} {
		writeFile(t, "/sys/class/net/bond0/bonding/active_slave", "leg"+n)
		waitFor(t, "a listener on rxe"+n, func() bool {
			return strings.Contains(run(t, "rdma", "resource", "show", "cm_id", "link", "rxe"+n+"/1"), "LISTEN")
		})
	}
	logInFrom(t, "rxe2", ipLoginString(testGUID, address+":5555")+",ch_count=1").disk(0)
}

// test/lab/build has made the module against an imitation of the vendor's tree.
func TestIBModuleBuildsAgainstOFED(t *testing.T) {
	const module = "bin/lab/ofed/srptd_dm.ko"
	wantText(t, run(t, "modinfo", "--field=ofed", module), "imitation")
	wantText(t, run(t, "modprobe", "--dump-modversions", module), "0x0fed0fed\tib_register_client")
}
