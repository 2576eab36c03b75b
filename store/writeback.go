package store

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// pastAllPages is an offset that the page cache can name, but where no write is ever in progress.
const pastAllPages = min(math.MaxUint<<12, math.MaxInt64-1)

// writeBackWatch notices that the kernel could not store cached writes. It may then drop
// those pages, and a read would succeed with the bytes that they replaced.
type writeBackWatch struct {
	fd int // of an open file that nothing else uses, since each is told only once

	mu  sync.Mutex
	err error
}

// check never waits for the storage. It comes after a read, to vouch for it. A nil watch finds nothing.
func (w *writeBackWatch) check() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		err := unix.SyncFileRange(w.fd, pastAllPages, 1, unix.SYNC_FILE_RANGE_WAIT_BEFORE)
		if err != nil && !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) { // a sandbox's refusals
			w.err = fmt.Errorf("cached writes could not be stored (%s), so %w", err.Error(), ErrDataLost)
		}
	}
	return w.err
}
