//go:build lab

package guest

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/store"
	"github.com/srptd/srptd/store/storetest"
)

// TestIBStores tries package store on what only root can make. It needs no fabric.
func TestIBStores(t *testing.T) {
	t.Run("DirectDevice", func(t *testing.T) {
		passSuite(t, newLoopDevice(t, newImage(t, storetest.MinSize)), store.FileOptions{Direct: true})
	})
	t.Run("BufferedDeviceWithLargeSectors", func(t *testing.T) {
		passSuite(t, newLoopDevice(t, newImage(t, storetest.MinSize), "--sector-size", "4096"), store.FileOptions{})
	})
	t.Run("ReflinkedXFS", testReflinkedXFS)
	t.Run("LoopBacking", testLoopBacking)
	t.Run("QEMUOnADevice", testQEMUOnADevice)
	t.Run("SCSIDevice", testSCSIDevice)
}

func passSuite(t *testing.T, path string, options store.FileOptions) {
	check(t, storetest.Check(func() (store.Store, error) { return store.Open(path, options) }, storetest.Options{}))
}

func openStore(t *testing.T, path string, options store.FileOptions) *store.File {
	t.Helper()
	f, err := store.Open(path, options)
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

func wantInUse(t *testing.T, path string, options store.FileOptions, cause string) {
	t.Helper()
	f, err := store.Open(path, options)
	if err == nil {
		check(t, f.Close())
	}
	if !errors.Is(err, unix.EBUSY) || !strings.Contains(err.Error(), cause) {
		t.Errorf("opening %s with %+v gave %v, want a refusal that names %s", path, options, err, cause)
	}
}

func testReflinkedXFS(t *testing.T) {
	folder := newXFS(t)
	image, original := folder+"/disk.img", strings.Repeat("x", storetest.MinSize)
	writeFile(t, image, original)
	run(t, "cp", "--reflink=always", image, folder+"/copy.img")
	var x unix.Statx_t
	check(t, unix.Statx(unix.AT_FDCWD, image, 0, unix.STATX_DIOALIGN, &x))
	t.Logf("the kernel asks for direct I/O in multiples of %d bytes", x.Dio_offset_align)

	t.Run("Sector", func(t *testing.T) {
		f, sector := openStore(t, image, store.FileOptions{Direct: true}), strings.Repeat("y", 512)
		if got := f.Geometry().Alignment; got != 512 {
			t.Fatalf("the store needs multiples of %d bytes", got)
		}
		check(t, errors.Join(f.Write([][]byte{[]byte(sector)}, 512), f.Flush()))
		if readStart(t, image) != original[:512]+sector+original[1024:] {
			t.Error("a write to part of a shared block did not change exactly its sector")
		}
	})
	passSuite(t, image, store.FileOptions{Direct: true})
	if readStart(t, folder+"/copy.img") != original {
		t.Error("the copy changed")
	}

	f := openStore(t, image, store.FileOptions{Direct: true})
	check(t, errors.Join(os.Truncate(image, 4096), os.Truncate(image, storetest.MinSize)))
	if err := f.Flush(); !errors.Is(err, store.ErrDataLost) {
		t.Errorf("after a truncation that was undone, a flush gave %v", err)
	}
}

func testLoopBacking(t *testing.T) {
	written, read := newImage(t, 1<<20), newImage(t, 1<<20)
	writer, reader := newLoopDevice(t, written), newLoopDevice(t, read, "--read-only")
	wantInUse(t, written, store.FileOptions{}, writer)
	wantInUse(t, written, store.FileOptions{ReadOnly: true}, writer)
	check(t, os.Symlink(written, written+".symlink"))
	wantInUse(t, written+".symlink", store.FileOptions{}, writer)
	check(t, os.Link(written, written+".link"))
	wantInUse(t, written+".link", store.FileOptions{}, writer)

	wantInUse(t, read, store.FileOptions{}, reader)
	if err := openStore(t, read, store.FileOptions{ReadOnly: true}).MakeWritable(); !errors.Is(err, unix.EBUSY) {
		t.Errorf("making it writable gave %v", err)
	}
	openStore(t, newImage(t, 1<<20), store.FileOptions{}) // another file of the same name
}

func testQEMUOnADevice(t *testing.T) {
	device := newLoopDevice(t, newImage(t, 1<<20))
	qemu := startProcess(t, "stdbuf", "-oL", "qemu-io", "-f", "raw", "-c", "length", "-c", "sleep 60000", device)
	qemu.waitForOutput("1 MiB")
	wantInUse(t, device, store.FileOptions{}, "fcntl lock")
	qemu.kill()

	openStore(t, device, store.FileOptions{})
	if _, err := tryRun("qemu-io", "-f", "raw", "-c", "write 0 512", device); err == nil || !strings.Contains(err.Error(), "lock") {
		t.Errorf("QEMU's write to a device that we hold gave %v", err)
	}
}

// testSCSIDevice opens a disk with physical blocks of 16 KiB, from which the kernel then withdraws discard.
func testSCSIDevice(t *testing.T) {
	run(t, "modprobe", "scsi_debug", "physblk_exp=5", "lbpu=1", "delay=0")
	t.Cleanup(func() { shell(t, "wait_for rmmod scsi_debug") })
	device := strings.TrimSpace(shell(t, "wait_for disk_of Linux"))
	block := "/sys/block/" + filepath.Base(device)
	waitFor(t, "the device to be described", func() bool {
		return exists(block+"/queue/physical_block_size") && readFile(t, block+"/queue/physical_block_size") == "16384"
	})
	f, data := openStore(t, device, store.FileOptions{Direct: true}), bytes.Repeat([]byte{1}, 64<<10)
	if g := f.Geometry(); g.PhysicalBlock != 4096 || g.NoDiscard || !g.DiscardLeavesData {
		t.Errorf("its geometry is %+v", g)
	}

	check(t, f.Write([][]byte{data}, 0))
	writeFile(t, glob(t, block+"/device/scsi_disk/*/provisioning_mode")[0], "disabled")
	got := make([]byte, len(data))
	check(t, errors.Join(f.Discard(0, int64(len(data))), f.Read([][]byte{got}, 0)))
	if !bytes.Equal(got, data) {
		t.Error("the discard was not withdrawn")
	}
}
