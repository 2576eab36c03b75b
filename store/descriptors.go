package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// descriptors are the several times that one file or device is open.
type descriptors struct {
	// held carries a file's lock and does the flushing. Linux reports a write-back error once to each
	// open file, so a durable write on fd cannot use up the report that Flush needs.
	held   *os.File
	heldFD int

	fd       atomic.Int32            // for reads and writes
	writable atomic.Bool             // fd is
	claim    atomic.Pointer[os.File] // keeps others off a block device
	others   []*os.File              // all but held and claim, with earlier ones that a call may still be using
}

// openAgain returns another open file for the one that is held. closeAll closes it.
func (d *descriptors) openAgain(flags int) (*os.File, error) {
	file, err := os.OpenFile(d.held.Name(), flags, 0)
	if err != nil {
		return nil, err
	}
	d.others = append(d.others, file)

	before, errBefore := d.held.Stat()
	now, errNow := file.Stat()
	if err := errors.Join(errBefore, errNow); err != nil {
		return nil, err
	}
	if !os.SameFile(before, now) {
		return nil, fmt.Errorf("%s has been replaced since it was opened", d.held.Name())
	}
	return file, nil
}

// claimDevice opens the device exclusively. Linux allows one claim at a time, so an earlier, read-only one has to go first.
func (d *descriptors) claimDevice(flags int) error {
	path, earlier := d.held.Name(), d.claim.Swap(nil)
	if earlier != nil {
		_ = earlier.Close() // it was never used
	}
	claim, err := os.OpenFile(path, flags|os.O_EXCL, 0)
	if err != nil && earlier != nil {
		claim, _ = os.OpenFile(path, os.O_RDONLY|os.O_EXCL, 0) // err already says that the change failed
	}
	d.claim.Store(claim)
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%s is in use: mounted, part of another device, or held by another disk or program: %w", path, unix.EBUSY)
	}
	return err
}

func (d *descriptors) closeAll() error {
	d.fd.Store(-1)
	d.heldFD = -1
	var err error
	claim := d.claim.Swap(nil)
	if claim != nil {
		err = claim.Close()
	}
	for _, file := range d.others {
		err = errors.Join(err, file.Close())
	}
	return errors.Join(err, d.held.Close())
}

// wrap names the file in an error.
func (d *descriptors) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: d.held.Name(), Err: err}
}
