package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/srptd/srptd/internal/config"
)

// diskPlan says how one configured disk comes to be served.
type diskPlan struct {
	config config.Disk
	found
	problem  error   // why it cannot be served as configured
	kept     *disk   // the running disk that goes on, if any
	replaced []*disk // the running disks whose name, store or NAA ID it takes over

	pathReplaced bool  // its path no longer leads to the file that is served
	pathProblem  error // its path leads nowhere, though the file is still served
	mapped       bool  // some initiator block has it as a LUN

	opened *openedStore // for a kept disk that was NOT READY
}

func (p *diskPlan) fail(err error) error { return fmt.Errorf("disk %q: %w", p.config.Name, err) }

func (p *diskPlan) serving() bool { return p.kept != nil && p.kept.store != nil }

func (p *diskPlan) grows() bool { return p.size > 0 && p.config.Size > p.size }

// mayBeNotReady says whether the change can go ahead though this disk will not open.
func (p *diskPlan) mayBeNotReady(tx *transaction) bool {
	return tx.mode == starting && tx.next.config.File != "" || p.kept != nil && p.kept.store == nil
}

func (p *diskPlan) sharesStoreWith(old *disk) bool {
	return old.store != nil && p.id != (fileID{}) && old.store.id == p.id
}

func sameIdentity(a, b config.Disk) bool {
	return a.Serial == b.Serial && a.NAA == b.NAA && a.Vendor == b.Vendor && a.Product == b.Product
}

func (p *diskPlan) continues(old *disk) bool {
	a, b := old.config, p.config
	return sameIdentity(a, b) && a.Type == b.Type && a.BlockSize == b.BlockSize && a.Direct == b.Direct &&
		(a.Path == b.Path && !p.pathReplaced || p.sharesStoreWith(old))
}

// planDisks looks at the storage, and changes nothing.
func (d *Daemon) planDisks(tx *transaction) ([]*diskPlan, error) {
	running := map[string]*disk{} // by NAA ID
	for _, old := range d.state().disks {
		running[old.config.NAA] = old
	}
	mapped := map[string]bool{}
	for _, i := range initiatorsOf(tx.next.config) {
		for _, lun := range i.LUNs {
			mapped[lun.Disk] = true
		}
	}
	var plans []*diskPlan
	var looking sync.WaitGroup
	for _, c := range tx.next.config.Disks {
		p, old := &diskPlan{config: c, mapped: mapped[c.Name]}, running[c.NAA]
		plans = append(plans, p)
		looking.Go(func() { d.look(tx.next.config, p, old) })
	}
	looking.Wait()

	for _, p := range plans {
		if p.kept != nil {
			delete(running, p.config.NAA)
		}
	}
	leaving := slices.Collect(maps.Values(running))
	for _, p := range plans {
		for _, old := range leaving {
			if !p.serving() && (old.config.Name == p.config.Name || old.config.NAA == p.config.NAA || p.sharesStoreWith(old)) {
				p.replaced = append(p.replaced, old)
			}
		}
	}
	findSharedStores(plans)
	errs := []error{d.checkNotInUse(plans)}
	for _, p := range plans {
		errs = append(errs, p.report(tx))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	d.warnOfLosses(tx, plans)
	return plans, d.checkTargets(tx.next.config, plans)
}

// look sees whether old, which has the same NAA ID, goes on, and what the storage holds.
func (d *Daemon) look(all *config.Config, p *diskPlan, old *disk) {
	c := p.config
	if old != nil && old.store != nil && c.Type == config.File && c.Path == old.config.Path {
		info, err := bounded(d.stopping, d.storeTimeout/10, func() (fs.FileInfo, error) { return os.Stat(c.Path) }, nil)
		if p.pathReplaced = err == nil && idOf(info) != old.store.id; errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			p.pathProblem = fmt.Errorf("%s no longer exists: hosts still use the file that was there, and if it was deleted, its data is lost once the disk is closed", c.Path)
		}
	}
	if old == nil || old.store == nil || !p.continues(old) {
		p.found, p.problem = bounded(d.stopping, d.storeTimeout, func() (found, error) { return lookAtPath(all, c) }, nil)
	}
	if old != nil && p.continues(old) {
		p.kept = old
	}
	if p.serving() {
		p.id = old.store.id
		// Briefly, since a reload may be about something else than a disk that hangs.
		p.size, p.problem = bounded(d.stopping, d.storeTimeout/10, old.store.measure, nil)
	}
	if p.problem == nil && p.grows() {
		_, p.problem = bounded(d.stopping, d.storeTimeout, func() (struct{}, error) { return struct{}{}, checkGrowth(c) }, nil)
	}
}

// findSharedStores leaves a store with the disk that serves it, or else with the first that names it.
func findSharedStores(plans []*diskPlan) {
	owners := map[fileID]string{}
	for _, serving := range []bool{true, false} {
		for _, p := range plans {
			if p.serving() != serving || p.id == (fileID{}) {
				continue
			}
			if owner, taken := owners[p.id]; taken {
				p.problem = fmt.Errorf("%s is the store of disk %q too", p.config.Path, owner)
			} else {
				owners[p.id] = p.config.Name
			}
		}
	}
}
