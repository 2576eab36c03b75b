package daemon

import (
	"errors"
	"fmt"
	"strings"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/storage"
)

// report adds what comparing the two files does not show: what became of each disk or, in a dry run, would.
func (d *Daemon) report(tx *transaction) {
	for _, p := range tx.plans {
		if p.pathReplaced() {
			tx.changes.addf("disk %q: reopened, since %v", p.config.Name, p.pathChange)
		}
		if p.opens() {
			p.warnOfContents(tx)
		}
		switch {
		case p.action == keep:
			p.reportKept(tx)
		case p.disk.Seat() != nil:
			d.reportImage(tx, p)
		case p.config.Failover:
			tx.onCommit(func() {
				d.log.Info("a disk is in standby", "disk", p.config.Name, "alua_state", "standby", "naa", p.config.NAA)
			})
		case tx.mode == dryRun:
			p.reportForecast(tx)
		default:
			d.reportOpening(tx, p)
		}
	}
}

func (p *diskPlan) reportKept(tx *transaction) {
	c := p.config
	if p.pathChange != nil {
		tx.warnf("%v", p.fail(disk.PathWarning(p.pathChange)))
	}
	if p.problem != nil {
		tx.warnf("%v", p.fail(p.problem))
		return
	}
	if err := p.growthProblem(); err != nil {
		tx.warnf("%v", p.fail(err))
	} else if after := max(p.found.Size, c.Size); after-p.sizeBefore >= int64(c.BlockSize) {
		tx.changes.addf("disk %q: grown from %s to %s", c.Name, config.FormatSize(p.sizeBefore), config.FormatSize(after))
	}
	if c.Size != 0 && c.Size < p.sizeBefore && c.Size != p.before.config.Size {
		tx.warnf("disk %q stays at %s, since a disk never shrinks", c.Name, config.FormatSize(p.sizeBefore))
	}
}

func (p *diskPlan) reportForecast(tx *transaction) {
	if p.problem != nil {
		tx.warnf("disk %q would stay NOT READY: %v", p.config.Name, p.problem)
		return
	}
	p.reportZeros(tx)
	if p.action == retry || p.action == await {
		tx.changes.addf("disk %q: tried again", p.config.Name)
	}
}

func (d *Daemon) reportOpening(tx *transaction, p *diskPlan) {
	status := p.disk.Status()
	if status.State == disk.Ready && p.action == retry {
		tx.changes.addf("disk %q: opened", p.config.Name)
	}
	if status.State != disk.Failed {
		if err := p.growthProblem(); err != nil {
			tx.warnf("%v", p.fail(err))
		} else if p.problem == nil {
			p.reportZeros(tx)
		}
	}
	if status.State != disk.Ready {
		tx.warnf("disk %q is NOT READY: %v", p.config.Name, status.Problem)
	} else if p.opens() {
		tx.onCommit(func() { d.logServing(p.disk) })
	}
}

func (d *Daemon) logServing(served *disk.Disk) {
	c := served.Config()
	kind, id := "naa", c.ReportedNAA()
	if id == "" {
		kind, id = "eui", c.EUI
	}
	d.log.Info("serving a disk", "disk", c.Name, "size", config.FormatSize(served.Status().Size), kind, id)
}

// growthProblem is why growth that was begun has not happened.
func (p *diskPlan) growthProblem() error {
	err := p.growth.Poll()
	if errors.Is(err, storage.ErrNoAnswer) {
		return fmt.Errorf("%w; the disk grows to %s when it does", err, config.FormatSize(p.config.Size))
	}
	return err
}

// reportZeros says that size makes or lengthens a file as it is opened, since that may hide the loss of its data.
func (p *diskPlan) reportZeros(tx *transaction) {
	c, say := p.config, tx.changes.addf
	if tx.mode == starting {
		say = tx.warnf
	}
	switch {
	case c.Type != config.File || c.Size <= p.found.Size:
	case p.found.ID == storage.ID{}:
		say("disk %q: created %s", c.Name, c.Path)
	default:
		say("disk %q: grown from %s to %s", c.Name, config.FormatSize(p.found.Size), config.FormatSize(c.Size))
	}
}

// leftOver says what remains of a change that has failed.
func (tx *transaction) leftOver() string {
	var grown []string
	for _, p := range tx.plans {
		if p.growth == nil {
			continue
		}
		switch err := p.growth.Poll(); {
		case err == nil:
			grown = append(grown, fmt.Sprintf("the store of disk %q has grown", p.config.Name))
		case errors.Is(err, storage.ErrNoAnswer):
			grown = append(grown, fmt.Sprintf("the store of disk %q will grow when it answers", p.config.Name))
		}
	}
	if len(grown) == 0 {
		return nothingChanged
	}
	return "the file was not applied, but " + strings.Join(grown, " and ")
}

// warnOfLosses names the changes that are allowed, but can cost data.
func (d *Daemon) warnOfLosses(tx *transaction) {
	users, kept := d.usersByDisk(), map[*runningDisk]bool{}
	for _, p := range tx.plans {
		if p.action == create {
			continue
		}
		kept[p.before] = p.action != reopen
		if peers := users[p.before.config.Name]; len(peers) > 0 && p.config.WriteCache && !p.before.config.WriteCache {
			tx.warnf("disk %q gets a write cache while in use by %s: each host writes through, as before, until it attaches the disk afresh",
				p.config.Name, strings.Join(peers, ", "))
		}
	}
	for _, old := range tx.running {
		if old.config.Type == config.Memory && old.store != nil && !kept[old] {
			tx.warnf("disk %q is in memory, so this change erases its data", old.config.Name)
		}
	}
}
