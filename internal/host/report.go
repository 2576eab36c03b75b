package host

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/srptd/srptd/internal/discovery/lookup"
	"github.com/srptd/srptd/internal/sys/ibsrp"
)

// Report is a host's disks, and what a pass did to them.
type Report struct {
	Disks    []Disk   `json:"disks"`
	Changed  bool     `json:"changed"`
	Changes  []string `json:"changes"`
	Problems []string `json:"problems"`
}

// The states of a disk.
const (
	Ready    = "ready"
	Down     = "down"     // its device is there, and no path works
	Held     = "held"     // its device should go, and is in use
	Missing  = "missing"  // it has no device
	Refused  = "refused"  // it needs multipathd
	Detached = "detached" // by the user
)

// Disk is one disk, with all its paths.
type Disk struct {
	Name       string `json:"name"`
	ServerName string `json:"name_on_server,omitempty"`
	WWID       string `json:"wwid"`
	Device     string `json:"device,omitempty"`
	Size       int64  `json:"size"`
	State      string `json:"state"`
	Detail     string `json:"detail,omitempty"`
	Paths      []Path `json:"paths"`
}

// Path is one of the kernel's devices for a disk.
type Path struct {
	Device  string `json:"device"`
	From    string `json:"from"`
	Address string `json:"address"`
	LUN     uint16 `json:"lun"`
	State   string `json:"state"`
	Foreign bool   `json:"foreign"` // another program made its session
}

// Attached changes nothing, and waits for no pass.
func (h *Host) Attached(ctx context.Context) (report Report, err error) {
	p := &pass{Host: h, ctx: ctx}
	if p.wanted, err = h.load(); err != nil {
		return report, err
	}
	if err := inOrder(p.askServers, p.lookAgain); err != nil {
		return report, err
	}
	return p.report(), nil
}

func (p *pass) report() Report {
	r := Report{Disks: []Disk{}, Changed: len(p.changes) > 0, Changes: append([]string{}, p.changes...), Problems: []string{}}
	for _, err := range append(p.unheard(), p.problems...) {
		if err == nil {
			continue
		}
		r.Problems = append(r.Problems, err.Error())
	}
	for _, d := range p.disks {
		if d.present() || d.offered() || p.wanted.disk(d.wwid) != nil {
			r.Disks = append(r.Disks, p.describe(d))
		}
	}
	slices.SortStableFunc(r.Disks, func(a, b Disk) int { return cmp.Compare(a.Name, b.Name) })
	return r
}

// unheard leaves out the addresses that were neither given nor ever used, since a server names all of its own, in reach or not.
func (p *pass) unheard() (problems []error) {
	for _, s := range p.wanted.Servers {
		if heard := p.answers.byServer[s.Given]; !heard.admits() {
			problems = append(problems, heard.whyNot())
			continue
		}
		for _, f := range p.answers.byServer[s.Given].Failures {
			if !f.Referred {
				problems = append(problems, f)
			}
		}
		// Only the command tells of these, since a fabric may have many servers that are not for this host.
		refusals := slices.DeleteFunc(slices.Clone(p.answers.byServer[s.Given].Refusals), func(r lookup.Refusal) bool { return r.Referred })
		if len(refusals) > 0 && slices.ContainsFunc(p.given, s.is) {
			problems = append(problems, answer{lookup.Result{Refusals: refusals}}.whyNot())
		}
	}
	return problems
}

func (p *pass) describe(d *disk) Disk {
	out := Disk{Name: p.nameOf(d), ServerName: d.offer.Name, WWID: d.wwid, Size: d.offer.Size, Paths: []Path{}}
	if device := p.device(d); device != "" {
		out.Device, out.Size = p.stableName(d, device), p.Devices.Info(device).Size
	}
	for _, path := range d.paths {
		out.Paths = append(out.Paths, Path{
			Device: path.Block, From: path.session.From.String(), Address: path.session.destination(),
			LUN: path.LUN, State: path.state(), Foreign: !path.session.ours,
		})
	}
	out.State, out.Detail = p.stateOf(d)
	return out
}

func (p *pass) stableName(d *disk, device string) string {
	if link, leads := p.System.Link(p.nameOf(d), device); leads {
		return link
	}
	if d.mapped() {
		return "/dev/mapper/" + d.mpath.Alias
	}
	return p.System.ByID(d.wwid, device)
}

func (p *pass) stateOf(d *disk) (state, detail string) {
	r := p.removalOf(d)
	switch {
	case r.use != "" && (r.mpath || !d.mapped()):
		return Held, p.whyRemoved(d) + ", and " + r.use
	case p.refuses(d):
		return Refused, "it moves between servers, and so needs multipathd: install and start that"
	case d.unwanted:
		return Detached, ""
	case p.device(d) == "":
		return Missing, p.whyMissing(d)
	case d.has(stale):
		return Down, "it is stale, and `srptd attach` will replace it"
	case p.Devices.Info(p.device(d)).Size == 0:
		return Down, "it is not ready on its server"
	case !slices.ContainsFunc(d.paths, func(p *path) bool { return p.running() && !p.Standby && p.verdict != removed }):
		return Down, "no path works"
	case p.multipath && d.mapped() && len(d.paths) > 1 && !p.queueing[d.wwid]:
		return Ready, "its map has no no_path_retry, so I/O waits on a dead path: install srptd's multipath section"
	}
	return Ready, ""
}

func (p *pass) whyRemoved(d *disk) string {
	switch {
	case d.has(stale) || d.staleOffer:
		return "its LUN has another disk or other data now, or has lost writes"
	case p.refuses(d):
		return "it needs multipathd"
	case d.unwanted:
		return "it has been detached"
	case len(d.paths) == 0:
		return "it has lost its sessions"
	}
	return "its server has removed its LUN"
}

func (p *pass) whyMissing(d *disk) string {
	switch {
	case len(d.paths) > 0:
		return "multipathd has made no map for it: see its log, and its blacklist"
	case !d.offered():
		return "no server that answers has it"
	case p.awaitsLUN(d):
		return "its LUN still has the device of another disk"
	}
	for _, r := range p.routes {
		if other, use := p.barsLogin(r); other != nil && r.session == nil && r.target() == d.target {
			return fmt.Sprintf("a login could put other data behind %s, and %s", p.nameOf(other), use)
		}
	}
	return "it has not been attached yet"
}

func (p *path) state() string {
	switch {
	case p.verdict == stale:
		return "stale"
	case p.verdict == removed:
		return "removed"
	case p.session.State == ibsrp.Blocked:
		return "reconnecting"
	case !p.running():
		return "failed"
	case p.Standby:
		return "standby"
	}
	return "active"
}

func (s *session) destination() string {
	switch {
	case s.address != Address{}:
		return placeOf(s.address).String()
	case s.DGID.IsValid():
		return s.DGID.String()
	}
	return fmt.Sprintf("target %016x", s.IOCGUID)
}
