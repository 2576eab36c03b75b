package daemon

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/client/initiator"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/driver/local"
	"github.com/srptd/srptd/internal/daemon/storage"
)

const notReady = "2/04/03"

var (
	swapped  = edited(withTwoDisks, "a.img", "b.img", "b.img", "a.img")
	withoutA = edited(base, `disk "a"`, `disk "other"`, "a.img", "other.img", `0 = "a"`, `1 = "other"`)
)

func (r *rig) contents(name string) string {
	data, err := os.ReadFile(r.path(name))
	must(r.t, err)
	return string(data)
}

// replace renames a new file into place.
func (r *rig) replace(name, text string) {
	r.write("new", text)
	must(r.t, os.Rename(r.path("new"), r.path(name)))
}

func (r *rig) wantReady() {
	r.t.Helper()
	for _, disk := range r.Status().Disks {
		if !disk.Ready {
			r.t.Fatalf("disk %s is not ready: %s", disk.Name, disk.Problem)
		}
	}
}

// reboot applies to the next start.
func (r *rig) reboot() {
	last, err := r.setup.bootID()
	must(r.t, err)
	r.setup.bootID = func() (string, error) { return last + "+", nil }
}

// crash stops the daemon, and leaves its record as it was before.
func (r *rig) crash() {
	must(r.t, r.env.State.Reservations("none").Save([]byte("saved after all that is queued")))
	record := r.contents("state/record")
	_ = r.Shutdown(context.Background()) // its store may have failed
	r.Daemon = nil
	r.write("state/record", record)
}

func TestOrdinaryChangesAreNoHold(t *testing.T) {
	moved := edited(base, "a.img", "moved.img")
	for name, change := range map[string]func(r *rig) (config string){
		"a restart": func(r *rig) string { r.shutDown(); return base },
		"a reboot":  func(r *rig) string { r.shutDown(); r.reboot(); return base },
		"a crash":   func(r *rig) string { r.crash(); return base },
		"a crash, and a reboot after the next stop": func(r *rig) string {
			r.crash()
			must(r.t, r.start(base))
			r.shutDown()
			r.reboot()
			return base
		},
		"a rename": func(r *rig) string {
			r.shutDown()
			must(r.t, os.Rename(r.path("a.img"), r.path("moved.img")))
			return moved
		},
		"a link": func(r *rig) string {
			r.shutDown()
			must(r.t, os.Symlink("a.img", r.path("moved.img")))
			return moved
		},
		"growth from outside": func(r *rig) string {
			r.shutDown()
			must(r.t, os.Truncate(r.path("a.img"), 2<<20))
			return base
		},
		"growth by size": func(r *rig) string {
			r.mustReload(edited(base, "1M", "2M"))
			r.shutDown()
			return edited(base, "1M", "3M")
		},
		"a size that is less": func(r *rig) string { r.shutDown(); return edited(base, "1M", "512K") },
		"leaving":             func(r *rig) string { r.mustReload(withoutA); r.shutDown(); return base },
		"a mount that is late": func(r *rig) string {
			r.shutDown()
			must(r.t, os.Rename(r.path("a.img"), r.path("away")))
			must(r.t, r.start(base))
			r.wantHolds("lost_file a")
			r.shutDown()
			must(r.t, os.Rename(r.path("away"), r.path("a.img")))
			return base
		},
		"a cold standby": func(r *rig) string {
			r.shutDown()
			r.reboot()
			must(r.t, os.Rename(r.path("state"), r.path("mounted elsewhere")))
			return base + `state_dir = "mounted elsewhere"`
		},
		"a refused swap": func(r *rig) string {
			r.mustReload(withTwoDisks)
			r.shutDown()
			must(r.t, r.start(swapped))
			r.shutDown()
			return withTwoDisks
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigOnDisk(t)
			r.restart(base).wantWrite("data", "")
			must(t, r.start(change(r)))
			r.wantReady()
			if got := r.comeBack(0).read(); got != "data" {
				t.Errorf("read %q", got)
			}
			r.wantHolds("")
		})
	}
}

