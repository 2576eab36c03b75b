package daemon

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/admin/provision"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/storage"
)

var onB = edited(base, "a.img", "b.img")

func (r *rig) moveWith(ctx context.Context, o provision.Options, m provision.Move) (provision.Result, error) {
	o.File, m.Name, m.Path = r.path("srptd.hcl"), "a", r.path(m.Path)
	m.Starting, m.Progress = func([]string) {}, func(control.Copied) {}
	return provision.MoveDisk(ctx, o, m)
}

func (r *rig) tryMoveTo(to string) (provision.Result, error) {
	return r.moveWith(r.t.Context(), provision.Options{}, provision.Move{Path: to})
}

func (r *rig) moveTo(to string) {
	r.t.Helper()
	result, err := r.tryMoveTo(to)
	must(r.t, err)
	if !result.Changed {
		r.t.Fatalf("nothing changed: %+v", result)
	}
	r.wantOn(to)
}

// wantOn wants the configuration and the daemon to agree on a store, with no hold and no move.
func (r *rig) wantOn(name string) {
	r.t.Helper()
	c, err := config.Load(r.path("srptd.hcl"))
	must(r.t, err)
	eventually(r.t, "the move to end", func() bool { return len(r.Status().Disks[0].Notes) == 0 })
	if s := r.Status(); c.Disks[0].Path != r.path(name) || s.Disks[0].Path != r.path(name) || !s.Disks[0].Ready || len(s.Holds) > 0 {
		r.t.Fatalf("the file has %s, and the daemon %+v with the holds %+v; want %s", c.Disks[0].Path, s.Disks[0], s.Holds, name)
	}
}

func (r *rig) contentOf(name string) string {
	data, err := os.ReadFile(r.path(name))
	must(r.t, err)
	return string(bytes.TrimRight(data, "\x00"))
}

func (h *host) store(text string) {
	h.t.Helper()
	must(h.t, h.Do(h.writeCommand(text)))
}

func (h *host) wantText(want string) {
	h.t.Helper()
	if got := h.read(); got != want {
		h.t.Fatalf("the disk holds %q, want %q", got, want)
	}
}

func wantCodeAnd(t *testing.T, err error, code errcode.Code, text string) {
	t.Helper()
	if wantError(t, err, text); errcode.Of(err) != code {
		t.Fatalf("%v has the code %s, want %s", err, errcode.Of(err), code)
	}
}

// copyToB returns once b.img is ready to be the disk. giveUp ends the move as its command's death would.
func (r *rig) copyToB() (giveUp func() (control.Relocated, error)) {
	r.t.Helper()
	ctx, cancel := context.WithCancelCause(context.Background())
	prepared, ended, d := make(chan struct{}), make(chan struct{}), r.Daemon
	var result control.Relocated
	var err error
	go func() {
		defer close(ended)
		result, err = d.Relocate(ctx, control.Relocate{Disk: "a", Path: r.path("b.img")}, func(control.Copied) {}, func() { close(prepared) })
	}()
	select {
	case <-prepared:
	case <-ended:
		r.t.Fatal(err)
	}
	return func() (control.Relocated, error) {
		cancel(control.ErrGivenUp)
		<-ended
		return result, err
	}
}

// applyB has install run where a command would store the new path.
func (r *rig) applyB(install func()) error {
	_, err := r.Apply(control.Apply{Files: []config.Source{{Path: r.path("srptd.hcl"), Content: []byte(onB)}}}, install)
	return err
}

// faultyStore has its writes fail or hang on request.
type faultyStore struct {
	storage.Backing
	fault *atomic.Pointer[func() error]
}

func (s *faultyStore) Write(buffers [][]byte, offset int64) error {
	if fault := s.fault.Load(); fault != nil {
		if err := (*fault)(); err != nil {
			return err
		}
	}
	return s.Backing.Write(buffers, offset)
}

// faultsOf applies to every opening of a file.
func (r *rig) faultsOf(name string) *atomic.Pointer[func() error] {
	fault, open := new(atomic.Pointer[func() error]), r.setup.openStore
	r.setup.openStore = func(c config.Disk, size int64) (storage.Backing, error) {
		b, err := open(c, size)
		if err != nil || c.Path != r.path(name) {
			return b, err
		}
		return &faultyStore{b, fault}, nil
	}
	return fault
}

