package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/state/attachment"
	"github.com/srptd/srptd/internal/state/hold"
	"github.com/srptd/srptd/internal/state/origin"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileDisk(naa string) config.Disk {
	return config.Disk{Name: "disk " + naa, NAA: naa, Type: config.File, Path: "/" + naa, BlockSize: 512}
}

func configOf(stateDir, file string, disks ...config.Disk) *config.Config {
	c := &config.Config{File: file, Shared: config.Shared{Disks: disks}}
	c.StateDir = stateDir
	return c
}

// run is one life of a daemon.
func run(t *testing.T, c *config.Config, work func(h *Dir)) {
	t.Helper()
	h, err := Open(c, Options{BootID: "boot"})
	must(t, err)
	defer h.Close(t.Context())
	work(h)
	var disks []Configured
	for _, d := range c.Disks {
		disks = append(disks, Configured{NAA: d.NAA, Name: d.Name})
	}
	h.Configure(c, disks)
}

func flushed() error { return nil }

func file(inode int) origin.Store {
	return origin.Store{ID: origin.ID{Kind: origin.File, Name: fmt.Sprint(inode), Birth: "b"}, Size: 4096}
}

// A script that removes its image and serves it again must not find the last run's hosts fenced from the blank one.
func TestWithoutAConfigurationFileANewImageStartsClean(t *testing.T) {
	disk := fileDisk("60")
	c := configOf(t.TempDir(), "", disk)
	for i, step := range []struct {
		inode           int
		create, isFound bool
	}{{1, true, false}, {1, false, true}, {2, true, false}, {2, false, true}} {
		c.ControlSocket = fmt.Sprint("socket ", i)
		run(t, c, func(h *Dir) {
			if step.create {
				must(t, h.Creating(disk, origin.Store{}))
			}
			must(t, h.Opening(disk, file(step.inode), flushed))
			if _, err := h.Reservations(disk.NAA).Load(); errors.Is(err, fs.ErrNotExist) == step.isFound {
				t.Errorf("step %d: %v", i, err)
			}
			must(t, h.Reservations(disk.NAA).Save([]byte("reserved")))
		})
	}
}

func TestDaemonsThatShareAStateDirKeepEachOthersRecords(t *testing.T) {
	dir, a, b := t.TempDir(), fileDisk("a"), fileDisk("b")
	run(t, configOf(dir, "srptd.hcl", a), func(h *Dir) { must(t, h.Opening(a, file(1), flushed)) })
	run(t, configOf(dir, "srptd.hcl", a), func(first *Dir) {
		run(t, configOf(dir, "", b), func(second *Dir) {
			must(t, second.Reservations("b").Save([]byte("b")))
			must(t, first.Reservations("a").Save([]byte("a")))
		})
	})
	run(t, configOf(dir, "", b), func(*Dir) {})
	run(t, configOf(dir, "srptd.hcl", a), func(h *Dir) {
		for _, naa := range []string{"a", "b"} {
			if state, err := h.Reservations(naa).Load(); string(state) != naa {
				t.Errorf("disk %s has %q, %v", naa, state, err)
			}
		}
		if err := h.Check(a, file(2), true); !errors.Is(err, ErrHeld) {
			t.Errorf("another store gives %v", err)
		}
	})
}

// Where no ID tells the two apart, only the record of the creation does.
func TestABlankFileIsAnotherDiskEvenAfterACrash(t *testing.T) {
	disk, unnamed := fileDisk("60"), origin.Store{ID: origin.ID{Kind: origin.File}, Size: 4096}
	c := configOf(t.TempDir(), "", disk)
	device := func(h *Dir) *attachment.Device {
		return attachment.Login{Registry: h.Attachments}.Device(0, attachment.Unit{NAA: disk.NAA, BlockSize: 512})
	}
	for i, wantStale := range []bool{false, false, true} {
		run(t, c, func(h *Dir) {
			must(t, h.Opening(disk, unnamed, flushed))
			if refused := device(h).Admit(make([]byte, 6), false, false).Refuse; refused != wantStale {
				t.Errorf("start %d: refused is %v", i, refused)
			}
			if i == 1 {
				must(t, h.Creating(disk, origin.Store{}))
			}
		})
	}
}

