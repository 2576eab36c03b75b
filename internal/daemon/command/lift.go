package command

import (
	"fmt"
	"maps"
	"slices"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/driver"
	"github.com/srptd/srptd/internal/daemon/monitor"
	"github.com/srptd/srptd/internal/daemon/served"
	"github.com/srptd/srptd/internal/state/hold"
)

// Lift ends holds at the operator's word. A disk that was held is opened again at once.
func (d Runner) Lift(request control.Lift) (control.Lifted, error) {
	now := d.Served()
	registry := d.Env.State.Attachments
	chosen, err := d.holdMatcher(now, request)
	if err != nil {
		return control.Lifted{}, err
	}
	var absent []hold.Nexus
	if peer, _ := config.PeerText(request.Host); request.Forget {
		absent = slices.DeleteFunc(registry.Absent(), func(n hold.Nexus) bool { return n.Peer != peer || !now.CoversNexus(n) })
	}
	holds := slices.DeleteFunc(d.Env.State.Holds(), func(h hold.Hold) bool { return !chosen(h) })
	if !request.DryRun {
		holds = d.Env.State.Lift(chosen, request.ExactCopy)
		registry.Forget(absent)
	}
	result := control.Lifted{
		Changed: len(holds)+len(absent) > 0, Holds: monitor.Holds(now.Config, holds), Forgotten: len(absent),
		Reloaded: control.Reloaded{Changes: []string{}, Warnings: []string{}},
	}
	if err := d.liftSharedHold(now.Disks[request.Disk], request, &result); err != nil || request.DryRun {
		return result, err
	}
	for _, h := range holds {
		d.Env.Logger.Warn("the operator lifted a hold", "kind", h.Kind, "disk", h.Disk, "peer", h.Nexus.Peer, "detail", h.Detail)
	}
	if len(absent) > 0 {
		d.Env.Logger.Warn("the operator had a host's disks forgotten", "peer", absent[0].Peer, "paths", len(absent))
	}
	return result, d.openLifted(holds, &result.Reloaded)
}

// liftSharedHold ends a hold that a disk's servers keep together.
func (d Runner) liftSharedHold(held driver.Disk, request control.Lift, result *control.Lifted) error {
	lifter, canLift := held.(driver.Lifter)
	if !canLift || request.Host != "" {
		return nil
	}
	h := held.Status().Hold
	if h.Kind == "" || request.Kind != "" && request.Kind != h.Kind {
		return nil
	}
	if !request.DryRun {
		if err := lifter.Lift(h.Kind); err != nil {
			return fmt.Errorf("disk %q: %w", request.Disk, err)
		}
		d.Env.Logger.Warn("the operator lifted a hold", "kind", h.Kind, "disk", request.Disk, "detail", h.Detail)
	}
	result.Changed, result.Holds = true, append(result.Holds, control.Hold{Kind: h.Kind, Disk: request.Disk, Detail: h.Detail})
	return nil
}

// openLifted applies the running configuration again if one of its disks was waiting for a hold that is now lifted.
func (d Runner) openLifted(lifted []hold.Hold, result *control.Reloaded) error {
	waiting := false
	for _, h := range lifted {
		held := d.Served().Disks[h.Disk]
		_, isMoved := held.(driver.Mover)
		switch {
		case !h.Kind.OnDisk():
		case held != nil && held.Status().State == disk.Failed:
			waiting = true
		case held != nil && held.Status().State == disk.Faulted && !isMoved:
			_ = d.Env.Wait(held.Release()) // it reports the loss once more
			waiting = true
		default:
			result.Warnings = append(result.Warnings, fmt.Sprintf("disk %q: now repeat the command that was refused", h.Disk))
		}
	}
	if !waiting {
		return nil
	}
	reloaded, err := d.Retry()
	if err != nil {
		return fmt.Errorf("the holds are lifted, but no disk is opened until a reload: %w", err)
	}
	result.Changes, result.Warnings = append(result.Changes, reloaded.Changes...), append(result.Warnings, reloaded.Warnings...)
	return nil
}

func (d Runner) holdMatcher(now *served.State, request control.Lift) (func(hold.Hold) bool, error) {
	if request.Disk == "" && request.Host == "" {
		return nil, errcode.Invalid.Errorf("name a disk or a host")
	}
	// A refused reload may leave a hold on a disk that is not running.
	names := slices.Sorted(maps.Keys(now.Disks))
	for _, h := range d.Env.State.Holds() {
		if now.CoversHold(h) {
			names = append(names, h.Disk)
		}
	}
	if request.Disk != "" && !slices.Contains(names, request.Disk) {
		return nil, errcode.NotFound.Errorf("there is no disk %q%s", request.Disk, config.Suggestion(request.Disk, names))
	}
	paths, err := d.pathsOf(now.Config, request.Host)
	if err != nil {
		return nil, err
	}
	return func(h hold.Hold) bool {
		return now.CoversHold(h) && (request.Disk == "" || h.Disk == request.Disk) && (request.Host == "" || paths[h.Nexus]) &&
			(request.Kind == "" || string(h.Kind) == request.Kind)
	}, nil
}

// pathsOf finds the nexuses with which a host is logged in.
func (d Runner) pathsOf(c *config.Config, host string) (map[hold.Nexus]bool, error) {
	if host == "" {
		return nil, nil
	}
	isHost, err := hostMatcher(c, host, "")
	if err != nil {
		return nil, err
	}
	portIDs, paths := map[string]string{}, map[hold.Nexus]bool{}
	for _, t := range c.Targets {
		portIDs[t.Name] = t.PortID().String()
	}
	for _, s := range d.Server.Status().Sessions {
		paths[hold.Nexus{Peer: s.Peer, Initiator: s.PortID, Target: portIDs[s.Target]}] = isHost(s)
	}
	return paths, nil
}