func TestSwappedPathsAreHeld(t *testing.T) {
	for _, folder := range []string{"/var/tmp", "/dev/shm"} {
		t.Run(folder, func(t *testing.T) {
			t.Setenv("TMPDIR", folder)
			r := running(t, withTwoDisks)
			_, err := r.tryReload(swapped)
			if wantError(t, err, "is another store"); errcode.Of(err) != errcode.Held {
				t.Errorf("the code is %s", errcode.Of(err))
			}
			r.restart(swapped+`metrics = "127.0.0.1:0"`).wantWrite("stray", notReady)
			r.wantHolds("other_store a, other_store b")
			r.wantMetrics(`srptd_holds{kind="other_store"} 2`, `srptd_holds{kind="lost_data"} 0`)
			r.wantStart("b.img", "")
		})
	}
}

func TestACopyCostsOneLift(t *testing.T) {
	r := newRigOnDisk(t)
	r.restart(base).wantWrite("data", "")
	r.shutDown()
	r.replace("a.img", r.contents("a.img")[:512<<10])
	h := r.restart(base)
	h.wantWrite("stray", notReady)
	r.wantHolds("other_store a")
	if r.sizeOf("a.img") != 512<<10 {
		t.Error("a store that is held was grown")
	}
	r.lift(control.Lift{Disk: "a", DryRun: true}, 1)
	r.wantHolds("other_store a")
	r.lift(control.Lift{Disk: "a", ExactCopy: true}, 1)
	if got := h.read(); got != "data" {
		t.Errorf("read %q", got)
	}
	r.restart(base).wantWrite("more", "")
}

func TestAHostThatStayedUpNeverWritesToARestoredBackup(t *testing.T) {
	r := newRigOnDisk(t)
	h := r.restart(base)
	h.wantWrite("monday", "")
	backup := r.contents("a.img")
	h.wantWrite("tuesday", "")
	r.shutDown()
	r.replace("a.img", backup)
	h = r.restart(base)
	r.lift(control.Lift{Disk: "a"}, 1)
	r.wantReady()
	h.wantWrite("stray", refusedAsStale)

	h = r.restart(base)
	h.wantWrite("stray", refusedAsStale)
	r.wantHolds("stale_device a")
	h.attach()
	if got := h.read(); got != "monday" {
		t.Errorf("read %q", got)
	}
}

var onCopy = edited(base, "a.img", "copy.img")

func (r *rig) wantCopyRefused() {
	r.t.Helper()
	_, err := r.tryReload(onCopy)
	wantError(r.t, err, "is another store")
}

func TestALiftIsForTheStoreThatWasRefused(t *testing.T) {
	r := newRigOnDisk(t)
	must(t, r.start(base))
	for range 2 {
		r.replace("copy.img", r.contents("a.img"))
		r.wantCopyRefused()
		r.lift(control.Lift{Disk: "a"}, 1)
	}
	r.mustReload(onCopy)
}

func TestALiftThatIsNotUsedEndsWithTheNextChange(t *testing.T) {
	r := newRigOnDisk(t)
	must(t, r.start(base))
	r.replace("copy.img", r.contents("a.img"))
	r.wantCopyRefused()
	if holds := r.Status().Holds; len(holds) != 1 || !strings.Contains(holds[0].Detail, "served as before") {
		t.Errorf("the holds are %+v", holds)
	}
	r.lift(control.Lift{Disk: "a"}, 1)
	r.mustReload(base)
	r.wantCopyRefused()
}

func TestAStoreThatAppearsIsComparedToo(t *testing.T) {
	r := newRigOnDisk(t)
	r.setup.lookInterval = time.Millisecond
	r.restart(base).wantWrite("data", "")
	r.shutDown()
	must(t, os.Rename(r.path("a.img"), r.path("away")))
	must(t, r.start(base))
	r.replace("a.img", r.contents("away"))
	eventually(t, "the hold", func() bool { return strings.Contains(r.Status().Disks[0].Problem, "is another store") })
	r.wantHolds("other_store a")
	must(t, os.Rename(r.path("away"), r.path("a.img")))
	eventually(t, "the disk", func() bool { return r.Status().Disks[0].Ready })
	r.wantHolds("")
}

func TestADiskThatLeftMayReturnWithAnotherFile(t *testing.T) {
	r := newRigOnDisk(t)
	r.restart(base).wantWrite("data", "")
	r.restart(withoutA)
	must(t, os.Rename(r.path("a.img"), r.path("away")))
	r.write("a.img", strings.Repeat("x", 4096))
	r.restart(base).wantWrite("stray", refusedAsStale)
	r.wantReady()
	r.wantHolds("stale_device a")

	r.restart(withoutA)
	must(t, os.Rename(r.path("away"), r.path("a.img")))
	r.restart(base).wantWrite("more", "")
}

