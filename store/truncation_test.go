package store

import (
	"bytes"
	"errors"
	"os"
	"testing"
)

// truncateBeforeNextWrite truncates f after all its checks, as the kernel is about to get the write.
func truncateBeforeNextWrite(t *testing.T, f *File, size int64) {
	f.testHookBeforeKernelWrites = func() {
		f.testHookBeforeKernelWrites = nil
		must(t, f.held.Truncate(size))
	}
}

func filled(length int64, b byte) [][]byte { return [][]byte{bytes.Repeat([]byte{b}, int(length))} }

// withoutMapping sends a memory store's transfers to the kernel, as it does those that touch a hole.
func withoutMapping(f *File) { f.mapping.opening.Do(func() {}) }

func TestOurWriteDoesNotHideATruncation(t *testing.T) {
	for name, c := range map[string]struct{ truncateTo, offset, length int64 }{
		"the last page":           {pageSize, testSize - pageSize, pageSize},
		"the last pages":          {0, testSize - 4*pageSize, 4 * pageSize},
		"the last sector":         {testSize - pageSize, testSize - 512, 512},
		"a page short of the end": {pageSize, testSize - 2*pageSize, pageSize},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *File) {
				withoutMapping(f)
				must(t, f.Write(filled(testSize/2, 1), 0))
				truncateBeforeNextWrite(t, f, c.truncateTo)
				length := max(c.length, int64(f.geometry.Alignment))
				written := f.Write(filled(length, 2), c.offset+c.length-length)
				for call, err := range map[string]error{"write": written, "flush": f.Flush(), "read": f.Read(filled(pageSize, 0), 2*pageSize)} {
					if !errors.Is(err, ErrDataLost) {
						t.Errorf("the %s: %v", call, err)
					}
				}
			})
		})
	}
}

// The kernel has done the write, and the writer has yet to look.
func TestOthersNoticeARegrownFileBeforeItsWriterDoes(t *testing.T) {
	for name, call := range map[string]func(*File) error{
		"read":   func(f *File) error { return f.Read(filled(pageSize, 0), 2*pageSize) },
		"flush":  (*File).Flush,
		"extent": func(f *File) error { _, _, err := f.Extent(2 * pageSize); return err },
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *File) {
				must(t, f.Write(filled(testSize, 1), 0))
				must(t, f.Read(filled(testSize, 0), 0))
				truncateBeforeNextWrite(t, f, pageSize)
				must(t, f.transfer(writing, filled(pageSize, 2), testSize-pageSize))
				if err := call(f); !errors.Is(err, ErrDataLost) {
					t.Error(err)
				}
			})
		})
	}
}

func TestAWriteInTheLastPageLeavesNoGap(t *testing.T) {
	eachKind(t, func(t *testing.T, f *File) {
		withoutMapping(f)
		sector := int64(max(f.geometry.Alignment, 512))
		must(t, f.Write(filled(testSize, 1), 0))
		truncateBeforeNextWrite(t, f, testSize-pageSize+100)
		must(t, f.Write(filled(sector, 2), testSize-sector))
		got := filled(testSize, 0)
		must(t, f.Read(got, 0))
		if !bytes.Equal(got[0], append(filled(testSize-sector, 1)[0], filled(sector, 2)[0]...)) {
			t.Error("bytes were lost, and no call failed")
		}
	})
}

func TestGrowDoesNotHideATruncation(t *testing.T) {
	for _, size := range []int64{0, testSize - pageSize, testSize - 1} {
		eachKind(t, func(t *testing.T, f *File) {
			must(t, f.Write(filled(testSize, 1), 0))
			truncateBeforeNextWrite(t, f, size)
			if err := f.Grow(2 * testSize); !errors.Is(err, ErrDataLost) {
				t.Errorf("truncated to %d: %v", size, err)
			}
		})
	}
}

func TestAFileThatWasCopiedOverIsNoticed(t *testing.T) {
	path := tempPath(t)
	f := open(t, path, FileOptions{Size: testSize})
	must(t, f.Grow(2*testSize))
	must(t, f.Write(filled(pageSize, 1), 2*testSize-pageSize))
	must(t, os.WriteFile(path, make([]byte, 2*testSize), 0o600))
	if err := f.Read(filled(pageSize, 0), 0); !errors.Is(err, ErrDataLost) {
		t.Error(err)
	}
}

func TestCatchFaultPassesOnOtherPanics(t *testing.T) {
	var none []byte
	var nowhere *byte
	for name, bug := range map[string]func(){"index": func() { none[0]++ }, "nil": func() { *nowhere++ }} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("a panic of kind %s was swallowed", name)
				}
			}()
			catchFault(bug)
		}()
	}
}
