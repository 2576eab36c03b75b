//go:build lab

package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func testDMModule(t *testing.T) {
	loadDMModule(t)
	hold := func(line string) (*os.File, error) {
		f, err := os.OpenFile("/dev/srptd_dm", os.O_WRONLY, 0)
		check(t, err)
		t.Cleanup(func() { _ = f.Close() })
		_, err = f.WriteString(line)
		return f, err
	}
	for line, want := range map[string]error{
		"ib0": syscall.EINVAL, "ib0 x": syscall.EINVAL, strings.Repeat("x", 200) + " 1": syscall.EINVAL,
		"ib0 0": syscall.ENODEV, "ib0 2": syscall.ENODEV, "ib9 1": syscall.ENODEV,
	} {
		if _, err := hold(line); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", line, err, want)
		}
	}
	first, err := hold("ib0 1")
	check(t, err)
	second, err := hold("ib0 1\n")
	check(t, err)
	if _, err := second.WriteString("ib1 1"); !errors.Is(err, syscall.EBUSY) {
		t.Errorf("a second port on one file: got %v", err)
	}
	check(t, first.Close())
	if !claimsDM(t, "ib0") {
		t.Error("the bit went while a file still held it")
	}
	check(t, second.Close())
	if claimsDM(t, "ib0") {
		t.Error("the bit outlived its files")
	}

	t.Run("adapters come and go", func(t *testing.T) {
		d := startDaemon(t, `listen "ib" { devices = ["ib2"] }`+"\n"+dmTargets(1))
		shell(t, "ip link add cable2 up type dummy && rdma link add ib2 type rxe netdev cable2")
		waitFor(t, "the new adapter to claim device management", func() bool { return claimsDM(t, "ib2") })
		expectDiscoverToFail(t, "no subnet manager", "-d", "ib2")
		held, err := hold("ib2 1")
		check(t, err)
		shell(t, "rdma link delete ib2")
		check(t, held.Close())
		waitFor(t, "the daemon to close the adapter's files", func() bool {
			return !slices.ContainsFunc(glob(t, fmt.Sprintf("/proc/%d/fd/*", d.cmd.Process.Pid)), func(fd string) bool {
				file, _ := os.Readlink(fd)
				return strings.Contains(file, "umad") || strings.Contains(file, "srptd_dm")
			})
		})
	})
}