func TestSizeRefillsNothing(t *testing.T) {
	r := newRigOnDisk(t)
	must(t, r.start(edited(base, "1M", "512K")))
	r.mustReload(base)
	r.shutDown()
	must(t, os.Rename(r.path("a.img"), r.path("away")))
	must(t, r.start(base)) // no host has attached it
	r.wantHolds("lost_file a")
	r.shutDown()

	must(t, os.Rename(r.path("away"), r.path("a.img")))
	must(t, os.Truncate(r.path("a.img"), 768<<10))
	r.restart(base).wantWrite("stray", notReady)
	r.wantHolds("smaller_store a")
	if r.sizeOf("a.img") != 768<<10 {
		t.Fatal("it was refilled")
	}
	must(t, os.Truncate(r.path("a.img"), 1<<20))
	h := r.restart(base)
	r.wantHolds("lost_data a")
	r.lift(control.Lift{Disk: "a"}, 1)
	h.wantWrite("anew", "")
}

// failingFlush hides the store's optional abilities.
type failingFlush struct {
	storage.Backing
	fails *atomic.Bool
}

func (s failingFlush) Flush() error {
	if s.fails.Load() {
		return syscall.EIO
	}
	return s.Backing.Flush()
}

// breakableFlushes applies to the next start.
func (r *rig) breakableFlushes() (fails *atomic.Bool) {
	fails = new(atomic.Bool)
	r.setup.openStore = func(c config.Disk, size int64) (storage.Backing, error) {
		backing, err := local.Open(c, size)
		return failingFlush{backing, fails}, err
	}
	return fails
}

// loseWrites has a host write, and meet a flush that fails.
func (r *rig) loseWrites() *host {
	fails := r.breakableFlushes()
	h := r.restart(base)
	h.wantWrite("data", "")
	fails.Store(true)
	if h.Do(&initiator.Command{CDB: []byte{0x35, 9: 0}}) == nil {
		r.t.Fatal("the flush succeeded")
	}
	fails.Store(false)
	h.wantWrite("more", "4/0c/00")
	r.wantHolds("lost_data a, stale_device a")
	return h
}

func TestAKnownLossIsNeverForgotten(t *testing.T) {
	r, renamed := newRigOnDisk(t), edited(base, `disk "a"`, `disk "renamed"`, `0 = "a"`, `1 = "renamed"`)
	r.loseWrites()
	wantError(t, r.Shutdown(t.Context()), "data is lost")
	r.Daemon = nil
	for _, c := range []struct{ config, holds string }{{base, "lost_data a"}, {withoutA, ""}, {renamed, "lost_data renamed"}, {base, "lost_data a"}} {
		r.shutDown()
		must(t, r.start(c.config))
		r.wantHolds(c.holds)
	}
	r.lift(control.Lift{Disk: "a"}, 1)
	r.wantReady()
	h := r.restart(base) // it was away, and still believes in its writes
	h.wantWrite("stray", refusedAsStale)
	h.attach()
	h.wantWrite("anew", "")
}

func TestALossStaysWithAStoreThatWasReplaced(t *testing.T) {
	r := newRigOnDisk(t)
	r.loseWrites()
	r.crash()
	r.replace("restored.img", r.contents("a.img"))
	restored := edited(base, "a.img", "restored.img")
	must(t, r.start(restored))
	r.lift(control.Lift{Disk: "a"}, 1)
	r.wantReady()
	_, err := r.tryReload(restored + edited(fileDisk("b"), "b.img", "a.img"))
	wantError(t, err, "hold lost_data")
}

func TestLiftOpensAFaultedDiskAgain(t *testing.T) {
	r := newRigOnDisk(t)
	h := r.loseWrites()
	r.lift(control.Lift{Disk: "a"}, 2)
	h.wantWrite("anew", "")
	r.wantHolds("")
}

