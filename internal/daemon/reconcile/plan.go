package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/driver"
	"github.com/srptd/srptd/internal/daemon/storage"
)

// plan fills in tx.plans and tx.next, and says why the change cannot go ahead. Hosts see none of it.
func (r *Reconciler) plan(tx *transaction) error {
	if err := r.Env.State.PrepareSeed(tx.next.Given, tx.dryRun); err != nil {
		return err
	}
	if err := r.askDrivers(tx); err != nil {
		return err
	}
	c := *tx.next.Given
	c.Disks, tx.next.Disks = slices.Clone(c.Disks), make(map[string]driver.Disk, len(tx.plans))
	for i, p := range tx.plans {
		c.Disks[i], tx.next.Disks[p.Config.Name] = p.Config, p.Disk
	}
	var err error
	if tx.next.Config, err = r.Env.State.Seed.Resolve(&c); err != nil {
		return errcode.Invalid.Wrap(err)
	}
	if !tx.starting {
		tx.report.Changes = describeChanges(&r.now, &tx.next)
	}
	findMapped(tx)
	findReplaced(tx)
	findSharedStores(tx.plans)
	if err := errors.Join(r.checkNotInUse(tx.plans), forEach(tx.plans, driver.Steps.Check)); err != nil {
		return err
	}
	if err := r.checkSwitch(tx); err != nil {
		return err
	}
	r.warnOfNewCaches(tx)
	return errors.Join(r.checkBusy(tx), r.checkLosses(tx), checkStandbys(tx))
}

// askDrivers leaves in tx.plans, even after an error, all the plans that were made.
func (r *Reconciler) askDrivers(tx *transaction) error {
	change := &driver.Change{
		Wanted: tx.next.Given, Starting: tx.starting, DryRun: tx.dryRun,
		ByNAA: make(map[string]*driver.Running, len(r.now.Disks)), ByName: make(map[string]*driver.Running, len(r.now.Disks)), Hosts: sync.OnceValue(r.Env.Hosts),
	}
	for _, c := range r.now.Config.Disks {
		old := driver.Snapshot(r.now.Disks[c.Name])
		change.ByNAA[c.NAA], change.ByName[c.Name], tx.running = old, old, append(tx.running, old)
	}
	plans := make([]*plan, len(change.Wanted.Disks))
	untouched := r.untouched(tx)
	var touched []int
	for i, block := range change.Wanted.Disks {
		if old := change.ByName[block.Name]; untouched(block) {
			plans[i] = &plan{Plan: &driver.Plan{Block: block, Config: old.Config, Before: old, Disk: old.Disk, StoreID: old.ID}}
		} else {
			touched = append(touched, i)
		}
	}
	err := driver.SideBySide(touched, func(_, i int) error {
		block := change.Wanted.Disks[i]
		made, err := r.driverOf(block).Plan(change, block)
		if err != nil {
			return fmt.Errorf("disk %q: %w", block.Name, err)
		}
		plans[i] = &plan{Plan: made}
		return nil
	})
	tx.plans = slices.DeleteFunc(plans, func(p *plan) bool { return p == nil })
	return err
}

func (r *Reconciler) driverOf(block config.Disk) driver.Driver {
	return r.Drivers[slices.IndexFunc(r.Drivers, func(d driver.Driver) bool { return d.Serves(block) })]
}

func findMapped(tx *transaction) {
	mapped := map[string]bool{}
	for _, t := range tx.next.Config.Targets {
		for _, i := range t.Initiators {
			for _, lun := range i.LUNs {
				mapped[lun.Disk] = true
			}
		}
	}
	for _, p := range tx.plans {
		p.mapped = mapped[p.Config.Name]
	}
}

func findReplaced(tx *transaction) {
	undisturbed := map[*driver.Running]bool{}
	for _, p := range tx.plans {
		if p.Action < driver.Reopen {
			undisturbed[p.Before] = true
		}
	}
	byName, byStore := map[string]*driver.Running{}, map[storage.ID]*driver.Running{}
	for _, old := range tx.running {
		byName[old.Config.Name], byStore[old.ID] = old, old
	}
	delete(byStore, storage.ID{})
	for _, p := range tx.plans {
		for _, old := range []*driver.Running{byName[p.Config.Name], p.Before, byStore[p.StoreID]} {
			if p.Action != driver.Keep && old != nil && !undisturbed[old] && !slices.Contains(p.replaced, old) {
				p.replaced = append(p.replaced, old)
			}
		}
	}
}

// findSharedStores leaves a store with the disk that serves it, or else with the first that names it.
func findSharedStores(plans []*plan) {
	owners := map[storage.ID]string{}
	for _, opens := range []bool{false, true} {
		for _, p := range plans {
			if (p.Action >= driver.Retry) != opens || p.StoreID == (storage.ID{}) {
				continue
			}
			if owner, taken := owners[p.StoreID]; taken {
				p.Problem = errcode.InUse.Errorf("%s is the store of disk %q too", p.Config.Path, owner)
			} else {
				owners[p.StoreID] = p.Config.Name
			}
		}
	}
}

func (r *Reconciler) warnOfNewCaches(tx *transaction) {
	hosts := sync.OnceValue(r.Env.Hosts)
	for _, p := range tx.plans {
		if p.Action == driver.Create || !p.Config.WriteCache || p.Before.Config.WriteCache {
			continue
		}
		if peers := hosts()[p.Before.Config.Name]; len(peers) > 0 {
			tx.report.Warnf("disk %q gets a write cache while in use by %s: each host writes through, as before, until it attaches the disk afresh",
				p.Config.Name, strings.Join(peers, ", "))
		}
	}
}
