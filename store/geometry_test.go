package store

import (
	"testing"

	"golang.org/x/sys/unix"
)

// The lab's kernel is older than the one that began to ask for whole blocks.
func TestAReflinkedXFSImageTakesSectors(t *testing.T) {
	reflinked := &unix.Statx_t{Dio_offset_align: 4096, Dio_read_offset_align: 512}
	if got := directAlignment(reflinked, true); got != 512 {
		t.Errorf("on XFS: %d", got)
	}
	if got := directAlignment(reflinked, false); got != 4096 {
		t.Errorf("elsewhere: %d", got)
	}
	if got := directAlignment(&unix.Statx_t{Dio_offset_align: 4096}, true); got != 4096 {
		t.Errorf("on XFS with large sectors, on an older kernel: %d", got)
	}
}
