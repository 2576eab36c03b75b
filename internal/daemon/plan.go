package daemon

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/storage"
)

// action is what a change of configuration does for one disk block.
type action int

const (
	keep   action = iota // the running disk goes on with its store
	await                // the running disk goes on waiting for its store to attach
	retry                // the running disk has no store, and tries the same one again
	reopen               // the running disk gets another store, or the same one opened in another way
	create               // a new disk
)

// runningDisk is a disk as it was when the change began.
type runningDisk struct {
	*disk.Disk
	config config.Disk
	state  disk.State
	store  *storage.Store // nil if it had none
	id     storage.ID     // of that store
}

func runningNow(d *disk.Disk) *runningDisk {
	r := &runningDisk{Disk: d, config: d.Config(), state: d.Status().State, store: d.Store()}
	if r.store != nil {
		r.id = r.store.ID()
	}
	return r
}

// diskPlan says how one disk block comes to be served.
type diskPlan struct {
	config config.Disk
	action action
	disk   *disk.Disk
	mapped bool // some initiator block has it as a LUN

	// mayBeNotReady lets the change go ahead though this disk will not open.
	mayBeNotReady bool

	before   *runningDisk   // the disk that has its NAA ID now, if any
	replaced []*runningDisk // those whose name, store or NAA ID it takes over

	found      storage.Found // what its storage holds
	sizeBefore int64         // as hosts see it
	pathChange error         // how its path has stopped leading to the store that is served
	problem    error         // why it cannot be served as configured

	// These are set as the plan is carried out.
	opened *storage.Store
	growth *storage.Call
}

func (p *diskPlan) fail(err error) error { return fmt.Errorf("disk %q: %w", p.config.Name, err) }

// opens is never true of a disk with failover, which only a promotion opens.
func (p *diskPlan) opens() bool {
	return !p.config.Failover && (p.action == retry || p.action == reopen || p.action == create)
}

func (p *diskPlan) grows() bool { return p.found.Size > 0 && p.config.Size > p.found.Size }

// createsFile counts a file too small to be a disk as missing.
func (p *diskPlan) createsFile() bool {
	c := p.config
	return p.opens() && p.problem == nil && c.Type == config.File && c.Size > 0 && p.found.Sector == 0 && p.found.Size < int64(c.BlockSize)
}

func (p *diskPlan) pathReplaced() bool { return errors.Is(p.pathChange, storage.ErrPathReplaced) }

func (p *diskPlan) sharesStoreWith(old *runningDisk) bool {
	return p.found.ID != (storage.ID{}) && old.id == p.found.ID
}

