package state

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/state/hold"
	"github.com/srptd/srptd/internal/state/origin"
)

func liftOf(h *Dir, d config.Disk) []hold.Hold {
	return h.Lift(func(held hold.Hold) bool { return held.Disk == d.Name }, false)
}

// `disk add` picks another serial each time, so the lift cannot rest on the NAA ID that was refused.
func TestALiftAcceptsALossUnderEveryNameOfItsStore(t *testing.T) {
	a, refused, repeated := fileDisk("a"), fileDisk("b"), fileDisk("c")
	run(t, configOf(t.TempDir(), "srptd.hcl"), func(h *Dir) {
		must(t, h.Opening(a, file(1), flushed))
		h.Lost(a.NAA, errors.New("a flush failed"))
		h.Closed(a.NAA, false)
		if h.Check(refused, file(1), false) == nil || len(liftOf(h, refused)) != 1 {
			t.Fatal("there is no hold to lift")
		}
		must(t, h.Check(repeated, file(1), false))
	})
}

// A file in a clone of a file system has the ID of its original.
func TestALiftForACloneLeavesTheLossOfAnOpenDisk(t *testing.T) {
	a, clone := fileDisk("a"), fileDisk("b")
	c := configOf(t.TempDir(), "srptd.hcl", a, clone)
	run(t, c, func(h *Dir) {
		must(t, h.Opening(a, file(1), flushed))
		h.Lost(a.NAA, errors.New("a flush failed"))
		if h.Check(clone, file(1), false) == nil || len(liftOf(h, clone)) != 1 {
			t.Fatal("there is no hold to lift")
		}
		must(t, h.Opening(clone, file(1), flushed))
	})
	run(t, c, func(h *Dir) {
		if err := h.Check(a, file(1), true); !errors.Is(err, ErrHeld) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAHoldNamesAllThatALiftWouldAccept(t *testing.T) {
	a, b := fileDisk("a"), fileDisk("b")
	c := configOf(t.TempDir(), "srptd.hcl", a, b)
	run(t, c, func(h *Dir) {
		must(t, h.Opening(a, file(1), flushed))
		must(t, h.Opening(b, file(2), flushed))
		h.Lost(b.NAA, errors.New("a flush failed"))
	})
	run(t, c, func(h *Dir) {
		for _, want := range []struct {
			disk  config.Disk
			inode int
			text  string
		}{{a, 2, `the store of disk "disk b"`}, {a, 2, "a flush failed"}, {b, 3, "a flush failed"}} {
			if err := h.Check(want.disk, file(want.inode), true); err == nil || !strings.Contains(err.Error(), want.text) {
				t.Errorf("got %v, want %q", err, want.text)
			}
		}
	})
}

// A driver's proposal, as for a Ceph image that has been identified, comes at any time.
func TestOneDisksChangeLeavesTheHoldOfAnother(t *testing.T) {
	a := fileDisk("a")
	c, now := configOf(t.TempDir(), "srptd.hcl", a), []Configured{{NAA: a.NAA, Name: a.Name}}
	run(t, c, func(h *Dir) {
		must(t, h.Opening(a, file(1), flushed))
		h.Configure(c, append(now, Configured{NAA: "hidden"}))
		if h.Check(a, file(2), false) == nil {
			t.Fatal("another store is not refused")
		}
		if h.Configure(c, append(now, Configured{NAA: "identified"})); len(h.Holds()) != 1 {
			t.Error("the hold of the refused change has gone")
		}
	})
}

// Installing a package leaves the old daemon running, and that still needs its files.
func TestNoMigrationUnderARunningRelease(t *testing.T) {
	dir := t.TempDir()
	seed := filepath.Join(dir, config.SeedName)
	must(t, os.WriteFile(seed, []byte(Seed{1}.line("1")), 0o600))
	stop, err := lock(configOf(dir, "srptd.hcl"))
	must(t, err)
	if _, err := Open(configOf(dir, "", fileDisk("a")), Options{}); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
	if text, _ := os.ReadFile(seed); string(text) != (Seed{1}).line("1") {
		t.Errorf("the seed is now %q", text)
	}
	stop()
	run(t, configOf(dir, "", fileDisk("a")), func(*Dir) {
		run(t, configOf(dir, "srptd.hcl"), func(*Dir) {})
	})
}

// The kernel tells of a failed write-back once, and that may be to the flush of an opening.
func TestALossThatAnOpeningFindsIsKeptWhereNoIDIsStable(t *testing.T) {
	a, onNFS := fileDisk("a"), origin.Store{ID: origin.ID{Kind: origin.File, Name: "7"}, Size: 4096}
	c := configOf(t.TempDir(), "srptd.hcl", a)
	run(t, c, func(h *Dir) { must(t, h.Opening(a, onNFS, flushed)) })
	onNFS.Size *= 2
	for _, want := range []error{syscall.EIO, ErrHeld} {
		run(t, c, func(h *Dir) {
			if err := h.Opening(a, onNFS, func() error { return syscall.EIO }); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
}

func TestALoopDeviceOnTmpfsIsRenewedOnlyAfterAReboot(t *testing.T) {
	a := fileDisk("a")
	c := configOf(t.TempDir(), "srptd.hcl", a)
	loopOn := func(inode string) origin.Store {
		return origin.Store{ID: origin.ID{Kind: origin.File, Name: inode}, Size: 4096, InMemory: true, Sector: 512}
	}
	run(t, c, func(h *Dir) { must(t, h.Opening(a, loopOn("7"), flushed)) })
	run(t, c, func(h *Dir) {
		if err := h.Opening(a, loopOn("8"), flushed); !errors.Is(err, ErrHeld) {
			t.Errorf("in the same boot: %v", err)
		}
	})
	h, err := Open(c, Options{BootID: "the next boot"})
	must(t, err)
	defer h.Close(t.Context())
	must(t, h.Opening(a, loopOn("8"), flushed))
}
