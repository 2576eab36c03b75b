//go:build lab

package guest

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRoCEBlockDevice(t *testing.T) {
	const size = 16 << 20
	image := newImage(t, size)
	loop := newLoopDevice(t, image)
	claim := func() (*os.File, error) { return os.OpenFile(loop, os.O_RDONLY|os.O_EXCL, 0) }

	t.Run("in use", func(t *testing.T) {
		holder, err := claim()
		check(t, err)
		config := oneDiskConfig(loop)
		d := startDaemon(t, config)
		if status := d.snapshot(); status.Disks[0].Ready || status.Disks[0].Problem == "" {
			t.Errorf("a device that is in use was opened: %+v", status.Disks[0])
		}
		check(t, holder.Close())
		_, err = d.reload(config)
		check(t, err)
		if status := d.snapshot(); !status.Disks[0].Ready {
			t.Errorf("a reload did not open the freed device: %+v", status.Disks[0])
		}
	})

	for line, direct := range map[string]bool{"direct = false": false, "# the default": true} {
		t.Run(line, func(t *testing.T) {
			d := startDaemon(t, oneDiskConfig(loop, line))
			if _, err := claim(); !errors.Is(err, unix.EBUSY) {
				t.Errorf("claiming a served device gave %v, want EBUSY", err)
			}
			if got := openedDirect(t, d.cmd.Process.Pid, loop); got != direct {
				t.Errorf("O_DIRECT is %v", got)
			}
			s := logIn(t, loginString(t, testGUID))
			disk := s.disk(0)
			if got := readFile(t, glob(t, s.lunFile(0, "block/*/size"))[0]); got != fmt.Sprint(size/512) {
				t.Errorf("the disk has %s sectors, want %d", got, size/512)
			}
			// Small writes arrive as immediate data, which is not aligned.
			fio(t, disk, "--bsrange=512-32k", "--size=2m", "--end_fsync=1")
			if readStart(t, disk) != readStart(t, image) {
				t.Error("flushed data has not reached the file under the loop device")
			}
		})
	}
}

func openedDirect(t *testing.T, pid int, path string) bool {
	t.Helper()
	for _, fd := range glob(t, fmt.Sprintf("/proc/%d/fd/*", pid)) {
		if target, _ := os.Readlink(fd); target == path {
			var position, flags int
			_, err := fmt.Sscanf(readFile(t, strings.Replace(fd, "/fd/", "/fdinfo/", 1)), "pos: %d\nflags: %o", &position, &flags)
			check(t, err)
			if flags&unix.O_DIRECT != 0 {
				return true
			}
		}
	}
	return false
}
