//go:build lab

package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/store"
)

// newMapped makes a device-mapper device of 32 MiB until the test ends, and returns its path.
func newMapped(t *testing.T, name, target string) string {
	t.Helper()
	dmsetup(t, "create", name, "--table", "0 65536 "+target)
	t.Cleanup(func() { dmsetup(t, "remove", "--retry", name) })
	return "/dev/mapper/" + name
}

func dmsetup(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(run(t, "env", append([]string{"DM_DISABLE_UDEV=1", "dmsetup"}, args...)...))
}

// suspend holds all of a device's I/O until resume is called or the test ends.
func suspend(t *testing.T, name string) (resume func()) {
	dmsetup(t, "suspend", "--nolockfs", name)
	resume = func() { dmsetup(t, "resume", name) }
	t.Cleanup(resume)
	return resume
}

// mountExt4 mounts a new file system until the test ends. It holds what fill writes, of which nothing is cached.
func mountExt4(t *testing.T, device string, fill func(image *os.File)) (image string) {
	folder := t.TempDir()
	run(t, "mkfs.ext4", "-q", "-b", "4096", "-O", "^has_journal", "-E", "nodiscard,lazy_itable_init=0", device)
	check(t, unix.Mount(device, folder, "ext4", 0, ""))
	t.Cleanup(func() { check(t, unix.Unmount(folder, 0)) })
	file, err := os.Create(folder + "/disk.img")
	check(t, err)
	fill(file)
	check(t, errors.Join(file.Close(), unix.Unmount(folder, 0), unix.Mount(device, folder, "ext4", 0, "")))
	return file.Name()
}

// ext4 reads a file's map of blocks inside the call that submits a read, whatever its flags say.
func TestRoCESubmissionThatSleeps(t *testing.T) {
	run(t, "modprobe", "dm_mod")
	const extents, stride = 1500, 8192 // so that the map has several blocks
	device := newMapped(t, "slow", "linear "+newLoopDevice(t, newImage(t, 32<<20))+" 0")
	image := mountExt4(t, device, func(file *os.File) {
		for i := range int64(extents) {
			_, err := file.WriteAt(bytes.Repeat([]byte{'x'}, 4096), i*stride)
			check(t, err)
		}
	})
	for line, extent := range map[string]int{"direct = false": 500, "direct = true": 900} {
		t.Run(line, func(t *testing.T) {
			config := strings.Replace(oneDiskConfig(image, line), `0 = "disk"`, `0 = "disk", 1 = "healthy"`, 1)
			d := startDaemon(t, config+fmt.Sprintf("disk \"healthy\" { path = %q }\n", newImage(t, 8<<20)))
			s := logIn(t, loginString(t, testGUID)+",ch_count=1")
			slow, healthy := s.disk(0), s.disk(1)

			resume := suspend(t, "slow")
			reader := startProcess(t, "dd", "if="+slow, "iflag=direct,skip_bytes", "bs=512", "count=1", fmt.Sprint("skip=", extent*stride))
			waitFor(t, "a thread of srptd's to sleep in ext4", func() bool { return sleepsIn(t, d, "ext4_find_extent") })
			fio(t, healthy, "--size=256k")
			resume()
			check(t, reader.wait())
			wantText(t, reader.output(), strings.Repeat("x", 512))
		})
	}
}

func sleepsIn(t *testing.T, d *daemon, function string) bool {
	for _, path := range glob(t, fmt.Sprintf("/proc/%d/task/*/stack", d.cmd.Process.Pid)) {
		stack, _ := os.ReadFile(path) // the thread may have ended
		if bytes.Contains(stack, []byte(function)) {
			return true
		}
	}
	return false
}

// onlyWaitsForStorage reports whether each thread has ended, or is in a sleep that no signal can end.
func onlyWaitsForStorage(t *testing.T, d *daemon) bool {
	for _, path := range glob(t, fmt.Sprintf("/proc/%d/task/*/stat", d.cmd.Process.Pid)) {
		stat, _ := os.ReadFile(path) // the thread may have ended
		if !bytes.Contains(stat, []byte(") Z ")) && !bytes.Contains(stat, []byte(") D ")) {
			return false
		}
	}
	return true
}