func TestAMovedDiskKeepsItsIdentityAndLeavesAStaleStore(t *testing.T) {
	r := running(t, base)
	h, before := r.logIn(), r.Status().Disks[0]
	h.store("old")

	result, err := r.moveWith(t.Context(), provision.Options{DryRun: true}, provision.Move{Path: "b.img"})
	if err != nil || !result.Changed || !result.DryRun || r.sizeOf("b.img") != -1 {
		t.Fatalf("a dry run gave %+v, %v", result, err)
	}
	r.moveTo("b.img")
	h.wantSense("")
	h.wantText("old")
	h.store("new")
	if after := r.Status().Disks[0]; after.NAA != before.NAA || after.Size != before.Size || after.IO != before.IO {
		t.Errorf("the disk was %+v, and is %+v", before, after)
	}
	if a, b := r.contentOf("a.img"), r.contentOf("b.img"); a != "old" || b != "new" {
		t.Errorf("the old store has %q, and the new one %q", a, b)
	}
	if result, err := r.tryMoveTo("b.img"); err != nil || result.Changed {
		t.Errorf("repeating it gave %+v, %v", result, err)
	}

	// The old store is held under any name, and even for a disk that has been out of the configuration or has a new serial.
	h.Close()
	r.reload(`listen "tcp" { address = "127.0.0.1:0" }`, `disk "a" removed`, `target "t" removed`)
	must(t, os.Rename(r.path("a.img"), r.path("c.img")))
	onC := edited(base, "a.img", "c.img")
	for _, text := range []string{edited(onC, `size = `, `serial = "another"`+"\nsize = "), onC} {
		_, err = r.tryReload(text)
		wantCodeAnd(t, err, errcode.Held, "stale_store")
	}
	r.shutDown()
	must(t, r.start(onC))
	if holds := r.Status().Holds; len(holds) != 1 || holds[0].Kind != "stale_store" {
		t.Fatalf("the holds are %+v", holds)
	}
	_, err = r.Lift(control.Lift{Disk: "a"})
	must(t, err)
	r.logIn().wantText("old")
}

func TestAMoveSavesADeletedFile(t *testing.T) {
	r := running(t, base)
	h := r.logIn()
	must(t, os.Remove(r.path("a.img")))
	h.store("last copy")

	_, err := r.tryMoveTo("a.img")
	wantCodeAnd(t, err, errcode.Invalid, "move it to another")
	result, err := r.tryMoveTo("b.img")
	if err != nil || len(result.Changes) != 1 {
		t.Fatalf("got %+v, %v", result, err)
	}
	r.moveTo("a.img")
	if got := r.contentOf("a.img"); got != "last copy" {
		t.Errorf("the file has %q", got)
	}
}

func TestMovingBackNeedsOverwrite(t *testing.T) {
	r := running(t, base)
	h := r.logIn()
	h.store("old")
	r.moveTo("b.img")
	h.store("")
	_, err := r.tryMoveTo("a.img")
	wantCodeAnd(t, err, errcode.Exists, "--overwrite")
	_, err = r.moveWith(t.Context(), provision.Options{}, provision.Move{Path: "a.img", Overwrite: true})
	must(t, err)
	h.wantText("")
	r.shutDown()
	must(t, r.start(base))
	r.wantOn("a.img")
}

func TestALargerDestinationGrowsTheDiskAndShowsNoOldData(t *testing.T) {
	r := running(t, base)
	h := r.logIn()
	h.store("data")
	r.write("b.img", strings.Repeat("secret..", 3<<20/8))
	result, err := r.moveWith(t.Context(), provision.Options{}, provision.Move{Path: "b.img", Overwrite: true})
	must(t, err)
	if size := r.Status().Disks[0].Size; size != 3<<20 || r.contentOf("b.img") != "data" || !strings.Contains(strings.Join(result.Warnings, ""), "grows from 1MiB to 3MiB") {
		t.Errorf("the disk has %d bytes, of which %d are in use; %+v", size, len(r.contentOf("b.img")), result)
	}
}

