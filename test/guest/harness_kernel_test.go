//go:build lab

package guest

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// readFile returns a file's text without the white space around it.
func readFile(t testing.TB, path string) string {
	t.Helper()
	b, err := os.ReadFile(path)
	check(t, err)
	return strings.TrimSpace(string(b))
}

// readStart returns the first 2 MiB.
func readStart(t *testing.T, path string) string {
	t.Helper()
	f, err := os.Open(path)
	check(t, err)
	b := make([]byte, 2<<20)
	_, err = f.ReadAt(b, 0)
	check(t, errors.Join(err, f.Close()))
	return string(b)
}

func writeFile(t testing.TB, path, text string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func glob(t testing.TB, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	check(t, err)
	return paths
}

// newImage makes a sparse file in memory.
func newImage(t testing.TB, size int64) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "disk.img")
	writeFile(t, path, "")
	check(t, os.Truncate(path, size))
	return path
}

// newLoopDevice makes a block device of an image until the test ends. The options are losetup's.
func newLoopDevice(t testing.TB, image string, options ...string) string {
	t.Helper()
	run(t, "modprobe", "loop")
	device := strings.TrimSpace(run(t, "losetup", append(options, "--find", "--show", image)...))
	t.Cleanup(func() { run(t, "losetup", "--detach", device) })
	return device
}

// loadDMModule keeps srptd_dm loaded until the test ends. Call it before starting the daemon.
func loadDMModule(t testing.TB) {
	t.Helper()
	image, err := os.ReadFile("bin/lab/kmod/srptd_dm.ko")
	check(t, err)
	check(t, unix.InitModule(image, ""))
	t.Cleanup(func() { check(t, unix.DeleteModule("srptd_dm", unix.O_NONBLOCK)) })
}

// A kernelLog collects the kernel's messages from the moment it is opened.
type kernelLog struct {
	t    testing.TB
	fd   int
	text strings.Builder
}

func watchKernelLog(t testing.TB) *kernelLog {
	t.Helper()
	fd, err := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Close(fd)) })
	_, err = unix.Seek(fd, 0, io.SeekEnd)
	check(t, err)
	return &kernelLog{t: t, fd: fd}
}

func (k *kernelLog) String() string {
	k.t.Helper()
	record := make([]byte, 8192)
	for {
		n, err := unix.Read(k.fd, record)
		if errors.Is(err, unix.EAGAIN) {
			return k.text.String()
		}
		check(k.t, err)
		_, message, _ := strings.Cut(string(record[:n]), ";")
		message, _, _ = strings.Cut(message, "\n") // The lines that follow are metadata.
		k.text.WriteString(message + "\n")
	}
}

func (k *kernelLog) waitFor(text string) {
	k.t.Helper()
	waitFor(k.t, "the kernel to log "+text, func() bool { return strings.Contains(k.String(), text) })
}
