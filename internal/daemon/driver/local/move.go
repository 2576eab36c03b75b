package local

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/driver"
	"github.com/srptd/srptd/internal/daemon/mirror"
	"github.com/srptd/srptd/internal/daemon/storage"
	"github.com/srptd/srptd/store"
)

const progressInterval = 250 * time.Millisecond

// move is the copying of a disk to another store. A change of the configuration completes it: see switchOver.
type move struct {
	*destination
	disk   *localDisk
	source *storage.Store
	mirror *mirror.Mirror

	mayBeNamed atomic.Bool   // the configuration may have named the destination
	ended      chan struct{} // closed once the disk no longer has this move
	freed      *storage.Call // closes the store that is not the disk's; set before ended is closed
}

// Relocate implements [driver.Relocator].
func (d *localDisk) Relocate(ctx context.Context, all *config.Config, request control.Relocate, progress func(control.Copied), prepared func()) (none control.Relocated, err error) {
	if err := d.awaitEarlierMove(ctx); err != nil {
		return none, err
	}
	_ = d.Inspect().Wait(ctx, d.driver.BriefTimeout) // or else the last look stands
	now := driver.Snapshot(d)
	switch {
	case request.Path == now.Config.Path && now.Status.PathChange != nil:
		return none, errcode.Invalid.Errorf("%w, and a disk cannot move to its own path: move it to another, and then back", now.Status.PathChange)
	case request.Path == now.Config.Path:
		return none, nil
	case now.Status.State != disk.Ready || now.Store == nil:
		return none, now.Status.NotReady()
	}
	to, err := d.driver.lookAtDestination(ctx, all, now.Config, now.Status.Size, request.Path)
	if err != nil {
		return none, err
	}
	if request.DryRun {
		var report driver.Report
		err := to.foresee(ctx, now.Config, now.Status, &report)
		return control.Relocated{Reloaded: control.Reloaded(report), Unfinished: to.unfinished}, err
	}
	m := &move{destination: to, disk: d, source: now.Store, ended: make(chan struct{})}
	if err := m.start(now, request.BytesPerSecond); err != nil {
		return none, err
	}
	m.follow(ctx, progress, prepared)
	r, err := m.outcome(now.Config.Path)
	r.SourceGone = now.Status.PathChange != nil
	return r, err
}

// awaitEarlierMove gives a move whose command has just died the time to end.
func (d *localDisk) awaitEarlierMove(ctx context.Context) error {
	earlier := d.move.Load()
	if earlier == nil {
		return nil
	}
	ended := d.driver.Pool.Go(storage.Unqueued, func() error {
		<-earlier.ended
		return nil
	})
	if ended.Wait(ctx, d.driver.BriefTimeout) == nil || earlier.mirror.Err() != nil && ended.Wait(ctx, d.driver.StoreTimeout) == nil {
		return nil
	}
	return errcode.InUse.Errorf("it is being moved to %s", earlier.block.Path)
}

func (m *move) start(now *driver.Running, bytesPerSecond int64) error {
	source, err := m.backingOf(m.source)
	if err != nil {
		return err
	}
	if !m.disk.starting.TryLock() {
		return errcode.InUse.Errorf("another move of it is beginning")
	}
	defer m.disk.starting.Unlock()
	if other := m.disk.move.Load(); other != nil || m.disk.Store() != m.source {
		return errcode.InUse.Errorf("another command has just moved or changed it")
	}
	destination, err := m.open(now.Config)
	if err == nil {
		m.mirror, err = mirror.Start(m.disk.Unit(), source, destination, mirror.Options{
			BlockSize: int64(now.Config.BlockSize), Size: now.Status.Size, DestinationSize: m.size, BytesPerSecond: bytesPerSecond, Patience: m.StoreTimeout / 2,
		})
	}
	if err != nil {
		m.abandon(m.store)
		return err
	}
	m.disk.move.Store(m)
	m.Logger.Info("moving a disk", "disk", now.Config.Name, "from", now.Config.Path, "to", m.block.Path)
	go m.cleanUp(source, destination)
	return nil
}

// follow returns once the move has been decided, or given up.
func (m *move) follow(ctx context.Context, progress func(control.Copied), prepared func()) {
	tick := time.NewTicker(progressInterval)
	defer tick.Stop()
	for complete := m.mirror.Complete(); ; {
		select {
		case <-tick.C:
			progress(m.copied())
		case <-complete:
			tick.Stop() // the command reads nothing while it waits for the configuration's lock
			if complete = nil; m.mirror.Err() == nil {
				progress(m.copied())
				prepared()
			}
		case <-ctx.Done():
			m.mirror.Cancel(context.Cause(ctx))
			return
		case <-m.mirror.Released():
			return
		}
	}
}

func (m *move) copied() (c control.Copied) {
	c.Done, c.Total = m.mirror.Progress()
	return c
}

// outcome waits until the store that is not the disk's is free, but not for one that hangs.
func (m *move) outcome(from string) (r control.Relocated, err error) {
	free := false
	select {
	case <-m.ended:
		limit := m.StoreTimeout
		if errcode.Of(m.mirror.Err()) == errcode.Unavailable {
			limit = m.BriefTimeout
		}
		free = !errors.Is(m.freed.Wait(m.Stopping, limit), storage.ErrNoAnswer)
	case <-time.After(m.StoreTimeout):
	case <-m.Stopping.Done():
	}
	if r.Moved = m.mirror.Moved(); r.Moved && !free {
		r.Warnings = []string{fmt.Sprintf("%s is still in use, since it or state_dir is not answering", from)}
	}
	if err := m.mirror.Err(); !r.Moved && !errors.Is(err, control.ErrGivenUp) {
		return r, err
	}
	return r, nil
}

// cleanUp closes the store that is not the disk's, whenever that has been decided and lets it.
func (m *move) cleanUp(source, destination store.Store) {
	<-m.mirror.Released()
	name, moved := m.block.Name, m.mirror.Moved()
	other, backing := m.store, destination
	if moved {
		other, backing = m.source, source
		m.Logger.Info("moved a disk", "disk", name, "to", m.block.Path)
	} else {
		m.Logger.Warn("a disk was not moved", "disk", name, "to", m.block.Path, "error", m.mirror.Err())
	}
	m.freed = m.Pool.Go(storage.Unqueued, func() error {
		m.mirror.Unused()
		if !m.mayBeNamed.Load() {
			return m.erase(m.mirror.Reached())
		}
		return other.Detach(other.Place(), func() error { return errors.Join(backing.Flush(), backing.Close()) }).Result(context.Background())
	})
	m.Closing.AddStore(other.ID(), disk.Closer{Disk: name, Call: m.freed})
	<-m.mirror.Removed()
	if moved {
		_ = m.Wait(m.disk.Resize()) // status shows a store that fails
	}
	m.disk.move.Store(nil)
	close(m.ended)
}

// Status adds how far a move has got.
func (d *localDisk) Status() disk.Status {
	s := d.Disk.Status()
	if m := d.move.Load(); m != nil {
		c := m.copied()
		s.Notes = append(s.Notes, fmt.Sprintf("being moved to %s: %s of %s copied", m.block.Path, config.FormatSize(c.Done), config.FormatSize(c.Total)))
	}
	return s
}