func TestAPairIsHeldForItsStoreButNotForALostPathToIt(t *testing.T) {
	r := newRigOnDisk(t)
	fails, blank := r.breakableFlushes(), strings.Repeat("\x00", 1<<20)
	r.write("a.img", "QFI\xfb"+blank)
	must(t, r.start(paired))
	r.move(true, true)
	fails.Store(true)
	r.move(false, true)
	fails.Store(false)
	r.move(true, true)

	for _, c := range []struct {
		hold          string
		active, after func()
	}{
		{"other_store", func() {}, func() { r.replace("a.img", blank) }},
		{"lost_data", func() { must(t, os.Truncate(r.path("a.img"), 0)) }, func() { must(t, os.Truncate(r.path("a.img"), 1<<20)) }},
	} {
		c.active()
		r.move(false, true)
		c.after()
		_, err := r.tryMove(true)
		if wantError(t, err, "hold "+c.hold); errcode.Of(err) != errcode.Held {
			t.Errorf("the code is %s", errcode.Of(err))
		}
		r.lift(control.Lift{Disk: "a"}, 1)
		r.move(true, true)
	}
}

func TestAMemoryDiskIsAnotherEachTime(t *testing.T) {
	for kind, sense := range map[string]string{"memory": refusedAsStale, "null": ""} {
		r, text := newRig(t), edited(base, `path = "a.img"`, fmt.Sprintf("type = %q", kind))
		r.restart(text).wantWrite("data", "")
		h := r.restart(text)
		r.wantReady()
		h.wantWrite("stray", sense)
		h.attach()
		h.wantWrite("anew", "")
		r.shutDown()
	}
}

func TestAPowerCutMakesStaleOnlyWhatHadUnflushedWrites(t *testing.T) {
	for name, c := range map[string]struct {
		config string
		idle   bool
		sense  string
	}{
		"cached":   {base, false, refusedAsStale},
		"idle":     {base, true, ""},
		"no cache": {edited(base, `size = "1M"`, "size = \"1M\"\nwrite_cache = false"), false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigOnDisk(t)
			if c.idle {
				r.setup.idleAfterWrite = 3 * time.Millisecond
			}
			r.restart(c.config).wantWrite("data", "")
			if c.idle {
				eventually(t, "the mark to be cleared", func() bool { return len(r.env.State.Attachments.Unflushed()) == 0 })
			}
			r.crash()
			r.reboot()
			h := r.restart(c.config)
			r.wantReady()
			h.wantWrite("stray", c.sense)
			h.attach()
			h.wantWrite("anew", "")
		})
	}
}

func TestAnEmptyConfigurationMakesNoSeed(t *testing.T) {
	r := running(t, "# nothing")
	r.write("srptd.hcl", base)
	_, err := r.Reload(control.Reload{DryRun: true})
	if must(t, err); r.sizeOf("state/seed") >= 0 {
		t.Fatal("there is a seed")
	}
	r.mustReload(base)
	naa := r.Status().Disks[0].NAA
	if r.restart(base); r.Status().Disks[0].NAA != naa {
		t.Error("the seed was not kept")
	}
}

func TestADiskKeepsItsBlockSize(t *testing.T) {
	r := running(t, edited(base, `size = "1M"`, "size = \"1M\"\nblock_size = 4096"))
	if r.restart(base); r.Status().Disks[0].BlockSize != 4096 {
		t.Errorf("got %+v", r.Status().Disks[0])
	}
}

func TestWithNoFileAHeldDiskWaitsForALift(t *testing.T) {
	r := newRigOnDisk(t)
	serve := func(format string) (err error) {
		r.shutDown()
		c, err := config.Flags{Listen: []string{"tcp://127.0.0.1:0"}, Allow: []string{"127.0.0.1"}, Size: "1M", Format: format, Disks: []string{r.path("a.img")}}.Config()
		must(t, err)
		r.Daemon, err = start(t.Context(), c, Options{Logger: hclog.NewNullLogger()}, r.setup)
		return err
	}
	r.write("a.img", "QFI\xfb"+strings.Repeat("\x00", 4092))
	wantError(t, serve(""), "--format raw")
	must(t, serve("raw"))
	r.shutDown()
	must(t, os.Truncate(r.path("a.img"), 4096))
	must(t, serve(""))
	r.wantHolds("smaller_store " + r.path("a.img"))
	r.lift(control.Lift{Disk: r.path("a.img")}, 1)
	r.wantReady()
}
