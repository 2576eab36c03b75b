package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// replaceClaim gives up any read-only claim first, since two cannot be held at once. After an error it takes that again.
func (f *File) replaceClaim(flags int) error {
	earlier := f.claim
	if earlier != nil {
		_ = earlier.Close() // it was never used for I/O
	}
	claim, err := f.newClaim(flags)
	if err != nil && earlier != nil {
		claim, _ = f.newClaim(os.O_RDONLY) // err already says that the change failed
	}
	f.claim = claim
	return err
}

// newClaim returns an open file that keeps other users out, unless one is there first.
func (f *File) newClaim(flags int) (*os.File, error) {
	if f.device {
		flags |= os.O_EXCL
	}
	claim, err := f.openAgain(flags)
	if f.device && errors.Is(err, unix.EBUSY) {
		return nil, fmt.Errorf("%s is in use: mounted, part of another device, or held by another disk or program: %w", f.held.Name(), unix.EBUSY)
	} else if err != nil {
		return nil, err
	}
	if err := f.lock(claim, flags&os.O_RDWR != 0); err != nil {
		_ = claim.Close() // it was never used
		return nil, err
	}
	return claim, nil
}

func (f *File) lock(claim *os.File, writable bool) error {
	if !f.device { // on a device, flock would contend with udev's
		if err := flock(claim); err != nil {
			return err
		}
	}
	if err := lockBytes(claim, writable); err != nil {
		return err
	}
	return refuseLoopBacking(claim, writable)
}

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

// lockBytes locks first and looks second, so that of two programs that start together at least one sees the other.
func lockBytes(file *os.File, writable bool) error {
	wanted := []int64{byteReads, byteForbidsWrites, byteForbidsResize}
	if writable {
		wanted = append(wanted, byteWrites)
	}
	var err error
	for _, at := range wanted {
		err = errors.Join(err, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: at, Len: 1}))
	}
	conflict := errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES)
	if err == nil {
		conflict, err = findConflict(file, writable)
	}
	switch {
	case conflict:
		return fmt.Errorf("%s is in use: another program, such as QEMU, holds an fcntl lock on it: %w", file.Name(), unix.EBUSY)
	case err == nil, errors.Is(err, errors.ErrUnsupported), errors.Is(err, unix.EINVAL): // where there are no such locks, nobody has one
		return nil
	}
	return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
}

func findConflict(file *os.File, writable bool) (bool, error) {
	// Each probe finds the locks that would refuse it. A Len of zero means to the end.
	probes := []unix.Flock_t{{Type: unix.F_RDLCK}, {Type: unix.F_WRLCK, Start: byteWrites, Len: 1}}
	if writable {
		// A lock on byteReads alone is a reader that accepts writers, such as "qemu-img convert --force-share".
		probes = append(probes, unix.Flock_t{Type: unix.F_WRLCK, Len: byteReads}, unix.Flock_t{Type: unix.F_WRLCK, Start: byteReads + 1})
	}
	for _, found := range probes {
		if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &found); err != nil {
			return false, err
		}
		onlyReads := found.Type == unix.F_RDLCK && found.Start < byteReads // too early to be one of QEMU's
		if found.Type != unix.F_UNLCK && (writable || !onlyReads) {
			return true, nil
		}
	}
	return false, nil
}
