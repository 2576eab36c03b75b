package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/state/hold"
)

func isServer(m *Machine) bool         { return m.Server != nil }
func hasConfiguration(m *Machine) bool { return isServer(m) && m.Server.Config != nil }
func isRunning(m *Machine) bool        { return isServer(m) && m.Server.Status != nil }
func hasListeners(m *Machine) bool     { return len(m.listeners()) > 0 }

func (m *Machine) listeners() []config.Listener {
	if !hasConfiguration(m) {
		return nil
	}
	return m.Server.Config.Listeners
}

func listensOnAdapters(m *Machine) bool {
	return slices.ContainsFunc(m.listeners(), func(l config.Listener) bool { return l.Kind != config.TCP })
}

func listensOnInfiniBand(m *Machine) bool {
	return slices.ContainsFunc(m.listeners(), func(l config.Listener) bool { return l.Kind == config.IB })
}

func checkConfiguration(m *Machine, found *findings) {
	s := m.Server
	switch {
	case errors.Is(s.ConfigErr, fs.ErrPermission):
		found.denied(s.ConfigErr)
		return
	case s.ConfigErr != nil:
		found.problem("the daemon cannot start or reload: %v", s.ConfigErr).cure("correct the file, until `srptd check` passes")
		return
	case !hasListeners(m):
		found.problem("there is no listener, so no host can log in").cure("add a block such as `listen \"ib\" {}` to %s", s.Config.File)
	case listensOnAdapters(m) && !s.HasVerbs:
		found.problem("this srptd was built without cgo, so it cannot use an adapter").cure("install the package, or build it with `make build`")
	}
	for _, warning := range s.Config.Warnings.Strings() {
		found.warning("%s", warning).cure("correct that line, and run `srptd reload`")
	}
	if isRunning(m) && s.Status.ConfigDiffers {
		found.warning("%s is not what is running, and a restart would use it", s.Status.ConfigFile).cure("see the difference with `srptd reload --dry-run`, and then reload")
	}
}

func checkDaemon(m *Machine, found *findings) {
	switch s := m.Server; {
	case errors.Is(s.StatusErr, control.ErrNotRunning):
		found.problem("the daemon is not running, or another user started it").
			cure("use sudo for the system's, or run `systemctl start srptd`. If that fails, `journalctl -u srptd` says why")
	case errors.Is(s.StatusErr, fs.ErrPermission):
		found.denied(s.StatusErr)
	case s.StatusErr != nil:
		found.problem("the daemon does not answer: %v", s.StatusErr).cure("read its log with `journalctl -u srptd`, and restart it if it hangs")
	case s.Status.Cluster != nil && s.Status.Cluster.Problem != "":
		found.problem("this gateway may not serve the cluster's latest configuration: %s", s.Status.Cluster.Problem).cure("see `srptd cluster status` and `ceph -s`")
	}
}

func checkListeners(m *Machine, found *findings) {
	var unassigned []string
	for _, l := range m.listeners() {
		ip := l.Address.Addr().Unmap().WithZone("")
		if l.Kind != config.IB && !ip.IsUnspecified() && !ip.IsLoopback() && !slices.Contains(m.Server.Addresses, ip) {
			unassigned = append(unassigned, l.String())
			found.problem("no interface has the address of the listener %s", l).cure("assign it, or listen on one that `ip address` shows")
		}
	}
	if !isRunning(m) {
		return
	}
	for _, l := range m.Server.Status.Listeners {
		if !l.Listening && !slices.Contains(unassigned, l.Address) {
			found.problem("the listener %s is waiting: %s", l.Address, l.Problem).
				cure("cure the findings above, and check with `rdma link` that an adapter has its address. It then opens by itself")
		}
	}
	// An inactive port, a missing srptd_dm and ib_srpt have findings of their own.
	explained := !m.Root.Has("sys/class/misc/srptd_dm") || m.Root.Has("sys/module/ib_srpt")
	for _, p := range m.Server.Status.Ports {
		if p.LinkLayer == "InfiniBand" && p.State == "ACTIVE" && !p.Discoverable && !explained {
			found.warning("hosts cannot discover port %s:%d: %s", p.Device, p.Port, p.Problem).cure("remove that cause, and run `srptd reload`")
		}
	}
}

