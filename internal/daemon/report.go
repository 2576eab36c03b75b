package daemon

import (
	"strings"

	"github.com/srptd/srptd/internal/config"
)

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
