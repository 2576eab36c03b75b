package store

import (
	"math/bits"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxWindow keeps the map of pages to 32 MiB. The rest of a larger file is left to system calls.
	maxWindow = 1 << 40
	// The pages leave our resident set, though not the file, after one whole period without a transfer.
	windowPeriod = 15 * time.Second
)

// window maps a file that lives in memory. A copy through it is spared a system call,
// the kernel's look-up of each page, and the lock that admits one writer at a time.
type window struct {
	opening sync.Once
	mem     []byte // the file at its size when first needed; nil if it cannot be mapped
	pages   pageMap
	recent  atomic.Bool
	written atomic.Bool // since the last flush

	mu    sync.Mutex // orders resting and closing
	timer *time.Timer
}

// openWindow returns nil for a file that has none.
func (f *File) openWindow() *window {
	// The kernel shows the holes only to one who may write. A 32-bit machine has no addresses to spare.
	if !f.inMemory || !f.writable.Load() || bits.UintSize < 64 {
		return nil
	}
	w := &f.window
	w.opening.Do(func() {
		w.mem, _ = unix.Mmap(int(f.fd.Load()), 0, int(min(f.size.Load(), maxWindow)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		w.pages = newPageMap(w.mem)
	})
	return w
}

// copyMapped reports whether it did the transfer. If not, a system call must, and will name any error.
func (f *File) copyMapped(buffers [][]byte, offset int64, write bool) bool {
	w, end := f.openWindow(), offset+total(buffers)
	// Touching a hole would fill it, even to read it.
	if w == nil || f.truncated.Load() || !w.pages.exist(offset, end) {
		return false
	}
	last := f.size.Load() - 1
	if !w.recent.Load() && !w.recent.Swap(true) {
		w.pages.lookUp(last) // for a witness
		w.restLater()
	}
	if write && !w.written.Load() {
		w.written.Store(true)
	}
	// What a truncation cuts from a page reads as zeros, with no fault. But it first takes the later pages
	// away, so touching the last one does for a system call.
	witness, conclusive := offset, false
	if w.pages.known(last) && !w.pages.samePage(end-1, last) {
		witness, conclusive = last, true
	}
	done := copyGuarded(buffers, w.mem[offset:], write, &w.mem[witness])
	if done && conclusive {
		return true
	}
	return f.checkIntact() == nil && done
}

// stampMappedWrites sets the modification time, which a write through a mapping leaves alone.
func (f *File) stampMappedWrites() {
	if f.window.written.Swap(false) {
		_ = unix.Futimes(f.heldFD, nil) // the data is safe either way
	}
}

// forgetPages is for a range that is becoming a hole.
func (f *File) forgetPages(start, end int64) {
	if w := f.openWindow(); w != nil {
		w.pages.forget(start, end)
	}
}

// copyGuarded copies, and then touches witness. It survives the SIGBUS that comes if the file has lost one of those pages.
func copyGuarded(buffers [][]byte, file []byte, write bool, witness *byte) (done bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { done = recover() == nil }()
	for _, b := range buffers {
		if write {
			copy(file, b)
		} else {
			copy(b, file)
		}
		file = file[len(b):]
	}
	runtime.KeepAlive(*witness)
	return
}

func (w *window) restLater() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil {
		w.timer = time.AfterFunc(windowPeriod, w.rest)
	}
}

func (w *window) rest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.timer == nil: // closed
	case w.recent.Swap(false):
		w.timer.Reset(windowPeriod)
	default:
		_ = unix.Madvise(w.mem, unix.MADV_DONTNEED)
		w.pages.forget(0, int64(len(w.mem)))
		w.timer = nil
	}
}

func (w *window) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.mem != nil {
		_ = unix.Munmap(w.mem)
	}
	w.mem, w.pages, w.timer = nil, pageMap{}, nil
}
