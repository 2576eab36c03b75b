package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// attachedLoops is shared because it is the dearest part of opening a file, and a server may open thousands at once.
var attachedLoops = sharedListing{list: func() []string {
	folders, _ := filepath.Glob("/sys/block/loop*/loop") // it fails only for a bad pattern
	return folders
}}

// sharedListing answers all the callers that are waiting with one listing, which began after they asked.
type sharedListing struct {
	list  func() []string
	begun atomic.Uint64 // counts listings

	mu     sync.Mutex // held while listing; guards latest
	latest []string
}

func (s *sharedListing) get() []string {
	begunBefore := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.begun.Load() == begunBefore {
		s.begun.Add(1)
		s.latest = s.list()
	}
	return s.latest
}

// refuseLoopBacking fails if a loop device lies on file, unless both only read. A loop device takes no lock.
func refuseLoopBacking(file *os.File, writable bool) error {
	ours, err := file.Stat()
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(file.Name())
	if err != nil {
		return err
	}
	hasOtherNames := ours.Sys().(*syscall.Stat_t).Nlink > 1

	for _, folder := range attachedLoops.get() {
		device := sysfs(filepath.Dir(folder) + "/")
		text, _ := os.ReadFile(folder + "/backing_file") // it may have been detached since
		path := strings.TrimSuffix(string(text), "\n")
		// Looking at an unrelated file could wait for its storage, which may be hung.
		mayBeOurs := hasOtherNames || filepath.Base(path) == filepath.Base(resolved)
		if !mayBeOurs || !writable && device.text("ro") == "1" {
			continue
		}
		if theirs, err := os.Stat(path); err == nil && os.SameFile(ours, theirs) {
			return fmt.Errorf("%s is in use: it backs /dev/%s; detach that, or serve it instead: %w",
				file.Name(), filepath.Base(string(device)), unix.EBUSY)
		}
	}
	return nil
}
