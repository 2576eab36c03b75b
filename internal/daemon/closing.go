package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/storage"
)

// closing remembers the disks and stores that are on their way out, so that their successors and a shutdown can wait for them.
type closing struct {
	mu      sync.Mutex
	flushes []closer // all that may hold hosts' data
	byStore map[storage.ID]closer
	byNAA   map[string]*storage.Call
}

type closer struct {
	name string // of the disk
	call *storage.Call
}

func (c closer) ended() bool { return c.call.Ended() }

func newClosing() *closing {
	return &closing{byStore: map[storage.ID]closer{}, byNAA: map[string]*storage.Call{}}
}

// close ends a disk for good.
func (c *closing) close(d *disk.Disk) {
	old := runningNow(d)
	call := d.Close()
	c.addFlush(old, call)
	c.mu.Lock()
	defer c.mu.Unlock()
	if old.store != nil || c.byNAA[old.config.NAA].Ended() { // or else it never attached, and its predecessor is the one to wait for
		c.byNAA[old.config.NAA] = call
	}
}

// addFlush notes the call with which a disk gives up its store.
func (c *closing) addFlush(old *runningDisk, call *storage.Call) {
	c.addStore(old.id, old.config.Name, call)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushes = append(c.flushes, closer{old.config.Name, call})
}

// addStore notes the call that frees a store.
func (c *closing) addStore(id storage.ID, name string, call *storage.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id != (storage.ID{}) {
		c.byStore[id] = closer{name, call}
	}
}

func (c *closing) withStore(id storage.ID) closer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byStore[id]
}

func (c *closing) withNAA(naa string) *storage.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byNAA[naa]
}

func (c *closing) forgetEnded() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushes = slices.DeleteFunc(c.flushes, closer.ended)
	maps.DeleteFunc(c.byStore, func(_ storage.ID, c closer) bool { return c.ended() })
	maps.DeleteFunc(c.byNAA, func(_ string, call *storage.Call) bool { return call.Ended() })
}

// waitForFlushes names the disks that failed, or were not done when ctx ended.
func (c *closing) waitForFlushes(ctx context.Context) error {
	c.mu.Lock()
	flushes := slices.Clone(c.flushes)
	c.mu.Unlock()
	var errs []error
	for _, flush := range flushes {
		err := flush.call.Result(ctx)
		if errors.Is(err, storage.ErrNoAnswer) {
			err = errors.New("its storage is not answering")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("disk %q may not be flushed: %w", flush.name, err))
		}
	}
	return errors.Join(errs...)
}
