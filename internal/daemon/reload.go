package daemon

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/control"
)

type mode int

const (
	starting mode = iota
	reloading
	dryRun
)

// transaction gathers the steps of a change, so that it happens whole or not at all.
type transaction struct {
	mode         mode
	next         state
	changes      changes
	warnings     []string
	undo, commit []func()
}

func (tx *transaction) onFailure(step func()) { tx.undo = append(tx.undo, step) }
func (tx *transaction) onCommit(step func())  { tx.commit = append(tx.commit, step) }

func (tx *transaction) warnf(format string, args ...any) {
	tx.warnings = append(tx.warnings, fmt.Sprintf(format, args...))
}

// Reload applies the daemon's file again, or fails and changes nothing.
func (d *Daemon) Reload(request control.Reload) (control.Reloaded, error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	if d.stopping.Err() != nil {
		return control.Reloaded{}, errors.New("the daemon is stopping")
	}
	if request.DryRun {
		return d.reload(dryRun)
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	d.notify(fmt.Sprintf("RELOADING=1\nMONOTONIC_USEC=%d", now.Nano()/1000))
	defer d.notify("READY=1")

	result, err := d.reload(reloading)
	if err != nil {
		d.reloadsRefused.Add(1)
		d.log.Error("reload refused, and nothing changed", "error", err)
		return result, fmt.Errorf("nothing changed: %w", err)
	}
	d.reloadsApplied.Add(1)
	for _, change := range result.Changes {
		d.log.Info(change)
	}
	d.log.Info("reloaded", "changes", len(result.Changes))
	return result, nil
}

func (d *Daemon) reload(m mode) (none control.Reloaded, err error) {
	running := d.state().config
	if running.File == "" {
		return none, errors.New("this daemon was started without a configuration file")
	}
	c, err := bounded(d.stopping, d.storeTimeout, func() (*config.Config, error) { return config.Load(running.File) }, nil)
	if err != nil {
		return none, err
	}
	if key := needsRestart(running, c); key != "" {
		return none, fmt.Errorf("a change to %s needs a restart", key)
	}
	return d.apply(c, m)
}

func needsRestart(before, after *config.Config) (key string) {
	switch {
	case before.StateDir != after.StateDir:
		return "state_dir"
	case before.ControlSocket != after.ControlSocket:
		return "control_socket"
	case before.LogJSON != after.LogJSON:
		return "the log's format"
	case before.Limits.WithDefaults() != after.Limits.WithDefaults():
		return "limits"
	}
	return ""
}

// apply needs d.changing.
func (d *Daemon) apply(given *config.Config, m mode) (none control.Reloaded, err error) {
	c, err := resolve(given, d.seed)
	if err != nil {
		return none, err
	}
	tx := &transaction{mode: m, next: state{config: c}, changes: describeChanges(d.state().config, c), warnings: c.Warnings.Strings()}
	plans, err := d.planDisks(tx)
	if err != nil {
		return none, err
	}
	if m != dryRun {
		if err := d.prepare(tx, plans); err != nil {
			for _, step := range slices.Backward(tx.undo) {
				step()
			}
			return none, err
		}
		d.commit(tx)
	}
	return control.Reloaded{Changes: tx.changes, Warnings: tx.warnings}, nil
}

// prepare does all that can fail, in ways that can be undone. Hosts see it only if all of it succeeds.
func (d *Daemon) prepare(tx *transaction, plans []*diskPlan) error {
	c := tx.next.config
	if err := d.prepareMetrics(tx, c.Metrics); err != nil {
		return err
	}
	if err := d.prepareListeners(tx, c.Listeners); err != nil {
		return err
	}
	return d.prepareDisks(tx, plans)
}

func (d *Daemon) commit(tx *transaction) {
	c := tx.next.config
	d.log.SetLevel(c.LogLevel)
	for _, warning := range tx.warnings {
		d.log.Warn(warning)
	}
	// What this refuses, config and resolve have refused before.
	if err := d.advertiser.SetTargets(advertisedTargets(c)); err != nil {
		d.log.Error("could not advertise the targets", "error", err)
	}
	d.current.Store(&tx.next)
	for _, step := range tx.commit {
		step()
	}
	d.recheck()
}
