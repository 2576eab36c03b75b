package daemon

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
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

// found is what a disk's storage holds now.
type found struct {
	id   fileID
	size int64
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
		p.size, p.problem = bounded(d.stopping, d.storeTimeout/10, old.store.backing.Size, nil)
	}
	if p.problem == nil && p.grows() {
		_, p.problem = bounded(d.stopping, d.storeTimeout, func() (struct{}, error) { return struct{}{}, checkGrowth(c) }, nil)
	}
}

// realPath follows the symbolic links in as much of path as exists.
func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(realPath(dir), filepath.Base(path))
	}
	return path
}

func lookAtPath(all *config.Config, c config.Disk) (found, error) {
	if c.Type != config.File {
		return found{}, nil
	}
	real := config.Config{File: realPath(all.File), StateDir: realPath(all.StateDir)}
	if err := real.CheckDiskPath(realPath(c.Path)); err != nil {
		return found{}, err
	}
	info, err := os.Stat(c.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && c.Size == 0:
		return found{}, fmt.Errorf("%s does not exist; give a size to create it", c.Path)
	case errors.Is(err, fs.ErrNotExist):
		_, err = os.Stat(filepath.Dir(c.Path))
		return found{}, err
	case err != nil:
		return found{}, err
	case info.Mode().Type() == fs.ModeDevice:
		size, err := deviceSize(c.Path)
		return found{idOf(info), size}, err
	case !info.Mode().IsRegular():
		return found{}, fmt.Errorf("%s is neither a regular file nor a block device", c.Path)
	}
	return found{idOf(info), info.Size()}, nil
}

func deviceSize(path string) (int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	return f.Seek(0, io.SeekEnd)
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

// report adds what the files alone do not show, and returns the problem if it stops the change.
func (p *diskPlan) report(tx *transaction) error {
	c := p.config
	if p.pathProblem != nil && p.serving() {
		tx.warnf("%v", p.fail(p.pathProblem))
	}
	if p.pathReplaced {
		tx.changes.addf("disk %q: reopened, since %s is now another file", c.Name, c.Path)
	}
	if tx.mode == dryRun || !p.mayBeNotReady(tx) { // or else only once it has opened
		p.reportZeros(tx)
	}
	switch {
	case p.problem != nil && p.mayBeNotReady(tx):
		if tx.mode == dryRun {
			tx.warnf("disk %q would stay NOT READY: %v", c.Name, p.problem)
		}
	case p.problem != nil && p.serving() && c.Size <= p.kept.scsi.Stats().Size:
		tx.warnf("%v", p.fail(p.problem)) // the file asks nothing new of it
	case p.problem != nil:
		return p.fail(p.problem)
	case p.serving():
		before, after := p.kept.scsi.Stats().Size, max(p.size, c.Size)
		if after-before >= int64(c.BlockSize) {
			tx.changes.addf("disk %q: grown from %s to %s", c.Name, config.FormatSize(before), config.FormatSize(after))
		}
		if c.Size != 0 && c.Size < before && c.Size != p.kept.config.Size {
			tx.warnf("disk %q stays at %s, since a disk never shrinks", c.Name, config.FormatSize(before))
		}
	case p.kept != nil && tx.mode == dryRun:
		tx.changes.addf("disk %q: tried again", c.Name)
	}
	return nil
}

// reportZeros says that size makes or lengthens a file as it is opened, since that may hide the loss of its data.
func (p *diskPlan) reportZeros(tx *transaction) {
	c, say := p.config, tx.changes.addf
	if tx.mode == starting {
		say = tx.warnf
	}
	switch {
	case p.serving() || p.problem != nil || c.Type != config.File || c.Size <= p.size:
	case p.id == fileID{}:
		say("disk %q: created %s", c.Name, c.Path)
	default:
		say("disk %q: grown from %s to %s", c.Name, config.FormatSize(p.size), config.FormatSize(c.Size))
	}
}

// warnOfLosses names the changes that are allowed, but can cost data.
func (d *Daemon) warnOfLosses(tx *transaction, plans []*diskPlan) {
	now, users, kept := d.state(), d.usersByDisk(), map[*disk]bool{}
	for _, p := range plans {
		if p.kept == nil {
			continue
		}
		kept[p.kept] = true
		if peers := users[p.kept.config.Name]; len(peers) > 0 && p.config.WriteCache && !p.kept.config.WriteCache {
			tx.warnf("disk %q gets a write cache while in use by %s: a host sends no flushes until it rescans the disk, so rescan it there now",
				p.config.Name, strings.Join(peers, ", "))
		}
	}
	for _, c := range now.config.Disks {
		if old := now.disks[c.Name]; c.Type == config.Memory && old.store != nil && !kept[old] {
			tx.warnf("disk %q is in memory, so this change erases its data", c.Name)
		}
	}
}

// usersByDisk names the hosts that are logged in and have each disk as a LUN.
func (d *Daemon) usersByDisk() map[string][]string {
	initiators, users := initiatorsOf(d.state().config), map[string][]string{}
	for _, s := range d.srp.Status().Sessions {
		for _, lun := range initiators[ruleName{s.Target, s.Rule}].LUNs {
			users[lun.Disk] = append(users[lun.Disk], s.Peer)
		}
	}
	for disk, peers := range users {
		slices.Sort(peers)
		users[disk] = slices.Compact(peers)
	}
	return users
}

type ruleName struct{ target, initiator string }

func initiatorsOf(c *config.Config) map[ruleName]config.Initiator {
	initiators := map[ruleName]config.Initiator{}
	for _, t := range c.Targets {
		for _, i := range t.Initiators {
			initiators[ruleName{t.Name, i.Name}] = i
		}
	}
	return initiators
}

func (d *Daemon) checkNotInUse(plans []*diskPlan) error {
	users := d.usersByDisk()
	var errs []error
	for _, p := range plans {
		for _, old := range p.replaced {
			what := "store"
			switch {
			case !sameIdentity(old.config, p.config):
				what = "identity"
			case old.store == nil && !old.attaching:
				continue // mending the path of a disk that is NOT READY takes nothing from a host
			case p.pathReplaced && !p.mapped && !p.sharesStoreWith(old):
				continue // this is the reload that removes its LUNs, and no edit can put the old file back
			case p.pathReplaced:
				what = fmt.Sprintf("store (%s is now another file)", p.config.Path)
			}
			if peers := users[old.config.Name]; len(peers) > 0 {
				errs = append(errs, fmt.Errorf("disk %q is in use by %s, so its %s cannot change: first log them out, or remove its LUNs and reload",
					old.config.Name, strings.Join(peers, ", "), what))
			}
		}
	}
	return errors.Join(errs...)
}

var errOnlyChecking = errors.New("only checking")

// checkTargets asks the server whether it would take c's targets, with stand-ins for the disks that are new.
func (d *Daemon) checkTargets(c *config.Config, plans []*diskPlan) (err error) {
	disks := map[string]*disk{}
	for _, p := range plans {
		if disks[p.config.Name] = p.kept; p.kept == nil {
			if disks[p.config.Name], err = d.newDisk(p.config, c.StateDir); err != nil {
				return p.fail(err)
			}
		}
	}
	if err := d.srp.SetTargetsIf(srpTargets(c, disks), func() error { return errOnlyChecking }); !errors.Is(err, errOnlyChecking) {
		return err
	}
	return nil
}
