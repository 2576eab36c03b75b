//go:build lab

package guest

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// newXFS mounts a new file system until the test ends, and returns its folder.
func newXFS(t testing.TB) string {
	t.Helper()
	device, folder := newLoopDevice(t, newImage(t, 300<<20)), t.TempDir()
	shell(t, "set -e; modprobe xfs; mkfs.xfs -q -K "+device)
	check(t, unix.Mount(device, folder, "xfs", 0, ""))
	t.Cleanup(func() { check(t, unix.Unmount(folder, 0)) })
	return folder
}

// freeze does what fsfreeze does, until thaw is called or the test ends.
func freeze(t testing.TB, folder string) (thaw func()) {
	t.Helper()
	const fiFreeze, fiThaw = 0xc0045877, 0xc0045878
	root, err := os.Open(folder)
	check(t, err)
	check(t, unix.IoctlSetInt(int(root.Fd()), fiFreeze, 0))
	thaw = sync.OnceFunc(func() {
		check(t, unix.IoctlSetInt(int(root.Fd()), fiThaw, 0))
		check(t, root.Close())
	})
	t.Cleanup(thaw)
	return thaw
}

// newThinDevice makes a dm-thin volume of 16 MiB in a pool of 16 chunks of 64 KiB, which fails writes once it is full.
// usedChunks asks the pool.
func newThinDevice(t testing.TB) (device string, usedChunks func() int) {
	t.Helper()
	metadata, data := newLoopDevice(t, newImage(t, 4<<20)), newLoopDevice(t, newImage(t, 1<<20))
	shell(t, fmt.Sprintf(`set -e; modprobe dm_thin_pool; export DM_DISABLE_UDEV=1
		dmsetup create pool --table '0 2048 thin-pool %s %s 128 0 1 error_if_no_space'
		dmsetup message pool 0 'create_thin 0'
		dmsetup create thin --table '0 32768 thin /dev/mapper/pool 0'`, metadata, data))
	t.Cleanup(func() { shell(t, "DM_DISABLE_UDEV=1 dmsetup remove --retry thin pool") })
	return "/dev/mapper/thin", func() (used int) {
		t.Helper()
		_, err := fmt.Sscanf(strings.Fields(run(t, "dmsetup", "status", "pool"))[5], "%d/16", &used)
		check(t, err)
		return used
	}
}
