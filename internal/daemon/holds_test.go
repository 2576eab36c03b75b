package daemon

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/client/initiator"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/driver/local"
	"github.com/srptd/srptd/internal/daemon/storage"
	"github.com/srptd/srptd/internal/rdma/iwarp"
	"github.com/srptd/srptd/internal/state/attachment"
	"github.com/srptd/srptd/internal/wire/login"
)

const refusedAsStale = "2/04/03"

var (
	withTwoDisks = base + fileDisk("b", `size = "1M"`)
	withOtherLUN = edited(withTwoDisks, `0 = "a"`, `0 = "b"`)
)

// newRigOnDisk avoids the usual temporary folder, which may be a tmpfs.
func newRigOnDisk(t *testing.T) *rig {
	t.Setenv("TMPDIR", "/var/tmp")
	return newRig(t)
}

// comeBack logs in as the same nexus each time and, like a host that reconnects, identifies nothing.
func (r *rig) comeBack(tag uint64) *host { return r.comeBackAs(7, tag) }

func (r *rig) comeBackAs(extension int, tag uint64) *host {
	r.t.Helper()
	s, err := login.Parse(fmt.Sprint(r.Status().Targets[0].Logins[0].String, ",initiator_ext=", extension))
	must(r.t, err)
	c, err := initiator.NewConfig(iwarp.Dial, s)
	must(r.t, err)
	c.Login.Tag = tag
	h, err := r.connect(c)
	must(r.t, err)
	return h
}

func (r *rig) restart(text string) *host {
	r.t.Helper()
	r.shutDown()
	must(r.t, r.start(text))
	return r.comeBack(0)
}

func (h *host) send(cdbs string) {
	h.t.Helper()
	for _, text := range strings.Fields(cdbs) {
		cdb, err := hex.DecodeString(text)
		must(h.t, err)
		must(h.t, h.Do(&initiator.Command{CDB: cdb, In: h.block}))
	}
}

// attach sends the gist of what Linux does for a new device.
func (h *host) attach() {
	h.t.Helper()
	const revalidation = " 000000000000 9e100000000000000000000000200000 1a0008002000"
	h.send("120000002400 120000006000 120100000400 120183006800" + revalidation + revalidation)
}

func (h *host) wantWrite(text, wantSense string) {
	h.t.Helper()
	var got string
	err := h.Do(h.writeCommand(text))
	if status, refused := errors.AsType[*initiator.StatusError](err); refused {
		got = fmt.Sprintf("%x/%02x/%02x", status.Key, status.ASC, status.ASCQ)
	} else {
		must(h.t, err)
	}
	if got != wantSense {
		h.t.Fatalf("writing %q gave %q, want %q", text, got, wantSense)
	}
}

func (h *host) registerKey(key uint64, aptpl byte) error {
	list := h.block.Slice(0, 24)
	clear(list.Bytes)
	binary.BigEndian.PutUint64(list.Bytes[8:], key)
	list.Bytes[20] = aptpl
	return h.Do(&initiator.Command{CDB: []byte{0x5f, 6, 8: 24, 9: 0}, Out: list})
}

func (h *host) wantKeyCount(want int) {
	h.t.Helper()
	h.send("5e000000000000020000")
	if got := int(binary.BigEndian.Uint32(h.block.Bytes[4:]) / 8); got != want {
		h.t.Fatalf("there are %d keys, want %d", got, want)
	}
}

func (r *rig) wantHolds(want string) {
	r.t.Helper()
	var holds []string
	for _, h := range r.Status().Holds {
		holds = append(holds, h.Kind+" "+h.Disk)
	}
	got := strings.Join(holds, ", ")
	if got != want {
		r.t.Fatalf("the holds are %q, want %q", got, want)
	}
}

func (r *rig) wantStart(name, want string) {
	r.t.Helper()
	data, err := os.ReadFile(r.path(name))
	must(r.t, err)
	if got := strings.TrimRight(string(data[:512]), "\x00"); got != want {
		r.t.Fatalf("%s starts with %q, want %q", name, got, want)
	}
}

func (r *rig) mustReload(text string) {
	r.t.Helper()
	_, err := r.tryReload(text)
	must(r.t, err)
}

func (r *rig) lift(request control.Lift, wantHolds int) control.Lifted {
	r.t.Helper()
	result, err := control.Client{Socket: r.path("ctl")}.Lift(r.t.Context(), request)
	must(r.t, err)
	if len(result.Holds) != wantHolds {
		r.t.Fatalf("%+v lifted %+v", request, result)
	}
	return result
}