// A write that the kernel has taken cannot be taken back. No successor may have the store until it has landed.
func TestRoCERestartWaitsForADeadDaemonsWrite(t *testing.T) {
	run(t, "modprobe", "dm_delay")
	loop := newLoopDevice(t, newImage(t, 32<<20))
	gate := newMapped(t, "gate", "linear "+loop+" 0")
	device := newMapped(t, "gated", "delay "+loop+" 0 0 "+gate+" 0 0") // only writes pass the gate
	inFlight := "/sys/class/block/" + dmsetup(t, "info", "-c", "--noheadings", "-o", "blkdevname", "gated") + "/inflight"

	test := func(t *testing.T, path string) {
		config := strings.Replace(oneDiskConfig(path, "direct = true"), listenBlock(), "listen \"tcp\" { address = \"127.0.0.1:5557\" }\n", 1)
		d := startDaemon(t, config)
		resume := suspend(t, "gate")
		startProcess(t, "srptd", "bench", "--write", "--depth=1", "--pattern=sequential", ipLoginString(testGUID, "127.0.0.1:5557"))
		waitFor(t, "the write to reach the gate", func() bool { return strings.Fields(readFile(t, inFlight))[1] != "0" })
		d.signal(unix.SIGKILL)
		waitFor(t, "the dying daemon to wait for its write", func() bool { return onlyWaitsForStorage(t, d) })
		if _, err := store.Open(path, store.FileOptions{}); !errors.Is(err, unix.EBUSY) {
			t.Fatalf("opening the store gave %v, want EBUSY", err)
		}
		resume()
		d.kill()
		d.start()
		waitFor(t, "the successor to serve the disk", func() bool { return d.snapshot().Disks[0].Ready })
		if readStart(t, path)[:512] == string(make([]byte, 512)) {
			t.Error("the disk became ready before the write had landed")
		}
	}
	t.Run("device", func(t *testing.T) { test(t, device) })
	t.Run("file", func(t *testing.T) {
		test(t, mountExt4(t, device, func(file *os.File) {
			_, err := file.Write(make([]byte, 4<<20))
			check(t, err)
		}))
	})
}

// RHEL turns io_uring off, and other programs can use up the system's AIO.
func TestRoCEEachWayOfLocalIO(t *testing.T) {
	const uringDisabled, aioLimit = "/proc/sys/kernel/io_uring_disabled", "/proc/sys/fs/aio-max-nr"
	if exists(uringDisabled) { // since Linux 6.6
		defer writeFile(t, uringDisabled, readFile(t, uringDisabled))
		writeFile(t, uringDisabled, "2")
	}
	loop, usualLimit := newLoopDevice(t, newImage(t, 16<<20)), readFile(t, aioLimit)
	defer writeFile(t, aioLimit, usualLimit)
	for _, c := range []struct{ limit, line, want string }{
		{usualLimit, "direct = true", "aio"}, {"0", "direct = true", "threads"}, {"0", "direct = false", "cached"},
	} {
		t.Run(c.want, func(t *testing.T) {
			writeFile(t, aioLimit, c.limit)
			d := startDaemon(t, oneDiskConfig(loop, c.line))
			writeFile(t, aioLimit, usualLimit) // for fio
			fio(t, logIn(t, loginString(t, testGUID)+",ch_count=1").disk(0), "--bsrange=512-64k", "--size=2m", "--end_fsync=1")
			hasContext := strings.Contains(readFile(t, fmt.Sprintf("/proc/%d/maps", d.cmd.Process.Pid)), "[aio]")
			if got := d.snapshot().Disks[0].IO; got != c.want || hasContext != (got == "aio") {
				t.Errorf("status says %q, and having an AIO context is %v", got, hasContext)
			}
		})
	}
}
