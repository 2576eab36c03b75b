package store

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var errTruncated = fmt.Errorf("it was truncated while in use, so %w", ErrDataLost)

var pageSize = int64(os.Getpagesize())

// truncationGuard notices that another program has truncated the file.
//
// Measuring is not enough. A truncation can come between the measurement and a write, the write then
// extends the file again, and the lost part reads as zeros. So the guard also leaves a mark that
// no write can bring back: see [mark].
type truncationGuard struct {
	size      atomic.Int64 // the largest that Size has returned
	truncated atomic.Bool
	mark      atomic.Pointer[mark] // the latest; nil until one is made

	// lastPage is held to change the bytes of the file's last page, to raise size, and to make a mark.
	lastPage sync.Mutex
	marks    []*mark // guarded by lastPage; earlier ones stay mapped, since a check may be reading them

	testHookBeforeKernelWrites func()
}

func lastPageOf(size int64) (offset int64) { return max(size-1, 0) / pageSize * pageSize }

// touchesLastPage reports whether a change to this range must hold the lastPage lock. No write extends a device.
func (f *File) touchesLastPage(offset, length int64) bool {
	return !f.device && offset+length > lastPageOf(f.size.Load())
}

// checkSize finds any truncation so far.
func (f *File) checkSize() error {
	_, err := f.Measure()
	return err
}

// checkNotRegrown finds a truncation that one of our writes has filled with zeros. Usually it needs no system call.
func (f *File) checkNotRegrown() error {
	if f.device || f.lastPageIsMarked() {
		return f.checkMark()
	}
	return f.checkSize()
}

// checkMark fails if the mark is gone, or if a truncation was found earlier.
func (f *File) checkMark() error {
	if m := f.mark.Load(); m != nil && !f.truncated.Load() && !m.intact() {
		f.truncated.Store(true)
	}
	if f.truncated.Load() {
		return f.wrap("check", errTruncated)
	}
	return nil
}

func (f *File) lastPageIsMarked() bool {
	m := f.mark.Load()
	return m != nil && m.offset == lastPageOf(f.size.Load())
}

// acceptGrowth makes size the length that the file must keep.
func (f *File) acceptGrowth(size int64) {
	f.lastPage.Lock()
	defer f.lastPage.Unlock()
	f.size.Store(max(size, f.size.Load()))
	if !f.device && !f.inMemory { // in memory a mark fills a hole, so it waits for a write to that page
		f.markLastPage()
	}
}

// markLastPage needs the lastPage lock. Where the page cannot be mapped or read, only measuring is left.
func (f *File) markLastPage() {
	size := f.size.Load()
	if size == 0 || f.lastPageIsMarked() {
		return
	}
	m, err := newMark(f.heldFD, lastPageOf(size))
	if err != nil {
		return
	}
	_ = f.checkMark() // a last look at the earlier mark; a failure is remembered
	f.marks = append(f.marks, m)
	f.mark.Store(m)
	f.dropCacheFrom(m.offset) // the mark is a copy, and stays
}

// dropCacheFrom forgets the pages that a direct file's own checks have read. While any page of a file
// is cached, the kernel spends a quarter more on each direct write to it.
func (f *File) dropCacheFrom(offset int64) {
	if f.direct {
		_ = unix.Fadvise(f.heldFD, offset, 0, unix.FADV_DONTNEED) // it only saves time
	}
}

func (f *File) removeMarks() {
	f.mark.Store(nil)
	for _, m := range f.marks {
		_ = unix.Munmap(m.page)
	}
	f.marks = nil
}

// writeAtEnd does a write that touches the last page, whose lock it needs.
//
// A truncation within that page leaves the mark. So a write that would start within the page starts at
// its first byte instead, with the bytes that are there. It can then leave no gap of zeros before itself.
func (f *File) writeAtEnd(op operation, buffers [][]byte, offset int64) error {
	f.markLastPage()
	start, length := lastPageOf(f.size.Load()), total(buffers)
	if offset <= start || offset+length > start+pageSize {
		return f.writeChecked(op, buffers, offset)
	}
	space := getBounceBuffer()
	defer bounceBuffers.Put(space)
	kept, whole := space[:offset-start], space[:offset-start+length]
	if err := f.afterRead(f.transfer(reading, [][]byte{kept}, start)); err != nil {
		return err
	}
	rest := cursor{buffers: buffers}
	rest.copyTo(whole[len(kept):])
	return f.writeChecked(op, [][]byte{whole}, start)
}

// beforeKernelWrites is the instant at which a test truncates the file.
func (g *truncationGuard) beforeKernelWrites() {
	if g.testHookBeforeKernelWrites != nil {
		g.testHookBeforeKernelWrites()
	}
}
