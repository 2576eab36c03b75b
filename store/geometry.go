package store

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxPhysicalBlock caps a file's preferred I/O size, which on NFS or ZFS is more than hosts accept as a block.
const maxPhysicalBlock = 4096

// backing is what a File lies on, and how it is reached.
type backing struct {
	device   bool  // a block device, not a regular file
	inMemory bool  // on tmpfs, or anonymous
	direct   bool  // reads and writes bypass the page cache
	sector   int64 // what fallocate must be aligned to
	geometry Geometry
}

// Geometry implements [Describer].
func (f *File) Geometry() Geometry {
	g := f.geometry
	g.NoDiscard = f.noDiscard.Load()
	return g
}

// describe learns what f lies on.
func (f *File) describe() error {
	var stat unix.Stat_t
	if err := unix.Fstat(f.heldFD, &stat); err != nil {
		return f.wrap("stat", err)
	}
	f.device = stat.Mode&unix.S_IFMT == unix.S_IFBLK
	if f.device {
		f.describeDevice(queueOf(uint64(stat.Rdev))) //nolint:unconvert // 32 bits on some machines
		return nil
	}

	var system unix.Statfs_t
	if err := unix.Fstatfs(f.heldFD, &system); err != nil {
		return f.wrap("statfs", err)
	}
	under := queueOf(uint64(stat.Dev)) //nolint:unconvert // 32 bits on some machines
	f.inMemory = system.Type == unix.TMPFS_MAGIC
	f.sector = 1
	f.geometry = Geometry{
		DiscardUnit: int(stat.Blksize),
		SolidState:  f.inMemory || under.text("rotational") == "0",
	}
	if !f.inMemory {
		f.geometry.PhysicalBlock = min(int(stat.Blksize), maxPhysicalBlock)
	}
	if f.direct {
		var x unix.Statx_t
		_ = unix.Statx(f.heldFD, "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &x) // Linux before 6.1 leaves it zero
		f.geometry.Alignment = cmp.Or(int(x.Dio_offset_align), under.number("logical_block_size"), 512)
	}
	return nil
}

func (f *File) describeDevice(q queue) {
	sector, _ := unix.IoctlGetUint32(f.heldFD, unix.BLKSSZGET) // every block device answers
	f.sector = int64(max(sector, 512))
	f.noDiscard.Store(q.number("discard_max_bytes") == 0)
	f.geometry = Geometry{
		PhysicalBlock:     q.number("physical_block_size"),
		DiscardUnit:       q.number("discard_granularity"),
		DiscardLeavesData: q.number("write_zeroes_max_bytes") == 0,
		SolidState:        q.text("rotational") == "0",
	}
	if f.direct {
		f.geometry.Alignment = int(f.sector)
	}
}

// queue is the sysfs folder of a block device's limits. What it lacks reads as empty.
type queue string

func queueOf(device uint64) queue {
	folder := fmt.Sprintf("/sys/dev/block/%d:%d/", unix.Major(device), unix.Minor(device))
	if _, err := os.Stat(folder + "partition"); err == nil {
		folder += "../"
	}
	return queue(folder + "queue/")
}

func (q queue) text(name string) string {
	text, _ := os.ReadFile(string(q) + name)
	return strings.TrimSpace(string(text))
}

func (q queue) number(name string) int {
	n, _ := strconv.Atoi(q.text(name))
	return n
}
