// Package aio is the little of Linux's native asynchronous I/O that a store needs. It is asynchronous only for direct I/O.
//
// The kernel posts a completion whatever the thread that submitted it is doing, so one that is stuck holds up no other I/O.
package aio

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Depth is the most operations that a Context may have in flight. Each Context counts that much against fs.aio-max-nr.
const Depth = 128

// Opcode names an operation.
type Opcode uint16

// The operations that srptd uses.
const (
	Read        Opcode = 0
	Write       Opcode = 1
	ReadVector  Opcode = 7
	WriteVector Opcode = 8
)

// Operation is struct iocb, from <linux/aio_abi.h>.
type Operation struct {
	ID uint64
	// Flags holds RWF_* flags in its upper half. The kernel's two fields here swap places with the byte order, so that holds on every machine.
	Flags   uint64
	Opcode  Opcode
	_       int16
	FD      int32
	Address uint64 // of the buffer or the vector
	Length  uint64 // of the buffer or the vector
	Offset  int64
	_       uint64
	Notify  uint32 // ByEventFD, or 0
	EventFD int32
}

// ByEventFD has the kernel add 1 to the operation's EventFD, after it has posted the completion.
const ByEventFD = 1

// Completion is struct io_event.
type Completion struct {
	ID     uint64
	_      uint64
	Result int64 // what the system call would return, or the negative of its errno
	_      int64
}

// header is struct aio_ring, which the completions follow. The kernel maps it into the process, and its address names the context.
type header struct {
	_, entries      uint32
	head, tail      atomic.Uint32
	magic, _        uint32
	incompatible, _ uint32
}

const headerMagic = 0xa10a10a1

// Context is the kernel's state for operations in flight. It lasts as long as the process.
type Context struct {
	header      *header
	completions []Completion

	// The kernel orders a submission before its completion, but Go's memory model knows only of this.
	submitted atomic.Bool
}

// New returns an idle context.
func New() (*Context, error) {
	var h *header
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, Depth, uintptr(unsafe.Pointer(&h)), 0); errno != 0 {
		return nil, os.NewSyscallError("io_setup", errno)
	}
	if h.magic != headerMagic || h.incompatible != 0 {
		_, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, uintptr(unsafe.Pointer(h)), 0, 0)
		return nil, errors.New("the kernel does not share its AIO completions")
	}
	first := (*Completion)(unsafe.Add(unsafe.Pointer(h), unsafe.Sizeof(*h)))
	return &Context{header: h, completions: unsafe.Slice(first, h.entries)}, nil
}

// Submit starts operations in order, and returns how many. If it starts none, the error is about the first.
// The caller keeps the memory that they name alive, and off its stack, until they complete.
//
// It can sleep, even with RWF_NOWAIT. Other goroutines may use the context meanwhile.
func (c *Context) Submit(operations []*Operation) (started int, errno unix.Errno) {
	c.submitted.Swap(true)
	count, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, uintptr(unsafe.Pointer(c.header)), uintptr(len(operations)), uintptr(unsafe.Pointer(&operations[0])))
	return max(int(count), 0), errno
}

// Ready reports whether Next has a completion. Neither makes a system call.
func (c *Context) Ready() bool { return c.header.head.Load() != c.header.tail.Load() }

// Next returns the oldest completion, if there is one. One goroutine at a time may call it.
func (c *Context) Next() (done Completion, ok bool) {
	head := c.header.head.Load()
	if head == c.header.tail.Load() {
		return done, false
	}
	c.submitted.Load()
	done = c.completions[head]
	c.header.head.Store((head + 1) % uint32(len(c.completions)))
	return done, true
}
