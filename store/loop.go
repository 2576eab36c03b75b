package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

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

	attached, _ := filepath.Glob("/sys/block/loop*/loop") // it fails only for a bad pattern
	for _, folder := range attached {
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
