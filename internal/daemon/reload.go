package daemon

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/control"
	"github.com/srptd/srptd/internal/daemon/storage"
)

var errStopping = errors.New("the daemon is stopping")

// Reload applies the daemon's file again, or fails and changes nothing.
func (d *Daemon) Reload(request control.Reload) (control.Reloaded, error) {
	return d.reconfigure(request.DryRun, config.Load)
}

// reconfigure applies the configuration that load returns, given the name of the daemon's file.
func (d *Daemon) reconfigure(dry bool, load func(file string) (*config.Config, error)) (control.Reloaded, error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	if d.stopping.Err() != nil {
		return control.Reloaded{}, errStopping
	}
	if dry {
		return d.loadAndApply(dryRun, load)
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	d.notify(fmt.Sprintf("RELOADING=1\nMONOTONIC_USEC=%d", now.Nano()/1000))
	defer d.notify("READY=1")

	result, err := d.loadAndApply(reloading, load)
	if err != nil {
		leftOver := nothingChanged
		if failure, begun := errors.AsType[prepareError](err); begun {
			leftOver = failure.leftOver
		}
		d.reloadsRefused.Add(1)
		d.log.Error("reload refused, and "+leftOver, "error", err)
		return result, fmt.Errorf("%s: %w", leftOver, err)
	}
	d.reloadsApplied.Add(1)
	for _, change := range result.Changes {
		d.log.Info(change)
	}
	d.log.Info("reloaded", "changes", len(result.Changes))
	return result, nil
}

func (d *Daemon) loadAndApply(m mode, load func(file string) (*config.Config, error)) (none control.Reloaded, err error) {
	running := d.state().config
	if running.File == "" {
		return none, errors.New("this daemon was started without a configuration file")
	}
	c, err := storage.Ask(d.stopping, d.pool, storage.Unqueued, d.storeTimeout, func() (*config.Config, error) { return load(running.File) })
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