// planDisks looks at the storage, and changes nothing.
func (d *Daemon) planDisks(tx *transaction) error {
	next, running := tx.next.config, map[string]*runningDisk{} // by NAA ID
	for _, c := range d.state().config.Disks {
		old := runningNow(d.state().disks[c.Name])
		running[c.NAA], tx.running = old, append(tx.running, old)
	}
	mapped := map[string]bool{}
	for _, i := range initiatorsOf(next) {
		for _, lun := range i.LUNs {
			mapped[lun.Disk] = true
		}
	}
	var looking sync.WaitGroup
	for _, c := range next.Disks {
		p := &diskPlan{config: c, mapped: mapped[c.Name], before: running[c.NAA], problem: tx.unidentified[c.Name]}
		tx.plans = append(tx.plans, p)
		looking.Go(func() { d.look(next, p) })
	}
	looking.Wait()

	findReplaced(tx)
	findSharedStores(tx.plans)
	errs := []error{d.checkNotInUse(tx.plans)}
	tx.next.disks = make(map[string]*disk.Disk, len(tx.plans))
	for _, p := range tx.plans {
		if p.createsFile() {
			p.problem = d.history.MayCreate(p.config, tx.mode == dryRun)
		}
		p.mayBeNotReady = tx.mode == starting && next.File != "" || p.action == await || p.action == retry
		if err := errors.Join(p.obstacle(), d.chooseDisk(p)); err != nil {
			errs = append(errs, p.fail(err))
		}
		tx.next.disks[p.config.Name] = p.disk
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return d.checkTargets(tx)
}

// look chooses the action, and sees what the storage holds.
func (d *Daemon) look(all *config.Config, p *diskPlan) {
	if p.config.Type == config.RBD {
		p.lookAtImage()
		return
	}
	if p.config.Failover {
		d.lookAtFailover(p)
		return
	}
	c, old, place := p.config, p.before, d.pool.PlaceOf(p.config.Path)
	if old != nil && old.id != (storage.ID{}) && c.Path == old.config.Path {
		_, err := storage.Ask(d.stopping, d.pool, place, d.briefTimeout, func() (any, error) { return nil, storage.CheckPath(c.Path, old.id) })
		if !errors.Is(err, storage.ErrNoAnswer) {
			p.pathChange = err
		}
	}
	if p.chooseAction() != keep { // a changed path may yet turn out to lead to the same store
		p.found, p.problem = storage.Ask(d.stopping, d.pool, place, d.storeTimeout, func() (storage.Found, error) { return storage.Look(all, c) })
	}
	p.action = p.chooseAction()
	if p.action == keep {
		p.found.ID, p.sizeBefore = old.id, old.Status().Size
		p.found.Size, p.problem = old.store.Measure(d.stopping, d.briefTimeout)
	}
	if p.problem == nil && p.grows() {
		_, p.problem = storage.Ask(d.stopping, d.pool, place, d.storeTimeout, func() (any, error) { return nil, storage.CheckGrowth(c) })
	}
}

func (p *diskPlan) chooseAction() action {
	old := p.before
	if old == nil || !disk.SameUnit(old.config, p.config) {
		return create
	}
	samePlace := old.config.Path == p.config.Path && !p.pathReplaced() || p.sharesStoreWith(old)
	switch {
	case !samePlace || !disk.SameOpening(p.found.WithDefaults(old.config), p.found.WithDefaults(p.config)):
		return reopen
	case old.store == nil:
		return retry
	case old.state == disk.Opening:
		return await
	}
	return keep
}

func (d *Daemon) chooseDisk(p *diskPlan) (err error) {
	if p.action == create {
		p.disk, err = d.newDisk(p.config)
	} else {
		p.disk = p.before.Disk
	}
	return err
}

func (d *Daemon) newDisk(c config.Disk) (*disk.Disk, error) {
	o := disk.Options{Pool: d.pool, Logger: d.log, History: d.history, StallLimit: d.stallLimit}
	if c.Found.ID != "" {
		o.Gateway = d.gateways.of(c)
	}
	return disk.New(c, o)
}

// obstacle is why this disk stops the whole change.
func (p *diskPlan) obstacle() error {
	switch {
	case p.config.Failover:
		return p.problem
	case p.action == await && p.becomesWritable():
		return fmt.Errorf("it cannot be made writable yet: %w", storage.ErrNoAnswer)
	case p.action == reopen && p.before.store != nil && !p.before.store.Idle():
		return fmt.Errorf("its store cannot change yet: %w", storage.ErrNoAnswer)
	case p.mayBeNotReady:
		return nil
	case p.action == keep && p.config.Size <= max(p.sizeBefore, p.before.config.Size):
		return nil // the file asks nothing new of it
	}
	return p.problem
}

func (p *diskPlan) becomesWritable() bool { return p.before.config.ReadOnly && !p.config.ReadOnly }

func findReplaced(tx *transaction) {
	undisturbed := map[*runningDisk]bool{}
	for _, p := range tx.plans {
		if p.action == keep || p.action == await || p.action == retry {
			undisturbed[p.before] = true
		}
	}
	byName, byStore := map[string]*runningDisk{}, map[storage.ID]*runningDisk{}
	for _, old := range tx.running {
		byName[old.config.Name], byStore[old.id] = old, old
	}
	delete(byStore, storage.ID{})
	for _, p := range tx.plans {
		for _, old := range []*runningDisk{byName[p.config.Name], p.before, byStore[p.found.ID]} {
			if p.action != keep && old != nil && !undisturbed[old] && !slices.Contains(p.replaced, old) {
				p.replaced = append(p.replaced, old)
			}
		}
	}
}

// findSharedStores leaves a store with the disk that serves it, or else with the first that names it.
func findSharedStores(plans []*diskPlan) {
	owners := map[storage.ID]string{}
	for _, opens := range []bool{false, true} {
		for _, p := range plans {
			if p.opens() != opens || p.found.ID == (storage.ID{}) {
				continue
			}
			if owner, taken := owners[p.found.ID]; taken {
				p.problem = fmt.Errorf("%s is the store of disk %q too", p.config.Path, owner)
			} else {
				owners[p.found.ID] = p.config.Name
			}
		}
	}
}
