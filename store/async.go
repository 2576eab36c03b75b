package store

import (
	"encoding/binary"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// asyncDepth is how many direct reads the kernel works on at once. Others wait their turn.
const asyncDepth = 128

// StartRead implements [ReadStarter], for direct I/O into aligned buffers.
func (f *File) StartRead(buffers [][]byte, offset int64, done func(ok bool)) bool {
	if !f.direct || f.truncated.Load() || !aligned(buffers, f.geometry.Alignment) {
		return false
	}
	f.asyncOnce.Do(func() { f.async = newAsyncReader() })
	if f.async == nil {
		return false
	}
	f.async.add(asyncRead{f.fd.Load(), buffers, offset, done})
	return true
}

type asyncRead struct {
	fd      int32
	buffers [][]byte
	offset  int64
	done    func(ok bool)
}

// asyncReader does many reads with one thread, through Linux's native asynchronous I/O.
// Submitting can block, so a goroutine of its own does that.
type asyncReader struct {
	context uintptr
	bell    *os.File // an eventfd, rung by the kernel and by add
	ended   chan struct{}

	mu       sync.Mutex
	added    []asyncRead
	sleeping bool

	// The goroutine's own.
	slots  [asyncDepth]asyncSlot
	free   []*asyncSlot
	batch  []*asyncSlot
	events [asyncDepth]ioEvent
}

type asyncSlot struct {
	request iocb // first, since the kernel is given the slot's address
	iovecs  []unix.Iovec
	length  int64
	done    func(ok bool)
}

// iocb and ioEvent are the kernel's.
type iocb struct {
	data           uint64
	_              uint64 // a key and flags
	opcode, _      uint16
	fd             int32
	vector, count  uint64
	offset         int64
	_              uint64
	flags, eventFD uint32
}

type ioEvent struct {
	data, _   uint64
	result, _ int64
}

const (
	iocbReadVector = 7
	iocbRingsBell  = 1
)

// newAsyncReader returns nil if the system has no room for one; see fs.aio-max-nr.
func newAsyncReader() *asyncReader {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	r := &asyncReader{bell: os.NewFile(uintptr(fd), "eventfd"), ended: make(chan struct{})}
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, asyncDepth, uintptr(unsafe.Pointer(&r.context)), 0); errno != 0 {
		_ = r.bell.Close()
		return nil
	}
	for i := range r.slots {
		r.slots[i].request = iocb{data: uint64(i), opcode: iocbReadVector, flags: iocbRingsBell, eventFD: uint32(fd)}
		r.free = append(r.free, &r.slots[i])
	}
	go r.run()
	return r
}

// close needs every read to have ended.
func (r *asyncReader) close() {
	_ = r.bell.Close()
	<-r.ended
	_, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, r.context, 0, 0)
}

func (r *asyncReader) add(read asyncRead) {
	r.mu.Lock()
	r.added = append(r.added, read)
	ring := r.sleeping
	r.sleeping = false
	r.mu.Unlock()
	if ring {
		var one [8]byte
		binary.NativeEndian.PutUint64(one[:], 1)
		_, _ = r.bell.Write(one[:]) // not the bare number: the read may have ended by now, and the file been closed
	}
}

func (r *asyncReader) run() {
	defer close(r.ended)
	raw, _ := r.bell.SyscallConn() // fails only for a nil file
	// The poller wakes at every ring, so the bell's count never needs reading. It ends with close.
	_ = raw.Read(func(uintptr) bool {
		for r.reap(); r.take(); r.reap() {
			r.submit()
		}
		return false
	})
}

// take fills the batch, and reports whether there is anything in it.
func (r *asyncReader) take() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := min(len(r.added), len(r.free))
	left := len(r.free) - count
	r.batch, r.free = append(r.batch[:0], r.free[left:]...), r.free[:left]
	for i, slot := range r.batch {
		slot.prepare(r.added[i])
	}
	r.added = r.added[:copy(r.added, r.added[count:])]
	r.sleeping = count == 0
	return count > 0
}

func (s *asyncSlot) prepare(read asyncRead) {
	s.iovecs, s.length, s.done = s.iovecs[:0], total(read.buffers), read.done
	for _, b := range read.buffers {
		v := unix.Iovec{Base: unsafe.SliceData(b)}
		v.SetLen(len(b))
		s.iovecs = append(s.iovecs, v)
	}
	s.request.fd, s.request.offset = read.fd, read.offset
	s.request.vector, s.request.count = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(s.iovecs)))), uint64(len(s.iovecs))
}

func (r *asyncReader) submit() {
	for rest := r.batch; len(rest) > 0; {
		taken, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, r.context, uintptr(len(rest)), uintptr(unsafe.Pointer(&rest[0])))
		if errno != 0 { // about the first one
			r.finish(rest[0], false)
			taken = 1
		}
		rest = rest[taken:]
	}
}

func (r *asyncReader) reap() {
	var noWait unix.Timespec
	for len(r.free) < asyncDepth {
		count, _, errno := unix.RawSyscall6(unix.SYS_IO_GETEVENTS, r.context, 0, asyncDepth,
			uintptr(unsafe.Pointer(&r.events)), uintptr(unsafe.Pointer(&noWait)), 0)
		if errno == unix.EINTR {
			continue
		}
		for _, event := range r.events[:count] {
			slot := &r.slots[event.data]
			r.finish(slot, event.result == slot.length)
		}
		return
	}
}

func (r *asyncReader) finish(s *asyncSlot, ok bool) {
	r.free = append(r.free, s)
	s.done(ok)
}
