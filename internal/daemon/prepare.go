package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/srptd/srptd/scsi"
	"github.com/srptd/srptd/store"
)

// prepareDisks is the last step that can fail, and ends by giving hosts the new targets. It takes first what is easiest to undo.
func (d *Daemon) prepareDisks(tx *transaction, plans []*diskPlan) error {
	d.forgetRetired()
	tx.next.disks = map[string]*disk{}
	closed := map[*disk]bool{}
	for _, takesOver := range []bool{false, true} {
		for _, p := range plans {
			holder := slices.IndexFunc(p.replaced, p.sharesStoreWith)
			if takesOver != (holder >= 0) {
				continue
			}
			if takesOver {
				if err := d.checkNotInUse([]*diskPlan{p}); err != nil {
					return err
				}
				// The old disk must let go of the store before the new one can lock it.
				old := p.replaced[holder]
				closed[old] = true
				d.retire(old)
				tx.onFailure(func() { d.revive(old) })
			}
			if err := d.prepareDisk(tx, p); err != nil {
				return p.fail(err)
			}
		}
	}
	return d.srp.SetTargetsIf(srpTargets(tx.next.config, tx.next.disks), func() error { return d.finishDisks(tx, plans, closed) })
}

// finishDisks runs while no host can log in, so what it and the server have checked stays true.
func (d *Daemon) finishDisks(tx *transaction, plans []*diskPlan, closed map[*disk]bool) error {
	// A host may have logged in while the stores were opening.
	if err := d.checkNotInUse(plans); err != nil {
		return err
	}
	for _, p := range plans {
		if err := d.grow(tx, p); err != nil {
			return p.fail(err)
		}
	}

	// Nothing fails from here on, so hosts may see it.
	staying := map[*scsi.Disk]bool{}
	for _, p := range plans {
		disk := tx.next.disks[p.config.Name]
		d.finishDisk(tx, p, disk)
		staying[disk.scsi] = true
	}
	for _, old := range d.state().disks {
		if !staying[old.scsi] && !closed[old] {
			tx.onCommit(func() { d.retire(old) })
		}
	}
	return nil
}

func (d *Daemon) prepareDisk(tx *transaction, p *diskPlan) (err error) {
	c := p.config
	var next *disk
	if p.kept != nil {
		next = new(*p.kept)
		next.config = c
	} else if next, err = d.newDisk(c, tx.next.config.StateDir); err != nil {
		return err
	}
	tx.next.disks[c.Name] = next
	becomesWritable := p.kept != nil && p.kept.config.ReadOnly && !c.ReadOnly
	switch {
	case p.serving():
		if file, ok := next.store.backing.(interface{ MakeWritable() error }); ok && becomesWritable {
			return d.withStore(next.store, file.MakeWritable)
		}
		return nil
	case next.attaching && becomesWritable:
		return fmt.Errorf("it cannot be made writable yet: %w", next.problem)
	case next.attaching:
		return nil
	}
	if next.problem = p.problem; next.problem == nil {
		next.problem = d.openFor(tx, p, next)
	}
	if p.mayBeNotReady(tx) {
		return d.stopping.Err()
	}
	return next.problem
}

func (d *Daemon) openFor(tx *transaction, p *diskPlan, next *disk) error {
	if err := d.waitForRetired(p); err != nil {
		return err
	}
	s, err := d.open(p.config)
	if err != nil {
		return err
	}
	tx.onFailure(func() { d.abandon(s) })
	if p.kept != nil {
		p.opened = s // hosts can see this disk, so it is attached last
		return nil
	}
	return d.attach(next, s)
}

func (d *Daemon) grow(tx *transaction, p *diskPlan) error {
	s := cmp.Or(p.opened, tx.next.disks[p.config.Name].store)
	if s == nil || p.problem != nil || !p.grows() {
		return nil
	}
	err := d.withStore(s, func() error { return s.backing.Grow(p.config.Size) })
	if err != nil && p.mayBeNotReady(tx) {
		tx.warnf("%v", p.fail(err))
		p.config.Size = 0 // it is served at the size that it has
		return nil
	}
	return err
}

func (d *Daemon) finishDisk(tx *transaction, p *diskPlan, disk *disk) {
	c := p.config
	if p.kept != nil && settingsOf(p.kept.config) != settingsOf(c) {
		disk.scsi.Configure(settingsOf(c))
	}
	if p.opened != nil {
		if disk.problem = d.attach(disk, p.opened); disk.problem == nil {
			tx.changes.addf("disk %q: opened", c.Name)
		}
	}
	if disk.store == nil {
		// A store that has not answered stays, as it was created or grown.
		if disk.attaching && (p.opened != nil || !p.grows()) {
			p.reportZeros(tx)
		}
		tx.warnf("disk %q is NOT READY: %v", c.Name, disk.problem)
		return
	}
	if p.mayBeNotReady(tx) {
		p.reportZeros(tx)
	}
	if p.problem == nil && max(p.size, c.Size) > disk.scsi.Stats().Size {
		if err := d.withStore(disk.store, disk.scsi.Resize); err != nil {
			tx.warnf("%v", p.fail(err))
		}
	}
	if errors.Is(p.problem, store.ErrDataLost) {
		_ = d.withStore(disk.store, disk.scsi.Resize) // so that the disk learns it too; the plan has warned already
	}
	if !p.serving() {
		tx.onCommit(func() { d.logServing(disk) })
	}
}

// revive serves a disk again that a failed reload had closed.
func (d *Daemon) revive(old *disk) {
	c := d.state().config
	disk, err := d.newDisk(old.config, c.StateDir)
	if err == nil {
		disk.problem = d.openFor(new(transaction), &diskPlan{config: old.config, found: found{id: old.store.id}}, disk)
		d.replaceDisk(disk)
		err = errors.Join(disk.problem, d.srp.SetTargets(srpTargets(c, d.state().disks)))
	}
	if err != nil {
		d.log.Error("could not open a disk again", "disk", old.config.Name, "error", err)
	}
}
