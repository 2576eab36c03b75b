package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var errTruncated = fmt.Errorf("it was truncated while in use, so %w", ErrDataLost)

// File is a Store on a regular file, a block device or anonymous memory. It has every optional ability.
// Once it finds that it has been truncated, every call fails. Once the kernel has lost a cached write, reads do.
//
// Grow, MakeWritable and Close must not run at the same time as each other.
type File struct {
	// held carries a file's lock and does the flushing. Linux reports a write-back error once to each
	// open file, so a durable write on fd cannot use up the report that Flush needs.
	held   *os.File
	heldFD int
	opened []*os.File              // the others, with earlier ones that a call may still be using
	fd     atomic.Int32            // for reads and writes
	claim  atomic.Pointer[os.File] // keeps others off a block device

	device, direct, inMemory bool
	sector                   int64 // what fallocate must be aligned to
	geometry                 Geometry
	bounces                  sync.Pool
	window                   window
	asyncOnce                sync.Once
	async                    *asyncReader // nil until a direct read needs it

	size                atomic.Int64 // the largest that Size has returned
	truncated           atomic.Bool
	writeBack           atomic.Pointer[writeBackWatch] // nil unless writes go through a cache
	writable, noDiscard atomic.Bool

	noQuickReads atomic.Bool // the file refused RWF_NOWAIT
	quickWrites  atomic.Bool // it took that for a write
	firstWrite   sync.Once
}

// Size implements [Store]. It notices growth from outside.
func (f *File) Size() (int64, error) {
	size, err := f.Measure()
	if known := f.size.Load(); size > known {
		f.size.CompareAndSwap(known, size)
	}
	return size, err
}

// Measure is Size for a caller that will not use any growth. Undoing growth that Size has not returned is no truncation.
func (f *File) Measure() (int64, error) {
	known := f.size.Load()
	size, err := unix.Seek(f.heldFD, 0, io.SeekEnd)
	if err != nil {
		return 0, f.wrap("measure", err)
	}
	if size < known {
		f.truncated.Store(true)
	}
	if f.truncated.Load() {
		return 0, f.wrap("use", errTruncated)
	}
	return size, nil
}

// checkIntact comes before each change: a write past the end would extend a truncated file,
// and the lost data would then read as zeros.
func (f *File) checkIntact() error {
	_, err := f.Measure()
	return err
}

// Grow raises the size to at least size bytes. It fails if that would need a device or a read-only file to grow.
func (f *File) Grow(size int64) error {
	now, err := f.Size()
	switch {
	case err != nil || now >= size:
		return err
	case f.device:
		return fmt.Errorf("%s is a device of %d bytes and cannot be grown to %d", f.held.Name(), now, size)
	case !f.writable.Load():
		return fmt.Errorf("%s is read-only and cannot be grown from %d bytes to %d", f.held.Name(), now, size)
	}
	if err := unix.Ftruncate(int(f.fd.Load()), size); err != nil {
		return f.wrap("grow", err)
	}
	_, err = f.Size()
	return err
}

// Read implements [Store].
func (f *File) Read(buffers [][]byte, offset int64) error {
	if f.copyMapped(buffers, offset, false) {
		return nil
	}
	if f.truncated.Load() {
		return f.wrap("read", errTruncated)
	}
	err := f.transfer(unix.SYS_PREADV2, buffers, offset, 0)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		if cause := f.checkIntact(); cause != nil {
			return cause
		}
	}
	return f.wrap("read", cmp.Or(f.writeBack.Load().check(), err))
}

// Write implements [Store].
func (f *File) Write(buffers [][]byte, offset int64) error { return f.write(buffers, offset, 0) }

// WriteDurable implements [DurableWriter].
func (f *File) WriteDurable(buffers [][]byte, offset int64) error {
	return f.write(buffers, offset, unix.RWF_DSYNC)
}

func (f *File) write(buffers [][]byte, offset int64, flags int) error {
	if f.copyMapped(buffers, offset, true) { // which, unlike the system call, cannot extend a truncated file
		return nil
	}
	if err := f.checkIntact(); err != nil {
		return err
	}
	if !f.direct && !f.inMemory && flags == 0 {
		// TryWrite cannot find this out itself: where the flag is refused, as on NFS, checkIntact may block.
		f.firstWrite.Do(func() {
			f.quickWrites.Store(!refusesNoWait(f.transfer(unix.SYS_PWRITEV2, buffers, offset, unix.RWF_NOWAIT)))
		})
	}
	return f.wrap("write", f.transfer(unix.SYS_PWRITEV2, buffers, offset, flags))
}

// TryRead implements [TryReader]. It succeeds in memory, and on a hit in the page cache.
func (f *File) TryRead(buffers [][]byte, offset int64) bool {
	if f.inMemory {
		return f.Read(buffers, offset) == nil
	}
	if f.direct || f.noQuickReads.Load() || f.truncated.Load() {
		return false
	}
	err := f.transfer(unix.SYS_PREADV2, buffers, offset, unix.RWF_NOWAIT)
	if refusesNoWait(err) {
		f.noQuickReads.Store(true)
	}
	return err == nil && f.writeBack.Load().check() == nil
}

// TryWrite implements [TryWriter]. It succeeds in memory, and where the page cache can promise not to wait.
func (f *File) TryWrite(buffers [][]byte, offset int64) bool {
	if f.inMemory {
		return f.Write(buffers, offset) == nil
	}
	return f.quickWrites.Load() && f.checkIntact() == nil && f.transfer(unix.SYS_PWRITEV2, buffers, offset, unix.RWF_NOWAIT) == nil
}

func refusesNoWait(err error) bool {
	return errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL)
}

// Flush implements [Store].
func (f *File) Flush() error {
	if err := f.checkIntact(); err != nil || !f.writable.Load() {
		return err
	}
	f.stampMappedWrites()
	return f.wrap("flush", uninterrupted(func() error { return unix.Fdatasync(f.heldFD) }))
}

// Close implements [Store]. It does not flush.
func (f *File) Close() error {
	f.stampMappedWrites()
	f.window.close()
	if f.async != nil {
		f.async.close()
		f.async = nil
	}
	f.fd.Store(-1)
	f.heldFD = -1
	f.writeBack.Store(nil)
	var err error
	if claim := f.claim.Swap(nil); claim != nil {
		err = claim.Close()
	}
	for _, file := range f.opened {
		err = errors.Join(err, file.Close())
	}
	return errors.Join(err, f.held.Close())
}

func (f *File) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.held.Name(), Err: err}
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
