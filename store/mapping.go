package store

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxMapping keeps the map of pages to 32 MiB. The rest of a larger file is left to system calls.
	maxMapping = 1 << 40
	// After one whole idlePeriod without a transfer, the pages leave our resident set. They stay in the file.
	idlePeriod = 15 * time.Second
)

// mapping maps a file that lives in memory. A copy through it is spared a system call,
// the kernel's look-up of each page, and the lock that admits one writer at a time.
type mapping struct {
	opening sync.Once
	mem     []byte // the file at its size when first needed; nil if it cannot be mapped
	pages   pageMap
	used    atomic.Bool // in this idlePeriod
	written atomic.Bool // since the last flush

	mu        sync.Mutex // guards idleTimer, and keeps mem mapped while that runs
	idleTimer *time.Timer
}

// openMapping returns nil for a file that is not to be mapped.
func (f *File) openMapping() *mapping {
	// The kernel shows the holes only to one who may write. A 32-bit machine has no addresses to spare.
	if !f.inMemory || !f.writable.Load() || bits.UintSize < 64 {
		return nil
	}
	m := &f.mapping
	m.opening.Do(func() {
		m.mem, _ = unix.Mmap(int(f.fd.Load()), 0, int(min(f.size.Load(), maxMapping)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		m.pages = newPageMap(m.mem)
	})
	return m
}

// copyMapped reports whether it did the transfer. If not, a system call must, and will name any error.
func (f *File) copyMapped(op operation, buffers [][]byte, offset int64) bool {
	m := f.openMapping()
	if m == nil || f.truncated.Load() {
		return false
	}
	end, lastByte := offset+total(buffers), f.size.Load()-1
	hasHole := !m.pages.exist(offset, end)
	if hasHole { // touching it would fill it, even to read it
		return false
	}
	m.noteUse(op, lastByte)

	// A truncated file must be noticed. Touching its last page shows that without a system call: if the
	// page is still there, so is all before it. That is no proof for a transfer within the last page,
	// whose cut-off part reads as zeros with no fault.
	probe, check := offset, f.checkSize
	if m.pages.known(lastByte) && !m.pages.samePage(end-1, lastByte) {
		probe, check = lastByte, f.checkMark
	}
	copied := copyGuarded(op, buffers, m.mem[offset:], &m.mem[probe])
	return copied && check() == nil
}

// copyGuarded copies, and then touches probe. It reports false if the file has lost one of those pages.
func copyGuarded(op operation, buffers [][]byte, file []byte, probe *byte) bool {
	faulted := catchFault(func() {
		for _, b := range buffers {
			if op == reading {
				copy(b, file)
			} else {
				copy(file, b)
			}
			file = file[len(b):]
		}
		runtime.KeepAlive(*probe)
	})
	return !faulted
}

// noteUse stores to a flag only to change it, so that the CPUs can share its cache line.
func (m *mapping) noteUse(op operation, lastByte int64) {
	if op != reading && !m.written.Load() {
		m.written.Store(true)
	}
	if !m.used.Load() {
		m.used.Store(true)
		m.pages.lookUp(lastByte) // for copyMapped's probe
		m.startIdleTimer()
	}
}

// stampMappedWrites sets the modification time, which a write through a mapping leaves alone.
func (f *File) stampMappedWrites() {
	written := f.mapping.written.Swap(false)
	if written {
		_ = unix.Futimes(f.heldFD, nil) // the data is safe either way
	}
}

// forgetPages is for a range that is becoming a hole.
func (f *File) forgetPages(start, end int64) {
	if m := f.openMapping(); m != nil {
		m.pages.forget(start, end)
	}
}

func (m *mapping) startIdleTimer() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idleTimer == nil {
		m.idleTimer = time.AfterFunc(idlePeriod, m.dropPagesIfIdle)
	}
}

func (m *mapping) dropPagesIfIdle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idleTimer == nil { // closed meanwhile
		return
	}
	used := m.used.Swap(false)
	if used {
		m.idleTimer.Reset(idlePeriod)
		return
	}
	_ = unix.Madvise(m.mem, unix.MADV_DONTNEED)
	m.pages.forget(0, int64(len(m.mem)))
	m.idleTimer = nil
}

func (m *mapping) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idleTimer != nil {
		m.idleTimer.Stop()
	}
	if m.mem != nil {
		_ = unix.Munmap(m.mem)
	}
	m.mem, m.pages, m.idleTimer = nil, pageMap{}, nil
}