func TestDestinationsThatAreRefused(t *testing.T) {
	text := base + fileDisk("other", `size = "1M"`) + fileDisk("standby", `size = "1M"`, `failover = true`, `serial = "s"`, `write_cache = false`) + "server_id = 1\n"
	r := newRig(t)
	r.write("standby.img", strings.Repeat("\x00", 1<<20))
	must(t, r.start(text))
	r.write("data.img", "data")
	r.write("locked.img", strings.Repeat("\x00", 1<<20))
	locked, err := os.OpenFile(r.path("locked.img"), os.O_RDWR, 0)
	must(t, err)
	defer func() { must(t, locked.Close()) }()
	must(t, errors.Join(os.Link(r.path("a.img"), r.path("link.img")), os.Symlink("other.img", r.path("to-other.img")), os.Symlink("standby.img", r.path("to-standby.img"))))
	for _, c := range []struct {
		to   string
		code errcode.Code
		text string
	}{
		{"link.img", errcode.InUse, `store of disk "a"`},
		{"other.img", errcode.Invalid, "another disk has the path"},
		{"to-other.img", errcode.InUse, `store of disk "other"`},
		{"to-standby.img", errcode.InUse, `store of disk "standby"`},
		{"locked.img", errcode.InUse, "open for writing"},
		{"data.img", errcode.Exists, "--overwrite"},
		{"missing/b.img", errcode.NotFound, "folder"},
		{"state", errcode.Invalid, "neither a regular file"},
		{"state/record", errcode.Invalid, "own state"},
	} {
		for _, dryRun := range []bool{true, false} {
			_, err := r.moveWith(t.Context(), provision.Options{DryRun: dryRun}, provision.Move{Path: c.to, Overwrite: c.code != errcode.Exists})
			wantCodeAnd(t, err, c.code, c.text)
		}
	}
	_, err = provision.MoveDisk(t.Context(), provision.Options{File: r.path("srptd.hcl")}, provision.Move{Name: "standby", Path: r.path("b.img")})
	wantCodeAnd(t, err, errcode.Invalid, "failover")
	r.wantOn("a.img")

	r.write("srptd.hcl", edited(text, `size = "1M"`, `size = "2M"`))
	_, err = r.tryMoveTo("b.img")
	wantCodeAnd(t, err, errcode.InUse, "never applied")
	r.shutDown()
	_, err = r.tryMoveTo("b.img")
	wantCodeAnd(t, err, errcode.Unavailable, "start it first")
	if r.sizeOf("b.img") != -1 || r.contentOf("data.img") != "data" {
		t.Error("a refused move touched its destination")
	}
}

func TestAFailingDestinationCostsHostsNothing(t *testing.T) {
	r := newRig(t)
	fault := r.faultsOf("b.img")
	must(t, r.start(base))
	h := r.logIn()
	h.store("first")
	fault.Store(new(func() error { return syscall.ENOSPC }))
	_, err := r.tryMoveTo("b.img")
	wantError(t, err, "no space left")
	r.wantOn("a.img")

	fault.Store(nil)
	giveUp := r.copyToB()
	fault.Store(new(func() error { return syscall.EIO }))
	h.store("second")
	if r.applyB(func() { t.Error("the new path would be stored") }) == nil {
		t.Error("the disk took a destination that lacks a write")
	}
	_, err = giveUp()
	wantError(t, err, "input/output error")

	fault.Store(nil)
	r.moveTo("b.img")
	h.wantText("second")
}

func TestAHungDestinationIsDropped(t *testing.T) {
	r := newRig(t)
	r.setup.storeTimeout = 4 * time.Second
	fault, hang := r.faultsOf("b.img"), make(chan struct{})
	defer close(hang)
	must(t, r.start(base))
	h, giveUp := r.logIn(), r.copyToB()
	fault.Store(new(func() error {
		<-hang
		return nil
	}))
	h.store("text")
	_, err := giveUp()
	wantCodeAnd(t, err, errcode.Unavailable, "did not answer")
	r.wantOn("a.img")
	h.wantText("text")
}

func TestOtherChangesDuringAMove(t *testing.T) {
	r := running(t, base)
	h, giveUp := r.logIn(), r.copyToB()
	_, err := r.tryMoveTo("c.img")
	wantCodeAnd(t, err, errcode.InUse, "being moved")
	_, err = r.tryReload(edited(base, `"1M"`, `"2M"`))
	wantCodeAnd(t, err, errcode.InUse, "being moved")
	_, err = r.tryReload(base + fileDisk("b"))
	wantCodeAnd(t, err, errcode.InUse, "b.img")
	r.reload(base+fileDisk("c", `size = "1M"`), `disk "c" added`, `disk "c": created `+r.path("c.img"))
	must(t, r.Freeze(t.Context(), control.Freeze{Disks: []string{"a"}, Timeout: time.Minute}, func() <-chan struct{} {
		must(t, r.applyB(func() { r.write("srptd.hcl", onB) }))
		eventually(t, "the move to end", func() bool { return len(r.Status().Disks[0].Notes) == 0 })
		finished := make(chan struct{})
		close(finished)
		return finished
	}))
	if result, err := giveUp(); err != nil || !result.Moved {
		t.Fatalf("got %+v, %v", result, err)
	}
	h.store("text")
	r.reload(edited(onB, `"1M"`, `"2M"`), `disk "a": grown from 1MiB to 2MiB`)
}

