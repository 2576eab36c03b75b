package store

import (
	"math"
	"math/bits"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// groupPages is how many pages share one word of a pageMap, with a bit each.
const groupPages = 64

// pageMap remembers which pages of a mapping exist, so that the kernel is asked only once.
// It can miss a hole that another program punches. A transfer then fills that hole, which costs space and no data.
type pageMap struct {
	mem    []byte
	shift  int // from bytes to pages
	groups []atomic.Uint64
}

func newPageMap(mem []byte) pageMap {
	shift := bits.TrailingZeros(uint(os.Getpagesize()))
	return pageMap{mem, shift, make([]atomic.Uint64, len(mem)>>shift/groupPages+1)}
}

// known reports whether the byte at offset is already known to exist.
func (m *pageMap) known(offset int64) bool {
	page := offset >> m.shift
	return offset < int64(len(m.mem)) && m.groups[page/groupPages].Load()>>(page%groupPages)&1 != 0
}

// lookUp makes the byte at offset known, if it exists.
func (m *pageMap) lookUp(offset int64) { m.exist(offset, offset+1) }

func (m *pageMap) samePage(a, b int64) bool { return a>>m.shift == b>>m.shift }

// exist reports whether the range from start to end is not empty, lies in the mapping and has no hole.
// It asks the kernel about pages that it does not know.
func (m *pageMap) exist(start, end int64) bool {
	if start >= end || end > int64(len(m.mem)) {
		return false
	}
	first, last := start>>m.shift, (end-1)>>m.shift
	for group := first / groupPages; group <= last/groupPages; group++ {
		wanted := pagesOf(group, first, last)
		unknown := wanted &^ m.groups[group].Load()
		if unknown == 0 {
			continue
		}
		found := m.learn(group, unknown)
		if !found {
			return false
		}
	}
	return true
}

// learn reports whether the wanted pages of a group exist. If so, it notes their neighbours too.
func (m *pageMap) learn(group int64, wanted uint64) bool {
	// Asking about one page is much cheaper, and in a sparse file usually settles it.
	if residentPages(m.span(group*groupPages+int64(bits.TrailingZeros64(wanted)), 1)) == 0 {
		return false
	}
	whole := m.span(group*groupPages, groupPages)
	found := residentPages(whole)
	if found == math.MaxUint64 {
		_ = unix.Madvise(whole, unix.MADV_POPULATE_READ) // only saves page faults; Linux before 5.14 refuses
	}
	m.groups[group].Store(found)
	return found&wanted == wanted
}

func (m *pageMap) span(first, pages int64) []byte {
	return m.mem[first<<m.shift : min((first+pages)<<m.shift, int64(len(m.mem)))]
}

// residentPages returns a bit for each page of span that is in memory.
func residentPages(span []byte) (found uint64) {
	var states [groupPages]byte
	if _, _, errno := unix.Syscall(unix.SYS_MINCORE, address(span), uintptr(len(span)), uintptr(unsafe.Pointer(&states))); errno != 0 {
		return 0
	}
	for i, state := range states {
		found |= uint64(state&1) << i
	}
	return found
}

// forget is for a range that may have become a hole.
func (m *pageMap) forget(start, end int64) {
	first, last := start>>m.shift, (min(end, int64(len(m.mem)))-1)>>m.shift
	for group := first / groupPages; first <= last && group <= last/groupPages; group++ {
		if m.groups[group].Load() != 0 { // the map of a sparse file stays untouched, and so takes no memory
			m.groups[group].And(^pagesOf(group, first, last))
		}
	}
}

// pagesOf returns the bits of a group for the pages from first to last.
func pagesOf(group, first, last int64) uint64 {
	low, high := max(first-group*groupPages, 0), min(last-group*groupPages, groupPages-1)
	return math.MaxUint64 >> (groupPages - 1 - high) >> low << low
}
