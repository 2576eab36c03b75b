package daemon

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/storage"
)

// steadyLooks is how often a path must look the same before it is opened. A file may still be being copied into place.
const steadyLooks = 3

// busyLooks is for how many looks a busy store is tried again, since a killed daemon's last writes may still hold it.
// A store that is busy for longer is in real use, and is not taken when its holder lets go.
const busyLooks = 120

// missingDisk is a disk that has failed, and waits for its file or device to appear.
type missingDisk struct {
	*disk.Disk
	all    *config.Config
	config config.Disk
	tried  storage.Found // what would not open; zero if nothing was there, or it did not answer

	busy  bool // another held what was tried
	looks int  // since something new was tried
}

// watchMissingDisks ends the watches of the earlier configuration, and starts those of tx. It needs d.changing.
func (d *Daemon) watchMissingDisks(tx *transaction) {
	if d.endWatches != nil {
		d.endWatches()
	}
	var ctx context.Context
	ctx, d.endWatches = context.WithCancel(d.stopping)
	for _, p := range tx.plans {
		if p.config.Type != config.File || p.disk.Status().State != disk.Failed {
			continue
		}
		m := &missingDisk{Disk: p.disk, all: tx.next.config, config: p.config, tried: p.found, busy: errors.Is(p.problem, syscall.EBUSY)}
		if errors.Is(p.problem, storage.ErrNoAnswer) {
			m.tried = storage.Found{}
		}
		go d.watchMissing(ctx, m)
	}
}

func (d *Daemon) watchMissing(ctx context.Context, m *missingDisk) {
	for m.Status().State == disk.Failed {
		found, err := d.awaitAppearance(ctx, m)
		if err != nil {
			return
		}
		before, err := m.Status().Problem, d.serveAppeared(m, found)
		if err != nil && err.Error() != textOf(before) && d.stopping.Err() == nil {
			d.log.Warn("a disk stays NOT READY", "disk", m.config.Name, "error", err)
		}
		if found.ID != m.tried.ID {
			m.looks = 0
		}
		m.tried, m.busy = found, errors.Is(err, syscall.EBUSY)
	}
}

// awaitAppearance fails only when ctx ends. A look that hangs is waited for, so there is never a second.
func (d *Daemon) awaitAppearance(ctx context.Context, m *missingDisk) (storage.Found, error) {
	var last storage.Found
	for same := 0; same < steadyLooks; {
		select {
		case <-ctx.Done():
			return last, ctx.Err()
		case <-time.After(d.lookInterval):
		}
		var found storage.Found
		err := d.pool.Go(d.pool.PlaceOf(m.config.Path), func() (err error) {
			found, err = storage.Look(m.all, m.config)
			return err
		}).Result(ctx)
		m.looks++
		switch {
		case err != nil || !m.isWorthTrying(found):
			same = 0
		case found == last:
			same++
		default:
			last, same = found, 1
		}
	}
	return last, nil
}

func (m *missingDisk) isWorthTrying(found storage.Found) bool {
	if found.ID != m.tried.ID || m.busy && m.looks < busyLooks {
		return found.Size > 0
	}
	needed := max(int64(m.config.BlockSize), m.config.Size)
	return m.tried.Size < needed && found.Size >= needed
}

// serveAppeared creates and grows nothing: only an operator may put zeros where data could be missing.
func (d *Daemon) serveAppeared(m *missingDisk, found storage.Found) error {
	c := m.config
	if found.Size < c.Size {
		problem := fmt.Errorf("%s has appeared with only %s: make it %s, or reload to grow it", c.Path, config.FormatSize(found.Size), config.FormatSize(c.Size))
		d.ifStillMissing(m, func() { m.Fail(problem) })
		return problem
	}
	s := d.pool.OpenExisting(d.openStore, c, found.ID, d.closing.withStore(found.ID).call)
	err := s.Opening().Result(d.stopping)
	var attach *storage.Call
	d.ifStillMissing(m, func() {
		if err != nil {
			m.Fail(err)
		} else {
			attach = m.Serve(s, d.closing.withNAA(c.NAA))
		}
	})
	if attach == nil {
		s.Abandon()
		return err
	}
	if err := attach.Result(d.stopping); err != nil {
		return err
	}
	d.logServing(m.Disk)
	return nil
}

// ifStillMissing runs step unless a reload has meanwhile opened or removed the disk, or changed how it is opened.
func (d *Daemon) ifStillMissing(m *missingDisk, step func()) {
	d.changing.Lock()
	defer d.changing.Unlock()
	before, now := m.config, m.Config()
	unchanged := disk.SameOpening(before, now) && before.Path == now.Path && before.ReadOnly == now.ReadOnly && before.Size == now.Size
	if unchanged && m.Status().State == disk.Failed && d.stopping.Err() == nil {
		step()
	}
}
