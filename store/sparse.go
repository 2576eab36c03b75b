package store

import (
	"cmp"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	punchHole = unix.FALLOC_FL_KEEP_SIZE | unix.FALLOC_FL_PUNCH_HOLE
	zeroRange = unix.FALLOC_FL_KEEP_SIZE | unix.FALLOC_FL_ZERO_RANGE
)

// Discard implements [Discarder]. It still succeeds if the kernel has since withdrawn the operation, but frees nothing.
func (f *File) Discard(offset, length int64) error {
	if f.device {
		return f.discardSectors(offset, length)
	}
	err := f.clearRange("discard", punchHole, offset, length)
	if errors.Is(err, errors.ErrUnsupported) {
		return f.writeZeros(offset, length)
	}
	return err
}

// learnIfHolesCanBePunched tries past the end of a file, where that changes nothing.
func (f *File) learnIfHolesCanBePunched() {
	if size, err := f.Measure(); err == nil && !f.device {
		err := f.fallocate(punchHole, size, 1)
		f.noDiscard.Store(errors.Is(err, errors.ErrUnsupported))
	}
}

// discardSectors uses BLKDISCARD. Punching a hole in a device would write zeros, which can fill a thin one.
func (f *File) discardSectors(offset, length int64) error {
	if err := f.beforeWrite(); err != nil {
		return err
	}
	start, end := f.wholeSectors(offset, length)
	if start == end {
		return nil
	}
	span := [2]uint64{uint64(start), uint64(end - start)}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(f.fd.Load()), unix.BLKDISCARD, uintptr(unsafe.Pointer(&span)))
	if errno != 0 && errno != unix.EOPNOTSUPP {
		return f.wrap("discard", errno)
	}
	return nil
}

// Zero implements [Zeroer].
func (f *File) Zero(offset, length int64) error {
	return f.clearRange("zero", zeroRange, offset, length)
}

// clearRange makes a range read as zeros. A device does that only for whole sectors, so the edges are written.
func (f *File) clearRange(op string, mode uint32, offset, length int64) error {
	if err := f.beforeWrite(); err != nil {
		return err
	}
	start, end := f.wholeSectors(offset, length)
	if start < end {
		if err := f.clearSectors(mode, start, end); err != nil {
			return f.wrap(op, err)
		}
	}
	return errors.Join(f.writeZeros(offset, start-offset), f.writeZeros(end, offset+length-end))
}

func (f *File) writeZeros(offset, length int64) error {
	if length == 0 {
		return nil
	}
	zeros := getBounceBuffer()
	defer bounceBuffers.Put(zeros)
	clear(zeros[:])
	for end := offset + length; offset < end; offset += bounceBytes {
		if err := f.Write([][]byte{zeros[:min(end-offset, bounceBytes)]}, offset); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) clearSectors(mode uint32, start, end int64) error {
	if f.touchesLastPage(start, end-start) {
		f.lastPage.Lock()
		defer f.lastPage.Unlock()
	}
	f.forgetPages(start, end)
	defer f.forgetPages(start, end) // a transfer nearby may have noted them again
	return f.fallocate(mode, start, end-start)
}

// wholeSectors shrinks a range to sector boundaries, perhaps to nothing.
func (f *File) wholeSectors(offset, length int64) (start, end int64) {
	start = min((offset+f.sector-1)/f.sector*f.sector, offset+length)
	return start, max(start, (offset+length)/f.sector*f.sector)
}

func (f *File) fallocate(mode uint32, offset, length int64) error {
	return uninterrupted(func() error { return unix.Fallocate(int(f.fd.Load()), mode, offset, length) })
}

// Extent implements [ExtentMapper]. A block device is one run of data.
func (f *File) Extent(offset int64) (length int64, mapped bool, err error) {
	length, mapped, err = f.extent(offset)
	return length, mapped, cmp.Or(f.afterRead(nil), err) // lost data may have left a hole
}

func (f *File) extent(offset int64) (length int64, mapped bool, err error) {
	size, err := f.Measure()
	if err != nil {
		return 0, false, err
	}
	if f.device {
		return size - offset, true, nil
	}
	fd := int(f.fd.Load())
	data, err := unix.Seek(fd, offset, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return size - offset, false, nil
	case err != nil:
		return 0, false, f.wrap("map", err)
	case data > offset:
		return data - offset, false, nil
	}
	hole, err := unix.Seek(fd, offset, unix.SEEK_HOLE)
	return max(hole-offset, 1), true, f.wrap("map", err) // a discard may have come between the two seeks
}
