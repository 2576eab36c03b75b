package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
)

// descriptors are a File's open files, which are all of the same file or device.
type descriptors struct {
	// held does the flushing and measuring. Linux reports a write-back error once to each
	// open file, so a durable write on fd cannot use up the report that Flush needs.
	held   *os.File
	heldFD int

	// claim keeps other users out: it carries the locks, and on a device O_EXCL.
	// Writes go through it, so that one that outlives the process keeps the next process out until it ends.
	claim *os.File

	fd       atomic.Int32 // for reads, writes and discards: claim if writable, and else one of others
	writable atomic.Bool
	others   []*os.File // kept until Close, since a call may still be using an earlier fd
}

// openAgain returns another open file for the one that is held.
func (d *descriptors) openAgain(flags int) (*os.File, error) {
	file, err := os.OpenFile(d.held.Name(), flags, 0)
	if err != nil {
		return nil, err
	}
	before, errBefore := d.held.Stat()
	now, errNow := file.Stat()
	err = errors.Join(errBefore, errNow)
	if err == nil && !os.SameFile(before, now) {
		err = fmt.Errorf("%s has been replaced since it was opened", d.held.Name())
	}
	if err != nil {
		_ = file.Close() // it was never used
		return nil, err
	}
	return file, nil
}

// openOther is openAgain for a descriptor that lasts until closeAll.
func (d *descriptors) openOther(flags int) (fd int, err error) {
	file, err := d.openAgain(flags)
	if err != nil {
		return -1, err
	}
	d.others = append(d.others, file)
	return int(file.Fd()), nil
}

func (d *descriptors) closeAll() error {
	d.fd.Store(-1)
	d.heldFD = -1
	var err error
	if d.claim != nil {
		err = d.claim.Close()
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
