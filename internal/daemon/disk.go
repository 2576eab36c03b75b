package daemon

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/scsi"
	"github.com/srptd/srptd/store"
)

type backing interface {
	store.Store
	Grow(size int64) error
}

func openStore(c config.Disk, size int64) (backing, error) {
	switch c.Type {
	case config.Null:
		return store.NewNull(size), nil
	case config.Memory:
		return store.NewMemory(size)
	}
	return store.Open(c.Path, store.FileOptions{Size: size, ReadOnly: c.ReadOnly, Direct: c.Direct})
}

// disk belongs to one state. The next state's copy shares what it points to.
type disk struct {
	config  config.Disk
	scsi    *scsi.Disk
	store   *openedStore // nil while NOT READY
	problem error        // why it is NOT READY

	attaching bool // it is NOT READY, but has a store that may yet answer
}

// trouble says why hosts cannot use the disk.
func (d *disk) trouble() error { return cmp.Or(d.problem, d.scsi.Stats().Fault) }

type openedStore struct {
	backing backing
	id      fileID
	restore func()     // after closing, puts the path back as it was found
	busy    sync.Mutex // held by a call of ours, even one that we gave up on

	abandoned sync.Once
}

func (s *openedStore) abandon() {
	s.abandoned.Do(func() {
		s.busy.Lock()
		defer s.busy.Unlock()
		_ = s.backing.Close() // no host has written to it
		s.restore()
	})
}

// fileID is the same for every name of a file or device, and zero for other stores.
type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	if info.Mode()&fs.ModeDevice != 0 {
		return fileID{device: uint64(stat.Rdev)}
	}
	return fileID{uint64(stat.Dev), stat.Ino}
}