func TestARestartSwapsNoDiskUnderAHost(t *testing.T) {
	r := running(t, withTwoDisks)
	r.comeBack(0).wantWrite("for a", "")

	h := r.restart(withOtherLUN)
	h.wantWrite("stray", refusedAsStale)
	wantError(t, h.registerKey(1, 0), "not ready")
	r.wantStart("b.img", "")
	r.wantHolds("stale_device b")
	if hold := r.Status().Holds[0]; hold.Target != "t" || hold.Peer != "127.0.0.1" || *hold.LUN != 0 || !strings.Contains(hold.Detail, `disk "a"`) {
		t.Errorf("got %+v", hold)
	}
	eventually(t, "the log", func() bool { return strings.Contains(r.log.String(), "a stale device is refused") })
	r.logIn().read() // a nexus with no record

	r.restart(withTwoDisks).wantWrite("a again", "")
	r.wantHolds("")

	h = r.restart(withOtherLUN)
	h.attach()
	h.wantWrite("for b", "")
	r.wantHolds("")
	r.wantStart("a.img", "a again")
	r.wantStart("b.img", "for b")
	r.restart(withTwoDisks).wantWrite("stray", refusedAsStale)
}

func TestAReusedLUNNumberWaitsForAFreshAttach(t *testing.T) {
	r := running(t, withTwoDisks)
	h := r.comeBack(0)
	h.wantWrite("for a", "")
	r.mustReload(edited(withTwoDisks, `0 = "a"`, `1 = "a"`))
	r.mustReload(withOtherLUN)
	h.wantWrite("stray", refusedAsStale)
	h.attach()
	h.wantWrite("for b", "")
	r.wantStart("a.img", "for a")
}

func TestBootFirmwareAndProbesAreServed(t *testing.T) {
	r := running(t, withTwoDisks)
	r.comeBack(0).wantWrite("for a", "")
	r.restart(withOtherLUN)
	r.comeBack(attachment.OneShotTag).wantWrite("by bench", "")
	r.comeBack(0).wantWrite("stray", refusedAsStale)

	h := r.comeBack(0x6950584500000001)
	h.send("000000000000 25000000000000000000")
	if got := h.read(); got != "by bench" {
		t.Errorf("iPXE read %q", got)
	}
}

func TestLiftAStaleDevice(t *testing.T) {
	r := running(t, withTwoDisks)
	r.comeBack(0).wantWrite("for a", "")
	h := r.restart(withOtherLUN + `metrics = "127.0.0.1:0"`)
	h.wantWrite("stray", refusedAsStale)
	r.wantMetrics(`srptd_holds{kind="stale_device"} 1`, `srptd_holds{kind="lost_file"} 0`)
	r.lift(control.Lift{Disk: "a"}, 0)
	r.lift(control.Lift{Host: "192.0.2.9"}, 0)
	r.lift(control.Lift{Disk: "b", Kind: "write_through"}, 0)
	r.lift(control.Lift{Disk: "b", DryRun: true}, 1)
	for want, request := range map[string]control.Lift{`no disk "c"`: {Disk: "c"}, "no initiator block": {Host: "nobody"}, "name a disk": {}} {
		_, err := r.Lift(request)
		wantError(t, err, want)
	}
	h.wantWrite("stray", refusedAsStale)
	r.lift(control.Lift{Host: "local"}, 1)
	h.wantWrite("for b", "")

	r.shutDown()
	must(t, r.start(withTwoDisks))
	if result := r.lift(control.Lift{Host: "127.0.0.1", Forget: true}, 0); result.Forgotten != 1 {
		t.Errorf("got %+v", result)
	}
	r.comeBack(0).wantWrite("for a", "")
}

func TestALostFileIsNotReplaced(t *testing.T) {
	r, mistyped := newRigOnDisk(t), edited(base, "a.img", "typo.img")
	h := r.restart(base)
	h.wantWrite("data", "")
	must(t, h.registerKey(1, 0))

	r.restart(mistyped).wantSense("6/29/00")
	r.wantHolds("lost_file a")
	if disk := r.Status().Disks[0]; disk.Ready || !strings.Contains(disk.Problem, "srptd lift") || r.sizeOf("typo.img") != -1 {
		t.Fatalf("got %+v", disk)
	}
	r.mustReload(mistyped)
	r.wantHolds("lost_file a")

	// A copy is the same disk, at the operator's word.
	data, err := os.ReadFile(r.path("a.img"))
	must(t, err)
	r.write("typo.img", string(data))
	r.mustReload(mistyped)
	r.wantHolds("other_store a")
	r.lift(control.Lift{Disk: "a", ExactCopy: true}, 1)
	r.wantHolds("")
	h = r.comeBack(0)
	h.wantKeyCount(1)
	h.wantWrite("more", "")

	r.shutDown()
	must(t, os.Truncate(r.path("typo.img"), 0))
	h = r.restart(mistyped)
	r.wantHolds("lost_file a")
	h.wantWrite("stray", "2/04/03")
	r.lift(control.Lift{Disk: "a"}, 1)
	r.wantHolds("stale_device a")
	h.wantWrite("stray", refusedAsStale)
	h.attach()
	h.wantWrite("anew", "")
}

