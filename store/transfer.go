package store

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	iovecsPerCall = 64
	bounceBytes   = 256 << 10
)

// transfer does preadv2 or pwritev2 on all of buffers.
func (f *File) transfer(call uintptr, buffers [][]byte, offset int64, flags int) error {
	if f.direct && !aligned(buffers, f.geometry.Alignment) {
		return f.bounce(call, buffers, offset, flags)
	}
	return transferAll(call, int(f.fd.Load()), buffers, offset, flags)
}

// transferAll makes the system call itself, since unix.Preadv2 allocates for a long vector.
func transferAll(call uintptr, fd int, buffers [][]byte, offset int64, flags int) error {
	// Without flags the older calls do the same, and qemu-user, which runs the big-endian tests, has only those.
	if flags == 0 && call == unix.SYS_PREADV2 {
		call = unix.SYS_PREADV
	} else if flags == 0 {
		call = unix.SYS_PWRITEV
	}
	var iovecs [iovecsPerCall]unix.Iovec
	for rest := (cursor{buffers: buffers}); ; {
		count := 0
		for ahead := rest; count < len(iovecs); count++ {
			b := ahead.next(1 << 30)
			if b == nil {
				break
			}
			iovecs[count].Base = &b[0]
			iovecs[count].SetLen(len(b))
		}
		if count == 0 {
			return nil
		}
		n, _, errno := unix.Syscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&iovecs)), uintptr(count),
			uintptr(offset), uintptr(offset>>32), uintptr(flags))
		switch {
		case errno == unix.EINTR:
			continue
		case errno != 0:
			return errno
		case n == 0:
			return io.ErrUnexpectedEOF
		}
		offset += int64(n)
		for moved := int(n); moved > 0; {
			moved -= len(rest.next(moved))
		}
	}
}

// bounce does direct I/O for unaligned buffers, through an aligned one.
func (f *File) bounce(call uintptr, buffers [][]byte, offset int64, flags int) error {
	space, ok := f.bounces.Get().(*[bounceBytes]byte)
	if !ok {
		space = (*[bounceBytes]byte)(alignedBytes(bounceBytes, f.geometry.Alignment))
	}
	defer f.bounces.Put(space)

	left := total(buffers)
	for rest := (cursor{buffers: buffers}); left > 0; {
		part := space[:min(left, bounceBytes)]
		for n := 0; call == unix.SYS_PWRITEV2 && n < len(part); {
			n += copy(part[n:], rest.next(len(part)-n))
		}
		if err := transferAll(call, int(f.fd.Load()), [][]byte{part}, offset, flags); err != nil {
			return err
		}
		for n := 0; call == unix.SYS_PREADV2 && n < len(part); {
			n += copy(rest.next(len(part)-n), part[n:])
		}
		offset += int64(len(part))
		left -= int64(len(part))
	}
	return nil
}

func total(buffers [][]byte) (length int64) {
	for _, b := range buffers {
		length += int64(len(b))
	}
	return length
}

func aligned(buffers [][]byte, alignment int) bool {
	for _, b := range buffers {
		if (address(b)|uintptr(len(b)))%uintptr(alignment) != 0 {
			return false
		}
	}
	return true
}

func alignedBytes(size, alignment int) []byte {
	b := make([]byte, size+alignment)
	return b[-address(b)%uintptr(alignment):][:size]
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// cursor walks a vector without changing it.
type cursor struct {
	buffers [][]byte
	used    int // of buffers[0]
}

// next returns up to limit adjacent bytes, or nil at the end.
func (c *cursor) next(limit int) []byte {
	for ; len(c.buffers) > 0; c.buffers, c.used = c.buffers[1:], 0 {
		if b := c.buffers[0][c.used:]; len(b) > 0 {
			b = b[:min(len(b), limit)]
			c.used += len(b)
			return b
		}
	}
	return nil
}
