package store

import (
	"errors"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// A mark is random bytes in a private mapping of one page of a file. They never reach the file.
// Linux drops a private page when a truncation takes that page from the file, and keeps it through
// writes and hole punching. So the mark stays gone even if the file grows again.
type mark struct {
	offset int64
	page   []byte
	value  markValue
}

type markValue [16]byte

func newMark(fd int, offset int64) (*mark, error) {
	page, err := unix.Mmap(fd, offset, int(pageSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	if err != nil {
		return nil, err
	}
	_ = unix.Madvise(page, unix.MADV_RANDOM) // only saves reading ahead
	m := &mark{offset: offset, page: page}
	// The first touch reads the page from storage, so it is left to a system call.
	// A goroutine that waits in a page fault would hold up the garbage collector, and with it the whole program.
	_, _, errno := unix.Syscall(unix.SYS_GETRANDOM, address(page), uintptr(len(m.value)), 0)
	if errno != 0 {
		return nil, errors.Join(errno, unix.Munmap(page))
	}
	faulted := catchFault(func() { m.value = markValue(page) })
	if faulted {
		return nil, errors.Join(unix.EFAULT, unix.Munmap(page))
	}
	return m, nil
}

func (m *mark) intact() bool {
	var found markValue
	faulted := catchFault(func() { found = markValue(m.page) })
	return !faulted && found == m.value
}

// catchFault runs access, and survives the SIGBUS from a mapped page that its file no longer has. Any other panic goes on.
func catchFault(access func()) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		_, faulted = cause.(interface{ Addr() uintptr })
		if cause != nil && !faulted {
			panic(cause)
		}
	}()
	access()
	return false
}
