package daemon

import (
	"cmp"
	"encoding/hex"
	"errors"
	"maps"
	"path/filepath"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/scsi"
)

// disk belongs to one state. The next state's copy shares what it points to.
type disk struct {
	config  config.Disk
	scsi    *scsi.Disk
	store   *openedStore // nil while NOT READY
	problem error        // why it is NOT READY

	attaching bool // it is NOT READY, but has a store that may yet answer
}

// trouble says why hosts cannot use the disk.
func (d *disk) trouble() error { return cmp.Or(d.problem, d.scsi.Stats().Fault) }

func settingsOf(c config.Disk) scsi.Settings {
	return scsi.Settings{ReadOnly: c.ReadOnly, WriteThrough: !c.WriteCache, NoUnmap: !c.Unmap}
}

// newDisk returns a disk that is NOT READY.
func (d *Daemon) newDisk(c config.Disk, stateDir string) (*disk, error) {
	naa, err := hex.DecodeString(c.NAA)
	if err != nil {
		return nil, err
	}
	unit, err := scsi.NewDisk(nil, scsi.DiskOptions{
		Vendor: c.Vendor, Product: c.Product, Serial: c.Serial, NAA: naa, BlockSize: c.BlockSize, Settings: settingsOf(c),
		Reservations: scsi.ReservationFile(filepath.Join(stateDir, config.ReservationsName), naa),
		Logger:       d.log.With("disk", c.Name),
	})
	return &disk{config: c, scsi: unit}, err
}

// attach makes the disk ready, or else abandons the store. An attach cannot be called off, and
// hosts may use the disk as soon as it succeeds, so one that takes too long is left to attachedLate.
func (d *Daemon) attach(disk *disk, s *openedStore) error {
	unit := disk.scsi
	outcome, timeout := bounded(d.stopping, d.storeTimeout, func() (error, error) {
		s.busy.Lock()
		defer s.busy.Unlock()
		return unit.Attach(s.backing), nil
	}, func(outcome error) { d.attachedLate(unit, s, outcome) })
	if timeout != nil {
		disk.attaching = true
		return timeout
	}
	d.settle(disk, s, outcome)
	return outcome
}

func (d *Daemon) settle(disk *disk, s *openedStore, outcome error) {
	if disk.attaching, disk.problem = false, outcome; outcome == nil {
		disk.store = s
	} else {
		d.abandon(s)
	}
}

func (d *Daemon) attachedLate(unit *scsi.Disk, s *openedStore, outcome error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	for _, waiting := range d.state().disks {
		if waiting.scsi != unit {
			continue
		}
		disk := new(*waiting)
		d.settle(disk, s, outcome)
		d.replaceDisk(disk)
		if outcome == nil {
			d.growLate(disk)
			d.logServing(disk)
		} else {
			d.log.Warn("a disk stays NOT READY", "disk", disk.config.Name, "error", outcome)
		}
		return
	}
	// The disk was removed, which closes an attached store, or its reload failed, which abandons it.
	if outcome != nil {
		d.abandon(s)
	}
}

// growLate gives a disk the size that was configured while it was attaching.
func (d *Daemon) growLate(disk *disk) {
	if disk.config.Size <= disk.scsi.Stats().Size {
		return
	}
	err := d.withStore(disk.store, func() error { return errors.Join(disk.store.backing.Grow(disk.config.Size), disk.scsi.Resize()) })
	if err != nil {
		d.log.Warn("a disk is served at the size that it has", "disk", disk.config.Name, "error", err)
	}
}

// replaceDisk needs d.changing.
func (d *Daemon) replaceDisk(with *disk) {
	next := *d.state()
	next.disks = maps.Clone(next.disks)
	next.disks[with.config.Name] = with
	d.current.Store(&next)
}

func (d *Daemon) logServing(disk *disk) {
	d.log.Info("serving a disk", "disk", disk.config.Name, "size", config.FormatSize(disk.scsi.Stats().Size), "naa", disk.config.NAA)
}
