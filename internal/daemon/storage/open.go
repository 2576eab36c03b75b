package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/store"
)

// Backing is what every type of disk opens.
type Backing interface {
	store.Store
	Grow(size int64) error
}

// Opener opens a disk's store. If size is not zero, it creates or grows the store to that.
type Opener func(c config.Disk, size int64) (Backing, error)

// OpenBacking is the real Opener. A new type of disk goes here. An image is opened by its gateway.
func OpenBacking(c config.Disk, size int64) (Backing, error) {
	switch c.Type {
	case config.Null:
		return store.NewNull(size), nil
	case config.Memory:
		return store.NewMemory(size)
	}
	return store.Open(c.Path, store.FileOptions{
		Size: size, ReadOnly: c.ReadOnly, BlockSize: c.BlockSize,
		Direct: c.Direct == config.Yes, DirectOnDevice: c.Direct == config.NotGiven,
	})
}

// Open begins to open a disk's store, and creates its file if need be.
// Growth cannot be undone, so it is left for later, unless the file is too small to be a disk at all.
func (p *Pool) Open(open Opener, c config.Disk) *Store {
	s := &Store{pool: p, place: p.PlaceOfDisk(c)}
	s.start(func() error { return s.open(open, c) })
	return s
}

// OpenExisting is Open, after the earlier calls, for a file or device that is known. It creates and grows nothing.
func (p *Pool) OpenExisting(open Opener, c config.Disk, id ID, earlier ...*Call) *Store {
	c.Size = 0
	s := &Store{pool: p, place: p.PlaceOfDisk(c)}
	s.start(func() error {
		if err := s.open(open, c); err != nil {
			return err
		}
		if s.ID() != id {
			s.closeUnused()
			return fmt.Errorf("%s %w", c.Path, ErrPathReplaced)
		}
		return nil
	}, earlier...)
	return s
}

// OpenAsItIs is Open, after the earlier calls, for whatever is at the path. It creates and grows nothing.
func (p *Pool) OpenAsItIs(open Opener, c config.Disk, earlier ...*Call) *Store {
	c.Size = 0
	s := &Store{pool: p, place: p.PlaceOfDisk(c)}
	s.start(func() error { return s.open(open, c) }, earlier...)
	return s
}

func (s *Store) open(open Opener, c config.Disk) error {
	size, restore := openingSize(c)
	backing, err := open(c, size)
	if err != nil {
		if size > 0 && !errors.Is(err, unix.EBUSY) { // a busy file is another's
			restore()
		}
		return err
	}
	s.backing, s.restore = backing, restore
	s.io.Store(new(describeIO(backing, c)))
	if info, err := os.Stat(c.Path); err == nil {
		s.id.Store(new(idOf(info)))
	}
	return nil
}

// openingSize returns the size to open a disk with, and how to put its path back as it is now.
func openingSize(c config.Disk) (size int64, restore func()) {
	if c.Type != config.File {
		return c.Size, func() {}
	}
	switch before, err := os.Stat(c.Path); {
	case c.Size == 0:
	case errors.Is(err, fs.ErrNotExist):
		return c.Size, func() { ifBlank(c.Path, 0, func() { removeFileBehind(c.Path) }) }
	case err == nil && before.Mode().IsRegular() && before.Size() < int64(c.BlockSize):
		return c.Size, func() { ifBlank(c.Path, before.Size(), func() { _ = os.Truncate(c.Path, before.Size()) }) }
	}
	return 0, func() {}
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

// removeFileBehind removes a file, but not a symbolic link that it was created through.
func removeFileBehind(path string) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		_ = os.Remove(target)
	}
}