func TestALossIsKnownUnderEachNameOfItsStore(t *testing.T) {
	dir, a, b, emptied := t.TempDir(), fileDisk("a"), fileDisk("b"), file(1)
	emptied.Size = 0
	run(t, configOf(dir, "", a), func(h *Dir) { must(t, h.Opening(a, file(1), flushed)) })
	run(t, configOf(dir, "", b), func(h *Dir) {
		must(t, h.Opening(b, file(1), flushed))
		h.Lost(b.NAA, errors.New("a flush failed"))
	})
	run(t, configOf(dir, "", a), func(h *Dir) {
		for _, disk := range []config.Disk{a, b, fileDisk("c")} {
			if !errors.Is(h.Check(disk, file(1), true), ErrHeld) || !errors.Is(h.MayCreate(disk, emptied, true), ErrHeld) {
				t.Errorf("%s is not held", disk.Name)
			}
			must(t, h.MayCreate(disk, origin.Store{}, true))
		}
		for _, found := range []origin.Store{file(1), emptied} {
			if h.Check(a, found, false) == nil || len(h.Lift(func(hold.Hold) bool { return true }, false)) != 1 {
				t.Fatal("there is no hold to lift")
			}
			if found == emptied {
				must(t, h.Creating(a, found))
			}
			must(t, h.Opening(a, file(1), flushed))
			h.Closed(a.NAA, true)
			must(t, h.Check(b, file(1), false))
		}
	})
}

func TestTheRulesForNewStoresSpareTheDisksOfARelease(t *testing.T) {
	device := func(name string) origin.Store {
		return origin.Store{ID: origin.ID{Kind: origin.Device, Name: name}, Size: 1 << 20, Sector: 4096, Format: "qcow2"}
	}
	dir, old, absent, added := t.TempDir(), fileDisk("a"), fileDisk("b"), fileDisk("c")
	must(t, os.WriteFile(filepath.Join(dir, config.SeedName), []byte(Seed{1}.line("1")), 0o600))
	want := func(h *Dir, disk config.Disk, blockSize int, refused bool) {
		t.Helper()
		if got, err := h.BlockSize(disk, device(disk.NAA)), h.Check(disk, device(disk.NAA), false); got != blockSize || (err != nil) != refused {
			t.Errorf("%s has blocks of %d bytes, and %v", disk.Name, got, err)
		}
	}
	run(t, configOf(dir, ""), func(*Dir) {}) // another daemon is the first to start
	run(t, configOf(dir, "srptd.hcl", old, absent), func(h *Dir) {
		want(h, old, 512, false)
		want(h, added, 4096, true)
		must(t, h.Opening(old, device("a"), flushed))
	})
	run(t, configOf(dir, "srptd.hcl", old, absent, added), func(h *Dir) {
		want(h, old, 512, false)
		want(h, absent, 512, false)
		want(h, added, 4096, true)
	})
	if text, _ := os.ReadFile(filepath.Join(dir, config.SeedName)); !strings.HasPrefix(string(text), "srptd-seed 2 0100") {
		t.Errorf("the seed is %q, which a release would accept or this one has changed", text)
	}
}

func TestADamagedFileOfAReleaseStopsOnlyItsDisk(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "reservations/60.reservations")
	must(t, os.Mkdir(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte("junk"), 0o600))
	run(t, configOf(dir, "srptd.hcl"), func(h *Dir) {
		if _, err := h.Reservations("60").Load(); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v", err)
		}
		must(t, os.Remove(path))
		_, err := h.Reservations("60").Load()
		must(t, err)
	})
}

func TestOnlyTheOldestFormerDisksAreForgotten(t *testing.T) {
	run(t, configOf(t.TempDir(), "srptd.hcl"), func(h *Dir) {
		for i := range maxFormerDisks + 2 {
			h.disk(fmt.Sprint(i)).Changed = int64(i)
		}
		h.disks["0"].Loss = "it is known"
		h.Configure(new(config.Config), nil)
		if h.disks["0"] == nil || h.disks["1"] != nil || h.disks["2"] == nil {
			t.Error("the wrong one is forgotten")
		}
	})
}

func TestTheFormatOfADisksRecord(t *testing.T) {
	const stored = `{"name":"a","block_size":512,"store":{"id":{"kind":"file","name":"7","birth":"b","offset":1},"size":4096,"format":"qcow2","in_memory":true},` +
		`"contents":"c","loss":"l","image":"i","rollbacks":2,"place":{"ceph_config":"/c","name":"rbd/a","pool":3},"bound":true,"creating":true,"changed":9,"loop_boot":"t"}`
	want := record{"a", 512, origin.Store{ID: origin.ID{Kind: origin.File, Name: "7", Birth: "b", Offset: 1}, Size: 4096, Format: "qcow2", InMemory: true}, "c", "l", "i", 2, ImagePlace{"/c", "rbd/a", 3}, nil, true, true, 9, "t"}
	if disks, err := decodeDisks(map[string]map[string][]byte{"disks": {"60": []byte(stored)}}); err != nil || disks["60"].record != want {
		t.Errorf("read %+v, %v", disks["60"], err)
	}
}
