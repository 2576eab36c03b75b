//go:build lab

package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/srptd/srptd/internal/host"
)

// TestAllAttach has neither systemd, udev nor multipathd.
func TestAllAttach(t *testing.T) {
	dir, address := t.TempDir(), serverAddress(t)
	listeners := listenBlock() + strings.NewReplacer("5555", "5556", "devices", "service_port = 5556\ndevices", "{", "{\n", "}", "\n}").Replace(listenBlock())
	config := func(size, luns string) string { return namedDisks(t, listeners, dir, size, luns) }
	d := startDaemon(t, listeners)
	undoAttach(t)
	wantFailure(t, "attach "+address, "srptd host add ")
	if exists(host.DefaultFile) {
		t.Errorf("a refused host keeps %s", readFile(t, host.DefaultFile))
	}

	t.Log("Of two listeners it uses one.")
	d.mustReload(config("16MiB", `0 = "vm1"`))
	vm1 := diskIn(t, run(t, "srptd", "attach", address, "--json"), "vm1")
	if len(sessions(t)) != 1 || vm1.State != host.Ready || sizeOf(vm1.Device) != 16<<20 {
		t.Fatalf("there are %d sessions, and %+v", len(sessions(t)), vm1)
	}
	s := sessions(t)[0]
	if timeout := readFile(t, s.lunFile(0, "timeout")); len(timeout) < 2 || timeout < "30" {
		t.Errorf("commands time out after %s s", timeout)
	}

	t.Log("Repeating it adds a LUN and a size.")
	d.mustReload(config("32MiB", `0 = "vm1", 300 = "vm2"`))
	var vm2 host.Disk
	check(t, json.Unmarshal([]byte(run(t, "srptd", "attach", address, "--disk", "vm2", "--json")), &vm2))
	check(t, stamp(vm2.Device, "two"))
	wantStamp(t, dir+"/vm2.img", "two")
	if len(sessions(t)) != 1 || sizeOf(vm1.Device) != 32<<20 {
		t.Fatalf("there are %d sessions, and vm1 has %d bytes", len(sessions(t)), sizeOf(vm1.Device))
	}

	t.Log("I/O rides through a crash, after which an open device's LUN is another disk.")
	keeper := startKeeper(t)
	load := startFio(t, vm1.Device)
	open, err := os.Open(vm2.Device)
	check(t, err)
	d.crashInto(config("32MiB", `0 = "vm1", 300 = "vm3"`), s)
	load.waitForProgress()
	keeper.waitForOutput("vm2 is held")
	var held host.Disk
	waitFor(t, "the command to show vm2 as held", func() bool { // under this load, its query can time out
		held = diskIn(t, run(t, "srptd", "attached", "--json"), "vm2")
		return held.State == host.Held
	})
	wantText(t, held.Detail, fmt.Sprint("process ", os.Getpid()))
	wantStampRefused(t, vm2.Device, syscall.EIO)
	check(t, open.Close())
	keeper.waitForOutput(" of vm2") // its removal
	// The service scans for vm3 now, unless it looked while the session was reconnecting, and so got vm3 by the other listener.
	waitFor(t, "the service to attach vm3", func() bool {
		return diskIn(t, run(t, "srptd", "attached", "--json"), "vm3").State == host.Ready
	})
	check(t, stamp(strings.TrimSpace(run(t, "srptd", "attach", address, "--disk", "vm3")), "three"))
	wantStamp(t, dir+"/vm2.img", "two")
	wantStamp(t, dir+"/vm3.img", "three")

	t.Log("What is in use stays, and so does another program's session.")
	wantFailure(t, "detach vm1", "in use", `"fio"`)
	stopKeeper(t, keeper)
	load.stop()
	other := logIn(t, loginString(t, testGUID)+",ch_count=1")
	other.disk(0)
	run(t, "srptd", "detach", address)
	awaitSessions(t, 1)
	if sessions(t)[0].host != other.host || readFile(t, other.portFile("reconnect_delay")) != "10" || exists(host.DefaultFile) {
		t.Error("the other program's session has ended or changed, or the file is left")
	}
}

// TestIBForcedDetachFromADeadServer has a writer that waits for the server to return.
func TestIBForcedDetachFromADeadServer(t *testing.T) {
	d := startDaemon(t, namedDisks(t, listenBlock(), t.TempDir(), "8MiB", `0 = "vm1"`))
	undoAttach(t)
	load := startFio(t, strings.TrimSpace(run(t, "srptd", "attach", serverAddress(t), "--disk", "vm1")))
	d.kill()
	waitFor(t, "the port to block", func() bool { return readFile(t, sessions(t)[0].portFile("state")) == "blocked" })
	run(t, "srptd", "detach", "--all", "--force")
	if err := load.wait(); err == nil || load.running() {
		t.Errorf("fio ended with %v", err)
	}
	awaitSessions(t, 0)
}

func TestIWARPAttachMakesAnAdapter(t *testing.T) {
	shell(t, "set -e; ip link add bare0 address 02:00:00:00:00:07 up type dummy; ip address add 198.51.100.1/24 dev bare0")
	t.Cleanup(func() { shell(t, "rdma link delete siw_bare0; ip link delete bare0") })
	for _, address := range []string{"198.51.100.1:5557", "127.0.0.1:5557"} {
		t.Run(address, func(t *testing.T) {
			config := strings.Replace(namedDisks(t, fmt.Sprintf(`listen "tcp" { address = %q }`, address), t.TempDir(), "8MiB", `0 = "ram"`),
				"target", "disk \"ram\" {\ntype = \"memory\"\nsize = \"1MiB\"\n}\ntarget", 1)
			d := startDaemon(t, config)
			undoAttach(t)
			use := func() { check(t, stamp(strings.TrimSpace(run(t, "srptd", "attach", address, "--disk", "ram")), "x")) }
			use()
			d.crashInto(config, sessions(t)...) // which makes it another disk, and its device stale
			use()
		})
	}
}