// bounded gives up on a call that hangs in a store. If the call succeeds after that, late gets its result.
func bounded[T any](ctx context.Context, limit time.Duration, call func() (T, error), late func(T)) (value T, err error) {
	type result struct {
		value T
		err   error
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the storage did not answer within %v", limit))
	defer cancel()
	done := make(chan result)
	go func() {
		value, err := call()
		select {
		case done <- result{value, err}:
		case <-ctx.Done():
			if err == nil && late != nil {
				late(value)
			}
		}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

// withStore makes a bounded call that must not overlap another of ours, or the store's Close.
func (d *Daemon) withStore(s *openedStore, call func() error) error {
	_, err := bounded(d.stopping, d.storeTimeout, func() (struct{}, error) {
		s.busy.Lock()
		defer s.busy.Unlock()
		return struct{}{}, call()
	}, nil)
	return err
}

// open leaves a file's growth for later, unless the file is too small to be a disk at all.
func (d *Daemon) open(c config.Disk) (*openedStore, error) {
	return bounded(d.stopping, d.storeTimeout, func() (_ *openedStore, err error) {
		s, size := &openedStore{restore: func() {}}, c.Size
		if c.Type == config.File {
			switch before, err := os.Stat(c.Path); {
			case errors.Is(err, fs.ErrNotExist):
				s.restore = func() { removeTarget(c.Path) }
			case err == nil && before.Mode().IsRegular() && before.Size() < int64(c.BlockSize) && size > 0:
				s.restore = func() { _ = os.Truncate(c.Path, before.Size()) }
			default:
				size = 0
			}
		}
		if s.backing, err = d.openStore(c, size); err != nil {
			if size > 0 && !errors.Is(err, unix.EBUSY) { // or it is another's file
				s.restore()
			}
			return nil, err
		}
		if info, err := os.Stat(c.Path); err == nil {
			s.id = idOf(info)
		}
		return s, nil
	}, (*openedStore).abandon)
}

// removeTarget removes a file, but not a symbolic link that it was created through.
func removeTarget(path string) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		_ = os.Remove(target)
	}
}

// checkGrowth foresees why a path could not be grown, because growing cannot be undone.
func checkGrowth(c config.Disk) error {
	if c.Type != config.File {
		return nil
	}
	f, err := os.OpenFile(c.Path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var limit unix.Rlimit
	_, seekErr := f.Seek(c.Size, io.SeekStart)
	switch size := config.FormatSize(c.Size); {
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a device smaller than %s: grow the device, or leave size out", c.Path, size)
	case c.ReadOnly:
		return fmt.Errorf("%s is read-only, so it cannot be grown to %s", c.Path, size)
	case seekErr != nil:
		return fmt.Errorf("the file system of %s has no files as large as %s", c.Path, size)
	case unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) == nil && uint64(c.Size) > limit.Cur:
		return fmt.Errorf("%s is above the daemon's limit on file size, RLIMIT_FSIZE", size)
	}
	return nil
}

func settingsOf(c config.Disk) scsi.Settings {
	return scsi.Settings{ReadOnly: c.ReadOnly, WriteThrough: !c.WriteCache, NoUnmap: !c.Unmap}
}

// newDisk returns a disk that is NOT READY.
func (d *Daemon) newDisk(c config.Disk, stateDir string) (*disk, error) {
	naa, err := hex.DecodeString(c.NAA)
	if err != nil {
		return nil, err
	}
	unit, err := scsi.NewDisk(nil, scsi.DiskOptions{
		Vendor: c.Vendor, Product: c.Product, Serial: c.Serial, NAA: naa, BlockSize: c.BlockSize, Settings: settingsOf(c),
		Reservations: scsi.ReservationFile(filepath.Join(stateDir, config.ReservationsName), naa),
		Logger:       d.log.With("disk", c.Name),
	})
	return &disk{config: c, scsi: unit}, err
}

// attach makes the disk ready, or else abandons the store. An attach cannot be called off, and
// hosts may use the disk as soon as it succeeds, so one that takes too long is left to attachedLate.
func (d *Daemon) attach(disk *disk, s *openedStore) error {
	unit := disk.scsi
	outcome, timeout := bounded(d.stopping, d.storeTimeout, func() (error, error) {
		s.busy.Lock()
		defer s.busy.Unlock()
		return unit.Attach(s.backing), nil
	}, func(outcome error) { d.attachedLate(unit, s, outcome) })
	if timeout != nil {
		disk.attaching = true
		return timeout
	}
	d.settle(disk, s, outcome)
	return outcome
}

func (d *Daemon) settle(disk *disk, s *openedStore, outcome error) {
	if disk.attaching, disk.problem = false, outcome; outcome == nil {
		disk.store = s
	} else {
		d.abandon(s)
	}
}

func (d *Daemon) attachedLate(unit *scsi.Disk, s *openedStore, outcome error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	for _, waiting := range d.state().disks {
		if waiting.scsi != unit {
			continue
		}
		disk := new(*waiting)
		d.settle(disk, s, outcome)
		d.replaceDisk(disk)
		if outcome == nil {
			d.logServing(disk)
		} else {
			d.log.Warn("a disk stays NOT READY", "disk", disk.config.Name, "error", outcome)
		}
		return
	}
	// The disk was removed, which closes an attached store, or its reload failed, which abandons it.
	if outcome != nil {
		d.abandon(s)
	}
}

// replaceDisk needs d.changing.
func (d *Daemon) replaceDisk(with *disk) {
	next := *d.state()
	next.disks = maps.Clone(next.disks)
	next.disks[with.config.Name] = with
	d.current.Store(&next)
}

func (d *Daemon) logServing(disk *disk) {
	d.log.Info("serving a disk", "disk", disk.config.Name, "size", config.FormatSize(disk.scsi.Stats().Size), "naa", disk.config.NAA)
}

// abandon finishes in the background if the store hangs.
func (d *Daemon) abandon(s *openedStore) {
	_, _ = bounded(context.Background(), d.storeTimeout/10, func() (struct{}, error) {
		s.abandon()
		return struct{}{}, nil
	}, nil)
}

// retirement is a disk being flushed and closed, which waits for I/O that is inside its store.
type retirement struct {
	disk *disk
	done chan struct{}
	err  error
}

func (d *Daemon) retire(disk *disk) *retirement {
	r := &retirement{disk: disk, done: make(chan struct{})}
	d.retiring = append(d.retiring, r)
	go func() {
		defer close(r.done)
		if disk.store != nil {
			disk.store.busy.Lock()
			defer disk.store.busy.Unlock()
		}
		if r.err = disk.scsi.Close(context.Background()); r.err != nil {
			d.log.Error("could not flush and close a disk", "disk", disk.config.Name, "error", r.err)
		}
	}()
	return r
}

func (r *retirement) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *retirement) wait(ctx context.Context) error {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	if !r.finished() {
		return errors.New("its storage is not answering")
	}
	return r.err
}

func (d *Daemon) forgetRetired() {
	d.retiring = slices.DeleteFunc(d.retiring, (*retirement).finished)
}
