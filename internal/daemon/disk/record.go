package disk

import (
	"context"
	"errors"
	"time"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/storage"
	"github.com/srptd/srptd/internal/state"
)

// Record describes the disk to [state.Dir.Configure].
func (d *Disk) Record() state.Configured {
	d.mu.Lock()
	defer d.mu.Unlock()
	return state.Configured{NAA: d.config.NAA, Name: d.config.Name, Path: d.config.Location(), Held: errors.Is(d.failure, state.ErrHeld)}
}

// recordOpening keeps from the disk a store that its record does not allow. Every store passes it, however it came to be opened.
func (d *Disk) recordOpening(c config.Disk, s *storage.Store, b storage.Backing) error {
	if d.options.State == nil {
		return nil
	}
	found, err := state.Describe(c)
	if err != nil {
		return err
	}
	if id := s.ID(); id != (storage.ID{}) {
		if err := storage.CheckPath(c.Path, id); err != nil { // then found is not what was opened
			return err
		}
	}
	err = d.options.State.Opening(c, found, b.Flush)
	d.recorded.Store(err == nil)
	return err
}

func (d *Disk) recordSize() error {
	if d.options.State == nil {
		return nil
	}
	return d.options.State.Grown(d.Config().NAA, d.unit.Stats().Size, func() error { return d.unit.Flush(context.Background()) })
}

// recordClosing takes why the store may not be flushed, or nil.
func (d *Disk) recordClosing(c config.Disk, failure error) {
	if d.recorded.Swap(false) {
		d.options.State.Closed(c.NAA, failure == nil)
	}
}

// FlushIdle flushes, in the background, the writes of the paths that have sent none for a while, and then clears
// their marks in the record. A power cut then leaves their devices as they are.
func (d *Disk) FlushIdle(ctx context.Context, idleFor time.Duration) {
	if !d.recorded.Load() || d.flushing.Swap(true) {
		return
	}
	go func() {
		defer d.flushing.Store(false)
		d.unit.NoteIdleDevices(idleFor)
		if flushed := d.options.State.Attachments.Flushing(d.Config().NAA); flushed != nil && d.unit.Flush(ctx) == nil {
			flushed()
		}
	}()
}