func checkDisks(m *Machine, found *findings) {
	status, held := m.Server.Status, map[string]bool{}
	for _, h := range status.Holds {
		if hold.Kind(h.Kind).OnDisk() && slices.ContainsFunc(status.Disks, func(d control.Disk) bool { return d.Name == h.Disk && d.Ready }) {
			found.warning("disk %q has the hold %s: %s", h.Disk, h.Kind, h.Detail).cure("unless you still want that change, run `srptd reload` with the file as it was")
			continue
		}
		if hold.Kind(h.Kind).OnDisk() {
			held[h.Disk] = true
			found.problem("disk %q has the hold %s: %s", h.Disk, h.Kind, h.Detail).
				cure("undo the cause, or accept it with `srptd lift %s`. holds.md in the manual says what that costs", h.Disk)
			continue
		}
		severity := Problem
		if hold.Kind(h.Kind) == hold.WriteThrough {
			severity = Warning
		}
		found.add(severity, "LUN %d of host %s has the hold %s: %s", *h.LUN, h.Peer, h.Kind, h.Detail).
			cure("unmount it on that host. Then run `srptd attach` there, or delete the device and scan")
	}
	for _, d := range status.Disks {
		switch {
		case d.Problem == "" || d.Removed || held[d.Name]:
		case d.Ready:
			found.problem("disk %q is in trouble: %s", d.Name, d.Problem).
				cure("if its file is gone, save the disk with `srptd disk move` before it is closed. Otherwise look in `dmesg` for storage that hangs")
		default:
			found.problem("disk %q is not ready: %s", d.Name, d.Problem).cure("mend its store, and run `srptd reload`. One that was only missing returns by itself")
		}
	}
}

// refusalCures has the causes that say something about the setup. Anything that opens a port can cause the others.
var refusalCures = map[string]string{
	"access_denied":  "if it should have disks, let it in with `srptd host add`, or have it use a listener and port that the target allows",
	"unknown_target": "have the host log in with a string that `srptd status` prints, and delete its old remote port",
	"iu_length":      "add `,max_it_iu_size=8260` to the host's login string",
	"channel_limit":  "have hosts log in with a lower `ch_count=`, or raise the channels in the limits block and restart",
	"no_resources":   "free what the message names, or have hosts log in with a lower `ch_count=`",
}

// recentRefusals is longer than the pause between the attempts of a host that keeps trying.
const recentRefusals = 15 * time.Minute

func checkLogins(m *Machine, found *findings) {
	status, seen := m.Server.Status, map[[2]string]bool{}
	for _, r := range slices.Backward(status.Refusals) {
		key := [2]string{r.Peer, r.Cause}
		cameIn := slices.ContainsFunc(status.Sessions, func(s control.Session) bool {
			return s.Peer == r.Peer && s.Target == cmp.Or(r.Target, s.Target) && s.Since.After(r.Time)
		})
		if cure := refusalCures[r.Cause]; cure != "" && !seen[key] && !cameIn && status.Time.Sub(r.Time) < recentRefusals {
			seen[key] = true
			found.warning("a login from %s was refused, with %s: %s", r.Peer, r.Cause, r.Detail).cure("%s", cure)
		}
	}
	for _, t := range status.Targets {
		for _, i := range t.Initiators {
			if i.Paths > 0 && len(i.LUNs) == 0 {
				found.warning("a host is logged in to target %q as %q, which has no disk", t.Name, i.Name).
					cure("give it one with `srptd map`. If it should match a later initiator block, put that first")
			}
		}
	}
}
