//go:build lab

package guest

import (
	"fmt"
	"strings"
	"testing"
)

// testUnmapAfterWriteSame serves a loop device on tmpfs. The kernel withdraws its write-zeroes at the first use.
func testUnmapAfterWriteSame(t *testing.T) {
	const size = 2 << 20
	image := newImage(t, size)
	writeFile(t, image, strings.Repeat("x", size))
	writeFile(t, "/run/pattern", strings.Repeat("p", 512))
	startDaemon(t, oneDiskConfig(newLoopDevice(t, image)))
	output := shell(t, fmt.Sprintf(`set -e
		sg_readcap --16 %[1]s
		sg_write_same --16 --in=/dev/zero --lba=0 --num=8 %[1]s
		sg_write_same --16 --in=/dev/zero --lba=9 --num=3 --unmap %[1]s
		sg_write_same --16 --in=/run/pattern --lba=16 --num=8 --unmap %[1]s
		sg_unmap --force --lba=2048 --num=2048 %[1]s
		sg_sync %[1]s`, logInAs(t, 1).sg(0)))
	wantText(t, output, "lbpme=1, lbprz=0")
	blocks := func(count int, b string) string { return strings.Repeat(b, count*512) }
	want := blocks(8, "\x00") + blocks(1, "x") + blocks(3, "\x00") + blocks(4, "x") + blocks(8, "p") + blocks(2024, "x")
	if !strings.HasPrefix(readStart(t, image), want) {
		t.Error("a WRITE SAME did not leave exactly its pattern")
	}
	if got := allocatedBytes(t, image); got > size/2 {
		t.Errorf("%d bytes are allocated after half was unmapped", got)
	}
}

// testThinDevice fills the pool under a dm-thin volume, which must fail only the write that does not fit.
func testThinDevice(t *testing.T) {
	device, usedChunks := newThinDevice(t)
	d := startDaemon(t, oneDiskConfig(device))
	s := logInAs(t, 1)
	sg, data := s.sg(0), strings.Repeat("x", 1<<20)
	writeFile(t, "/run/pattern", data)
	run(t, "dd", "if=/run/pattern", "of="+s.disk(0), "bs=256k", "oflag=direct")
	wantText(t, shell(t, "sg_raw -s 512 -i /run/pattern "+sg+" 2a 0 0 0 10 0 0 0 1 0 || true"), "Space allocation failed write protect")
	run(t, "sg_sync", sg)
	if status := d.snapshot().Disks[0]; !status.Ready || status.Problem != "" || !strings.HasPrefix(readStart(t, s.disk(0)), data) {
		t.Errorf("the disk did not go on: %+v", status)
	}
	run(t, "sg_unmap", "--force", "--lba=0", "--num=1024", sg)
	waitFor(t, "the pool to get half of its chunks back", func() bool { return usedChunks() == 8 })
}
