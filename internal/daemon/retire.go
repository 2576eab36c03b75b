package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// retirement is a disk being flushed and closed, which waits for I/O that is inside its store.
type retirement struct {
	disk *disk
	done chan struct{}
	err  error
}

func (d *Daemon) retire(disk *disk) *retirement {
	r := &retirement{disk: disk, done: make(chan struct{})}
	d.retiring = append(d.retiring, r)
	go func() {
		defer close(r.done)
		if disk.store != nil {
			disk.store.busy.Lock()
			defer disk.store.busy.Unlock()
		}
		if r.err = disk.scsi.Close(context.Background()); r.err != nil {
			d.log.Error("could not flush and close a disk", "disk", disk.config.Name, "error", r.err)
		}
	}()
	return r
}

func (r *retirement) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *retirement) wait(ctx context.Context) error {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	if !r.finished() {
		return errors.New("its storage is not answering")
	}
	return r.err
}

// waitForRetired keeps a removed disk's last writes from landing after those of its successor.
func (d *Daemon) waitForRetired(p *diskPlan) error {
	ctx, cancel := context.WithTimeout(d.stopping, d.storeTimeout)
	defer cancel()
	for _, r := range d.retiring {
		if p.sharesStoreWith(r.disk) && r.wait(ctx) != nil && !r.finished() {
			return fmt.Errorf("%s still has I/O from when it was disk %q", p.config.Path, r.disk.config.Name)
		}
	}
	return nil
}

func (d *Daemon) forgetRetired() {
	d.retiring = slices.DeleteFunc(d.retiring, (*retirement).finished)
}