func TestAReloadCreatesNoFileForAUsedDisk(t *testing.T) {
	r, moved := newRigOnDisk(t), edited(base, "a.img", "new.img")
	r.restart(base).wantWrite("data", "")
	r.shutDown()
	must(t, r.start(base))
	_, err := r.tryReload(moved)
	wantError(t, err, "no blank file is made")
	r.lift(control.Lift{Disk: "a"}, 1)
	r.mustReload(moved)
	r.comeBack(0).wantWrite("stray", refusedAsStale)
}

func TestAFileOnTmpfsIsCreatedAgainAsAnotherDisk(t *testing.T) {
	t.Setenv("TMPDIR", "/dev/shm")
	r := newRig(t)
	r.restart(base).wantWrite("data", "")
	r.shutDown()
	must(t, os.Remove(r.path("a.img")))
	h := r.restart(base)
	h.wantWrite("stray", refusedAsStale)
	r.wantHolds("stale_device a")
	h.attach()
	h.wantWrite("anew", "")
}

func TestADiskThatReturnsWithANewFileStartsClean(t *testing.T) {
	without := edited(base, `disk "a"`, `disk "other"`, "a.img", "other.img", `0 = "a"`, `1 = "other"`)
	for _, aptpl := range []byte{0, 1} {
		r := newRigOnDisk(t)
		h := r.restart(base)
		must(t, h.registerKey(1, aptpl))
		r.mustReload(without)
		r.mustReload(base)
		h.wantKeyCount(1) // its file was still there

		r.restart(without)
		must(t, os.Remove(r.path("a.img")))
		r.mustReload(base)
		r.logIn().wantKeyCount(0)
		r.restart(base)
		r.logIn().wantKeyCount(0)
		r.shutDown()
	}
}

func TestReservationsWithoutAPTPLOutliveAReboot(t *testing.T) {
	r := running(t, base)
	must(t, r.comeBack(0).registerKey(1, 0))
	r.restart(base).wantKeyCount(1)

	// Another daemon, even with a copy of the seed, has its own.
	must(t, os.Mkdir(r.path("copy"), 0o700))
	must(t, os.Link(r.path("state/seed"), r.path("copy/seed")))
	r.restart(base + `state_dir = "copy"`).wantKeyCount(0)
	r.restart(base).wantKeyCount(1)

	r.reboot()
	r.restart(base).wantKeyCount(1)
}

// flushCounter hides the store's optional abilities, so that a durable write takes a flush.
type flushCounter struct {
	storage.Backing
	flushes *atomic.Int32
}

func (s flushCounter) Flush() error {
	s.flushes.Add(1)
	return s.Backing.Flush()
}

func TestAHostThatKnowsOfNoCacheWritesThrough(t *testing.T) {
	r, flushes := newRig(t), new(atomic.Int32)
	r.setup.openStore = func(c config.Disk, size int64) (storage.Backing, error) {
		backing, err := local.Open(c, size)
		return flushCounter{backing, flushes}, err
	}
	isFlushed := func(h *host) bool {
		before := flushes.Load()
		h.wantWrite("data", "")
		return flushes.Load() > before
	}
	// On a slow machine, the first writes are flushed while their mark is being saved.
	wantCached := func(h *host) { eventually(t, "a write to stay in the cache", func() bool { return !isFlushed(h) }) }
	uncached := edited(base, `size = "1M"`, "size = \"1M\"\nwrite_cache = false")
	for _, end := range []func(*host){(*host).attach, func(*host) { r.lift(control.Lift{Disk: "a"}, 1) }} {
		r.restart(uncached).attach()
		r.wantHolds("")
		h := r.restart(base)
		if !isFlushed(h) {
			t.Fatal("a write was left in the cache")
		}
		r.wantHolds("write_through a")
		wantCached(r.logIn())
		end(h)
		r.wantHolds("")
		wantCached(h)
	}
}

func TestAHungStateDirStopsNoIOAndNoShutdown(t *testing.T) {
	r := running(t, withTwoDisks)
	lock, err := os.Open(r.path("state/record"))
	must(t, err)
	defer func() { must(t, lock.Close()) }()
	must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	h := r.comeBack(0)
	h.Submit(&initiator.Command{CDB: []byte{0x12, 0, 0, 0, 36, 0}, In: h.block})
	_, err = h.Next()
	must(t, err)
	h.wantWrite("for a", "")
	eventually(t, "the problem to show", func() bool { return r.Status().StateProblem != "" })

	must(t, unix.Flock(int(lock.Fd()), unix.LOCK_UN))
	eventually(t, "the record", func() bool { return r.Status().StateProblem == "" })
	h = r.restart(withOtherLUN)
	h.wantWrite("stray", refusedAsStale)

	must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	h.attach()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	_ = r.Shutdown(ctx) // a loaded machine may not flush in that time
	r.Daemon = nil
	if !strings.Contains(r.log.String(), "the latest changes to the record are not saved") {
		t.Error("the log does not say what is not saved")
	}
}

func TestADamagedRecordStopsTheStart(t *testing.T) {
	r := running(t, base)
	r.shutDown()
	r.write("state/record", "junk")
	wantError(t, r.start(base), "record is damaged")
}
