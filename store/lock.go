package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// flock keeps other Files off a regular file.
func flock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EBADF) { // NFS gives a reader only a shared lock, which still keeps writers out
		err = unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("%s is in use: another disk, srptd or other program holds its lock: %w", file.Name(), unix.EBUSY)
	} else if err != nil {
		return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return nil
}

// QEMU says how it uses an image with shared fcntl locks on single bytes, and looks for those of others.
// A program that asks to lock the whole file for writing meets them too.
const (
	byteReads         = 100
	byteWrites        = 101
	byteForbidsWrites = 201
	byteForbidsResize = 203
)

// excludeOthers fails if another program uses the file or device in a way that conflicts with ours, and otherwise
// takes the locks that tell of our use.
func (d *descriptors) excludeOthers(writable bool) error {
	wanted := []int64{byteReads, byteForbidsWrites, byteForbidsResize}
	if writable {
		wanted = append(wanted, byteWrites)
	}
	if err := d.lockBytes(wanted, writable); err != nil {
		return err
	}
	return refuseLoopBacking(d.held, writable)
}

// lockBytes locks first and looks second, so that of two programs that start together at least one sees the other.
func (d *descriptors) lockBytes(wanted []int64, writable bool) error {
	var err error
	for _, at := range wanted {
		err = errors.Join(err, unix.FcntlFlock(uintptr(d.heldFD), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: at, Len: 1}))
	}
	conflict := errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES)
	if err == nil {
		conflict, err = d.findConflict(writable)
	}
	switch {
	case conflict:
		return fmt.Errorf("%s is in use: another program, such as QEMU, holds an fcntl lock on it: %w", d.held.Name(), unix.EBUSY)
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, unix.EINVAL): // then nobody has such a lock
		return nil
	}
	return d.wrap("lock", err)
}

func (d *descriptors) findConflict(writable bool) (bool, error) {
	// Each probe finds the locks that would refuse it. A Len of zero means to the end.
	probes := []unix.Flock_t{{Type: unix.F_RDLCK}, {Type: unix.F_WRLCK, Start: byteWrites, Len: 1}}
	if writable {
		// A lock on byteReads alone is a reader that accepts writers, such as "qemu-img convert --force-share".
		probes = append(probes, unix.Flock_t{Type: unix.F_WRLCK, Len: byteReads}, unix.Flock_t{Type: unix.F_WRLCK, Start: byteReads + 1})
	}
	for _, found := range probes {
		if err := unix.FcntlFlock(uintptr(d.heldFD), unix.F_OFD_GETLK, &found); err != nil {
			return false, err
		}
		onlyReads := found.Type == unix.F_RDLCK && found.Start < byteReads // too early to be one of QEMU's
		if found.Type != unix.F_UNLCK && (writable || !onlyReads) {
			return true, nil
		}
	}
	return false, nil
}

// unlockWriting is for a File that could not be made writable after all.
func (d *descriptors) unlockWriting() {
	// If this fails, the lock only keeps out more than it must.
	_ = unix.FcntlFlock(uintptr(d.heldFD), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Start: byteWrites, Len: 1})
}
