package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/config"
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

type openedStore struct {
	backing backing
	id      fileID
	restore func()     // after closing, puts the path back as it was found
	busy    sync.Mutex // held by a call of ours, even one that we gave up on

	abandoned sync.Once
}

// measure commits to nothing, since the reload may be a dry run, or fail.
func (s *openedStore) measure() (int64, error) {
	if file, ok := s.backing.(*store.File); ok {
		return file.Measure()
	}
	return s.backing.Size()
}

func (s *openedStore) abandon() {
	s.abandoned.Do(func() {
		s.busy.Lock()
		defer s.busy.Unlock()
		_ = s.backing.Close() // no host has written to it
		s.restore()
	})
}

// abandon finishes in the background if the store hangs.
func (d *Daemon) abandon(s *openedStore) {
	_, _ = bounded(context.Background(), d.storeTimeout/10, func() (struct{}, error) {
		s.abandon()
		return struct{}{}, nil
	}, nil)
}

// open leaves a file's growth for later, unless the file is too small to be a disk at all.
func (d *Daemon) open(c config.Disk) (*openedStore, error) {
	return bounded(d.stopping, d.storeTimeout, func() (_ *openedStore, err error) {
		s, size := &openedStore{restore: func() {}}, c.Size
		if c.Type == config.File {
			switch before, err := os.Stat(c.Path); {
			case errors.Is(err, fs.ErrNotExist):
				s.restore = func() { ifBlank(c.Path, 0, func() { removeFileBehind(c.Path) }) }
			case err == nil && before.Mode().IsRegular() && before.Size() < int64(c.BlockSize) && size > 0:
				s.restore = func() { ifBlank(c.Path, before.Size(), func() { _ = os.Truncate(c.Path, before.Size()) }) }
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

// ifBlank calls undo if nobody holds the file, and it has no data past the block in which its first kept bytes end.
// A store may hang for so long that the path has come to mean another file.
func ifBlank(path string, kept int64, undo func()) {
	file, err := store.Open(path, store.FileOptions{ReadOnly: true})
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }() // it was only read
	unit := int64(max(file.Geometry().DiscardUnit, 1))
	from := (kept + unit - 1) / unit * unit
	size, errSize := file.Size()
	hole, mapped, errExtent := file.Extent(from)
	if errSize == nil && errExtent == nil && !mapped && from+hole >= size {
		undo()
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