func TestWhatEndsAMove(t *testing.T) {
	for want, act := range map[string]func(r *rig){
		"removed": func(r *rig) {
			r.reload(`listen "tcp" { address = "127.0.0.1:0" }`, `disk "a" removed`, `target "t" removed`)
		},
		"grown": func(r *rig) {
			must(r.t, os.Truncate(r.path("a.img"), 2<<20))
			r.reload(base, `disk "a": grown from 1MiB to 2MiB`)
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := running(t, base)
			h := r.logIn()
			h.store("text")
			giveUp := r.copyToB()
			act(r)
			_, err := giveUp()
			wantError(t, err, want)
			if r.sizeOf("b.img") != -1 || r.contentOf("a.img") != "text" {
				t.Error("the unfinished copy is still there, or the disk's store has changed")
			}
		})
	}
}

func TestADestinationThatWasDeletedIsNotTaken(t *testing.T) {
	r := running(t, base)
	giveUp := r.copyToB()
	defer func() { _, _ = giveUp() }()
	must(t, os.Remove(r.path("b.img")))
	wantError(t, r.applyB(func() { t.Error("the new path would be stored") }), "no longer exists")
}

// snapshotOfRecord copies the record as a crash would leave it, and returns what puts that back once the daemon has stopped.
func (r *rig) snapshotOfRecord() (restore func()) {
	record, err := os.ReadFile(r.path("state/record"))
	must(r.t, err)
	return func() { r.write("state/record", string(record)) }
}

func TestEitherStoreIsTheDiskAfterACrashAtTheCommitPoint(t *testing.T) {
	for named, texts := range map[string][2]string{"a.img": {base, onB}, "b.img": {onB, base}} {
		t.Run(named, func(t *testing.T) {
			r := running(t, base)
			h, giveUp := r.logIn(), r.copyToB()
			var restore func()
			must(t, r.applyB(func() {
				h.store("at the last moment")
				restore = r.snapshotOfRecord()
				r.write("srptd.hcl", onB)
			}))
			_, err := giveUp()
			must(t, err)
			r.shutDown()
			restore()

			must(t, r.start(texts[0]))
			r.wantOn(named)
			h = r.logIn()
			h.wantText("at the last moment")
			h.store("later")
			r.shutDown()
			must(t, r.start(texts[1]))
			if holds := r.Status().Holds; len(holds) != 1 || holds[0].Kind != "stale_store" {
				t.Fatalf("the other store has the holds %+v", holds)
			}
			r.moveTo("b.img") // which first mends the path
			r.logIn().wantText("later")
		})
	}
}

func TestACommandThatStoresThePathTooLate(t *testing.T) {
	r := running(t, base)
	h, giveUp := r.logIn(), r.copyToB()
	wantError(t, r.applyB(func() {}), "did not store")
	if result, err := giveUp(); err != nil || result.Moved {
		t.Fatalf("got %+v, %v", result, err)
	}
	h.store("only in the source")
	r.write("srptd.hcl", onB)
	r.moveTo("b.img")
	h.wantText("only in the source")
}

func TestAWriteThatOnlyOneStoreHasAwaitsTheDecision(t *testing.T) {
	for _, stored := range []bool{false, true} {
		r := newRig(t)
		fault := r.faultsOf("b.img")
		must(t, r.start(base))
		h, giveUp := r.logIn(), r.copyToB()
		failed := make(chan struct{})
		fail := sync.OnceFunc(func() { close(failed) })
		err := r.applyB(func() {
			fault.Store(new(func() error {
				fail()
				return syscall.ENOSPC
			}))
			h.Submit(h.writeCommand("text"))
			must(t, h.Flush())
			if <-failed; stored {
				r.write("srptd.hcl", onB)
			}
		})
		answer, lost := h.Next()
		must(t, lost)
		if result, _ := giveUp(); (err == nil) != stored || result.Moved != stored || (answer.Err() != nil) != stored {
			t.Errorf("with the path stored: %v, the change gave %v, the move %+v and the write %v", stored, err, result, answer.Err())
		}
		r.shutDown()
	}
}
