package reconcile

import (
	"slices"
	"strings"

	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/daemon/driver"
	"github.com/srptd/srptd/internal/daemon/served"
	"github.com/srptd/srptd/internal/rdma"
	"github.com/srptd/srptd/internal/rdma/tie"
	"github.com/srptd/srptd/internal/state/hold"
	"github.com/srptd/srptd/internal/target/scsi"
	"github.com/srptd/srptd/internal/wire/iu"
)

// checkBusy refuses, or warns of, a change that takes a disk from a host that has a claim on it.
func (r *Reconciler) checkBusy(tx *transaction) error {
	before, after := newAccess(&r.now), newAccess(&tx.next)
	leaving := map[driver.Disk]bool{}
	for _, old := range tx.leaving() {
		leaving[old.Disk] = true
	}
	shutOut := r.shutOutByTies(&tx.next)
	var losses []string
	for name, d := range r.now.Disks {
		losses = append(losses, d.Unit().Claims(name, r.BusyAfterWrite, func(n scsi.NexusID) bool {
			return leaving[d] || shutOut[pathOf(n)] || after.of(n)[d] < before.of(n)[d]
		})...)
	}
	slices.Sort(losses)
	losses = slices.Compact(losses)
	if tx.refuseBusy && len(losses) > 0 {
		return errcode.InUse.Errorf("%s: use --force to take it away even so", strings.Join(losses, "; "))
	}
	for _, loss := range losses {
		tx.report.Warnf("%s, which this change takes from it", loss)
	}
	return nil
}

func pathOf(n scsi.NexusID) hold.Nexus {
	return hold.Nexus{Peer: n.Peer, Initiator: iu.PortID(n.Initiator).String(), Target: iu.PortID(n.Port.ID).String()}
}

// shutOutByTies finds the paths that are logged in by a way that their target will no longer allow.
func (r *Reconciler) shutOutByTies(next *served.State) map[hold.Nexus]bool {
	portIDs, ties := map[string]string{}, map[string]tie.Ties{}
	for _, t := range r.now.Config.Targets {
		portIDs[t.Name] = t.PortID().String()
	}
	for _, t := range next.Config.Targets {
		ties[t.PortID().String()] = t.Ties
	}
	paths := map[hold.Nexus]bool{}
	for _, s := range r.Server.Status().Sessions {
		target := portIDs[s.Target]
		if slices.ContainsFunc(s.Entrances, func(e rdma.Entrance) bool { return !ties[target].Allow(e) }) {
			paths[hold.Nexus{Peer: s.Peer, Initiator: s.PortID, Target: target}] = true
		}
	}
	return paths
}

// access works out, once for each nexus, which disks a state gives it.
type access struct {
	state *served.State
	known map[scsi.NexusID]map[driver.Disk]int
}

func newAccess(s *served.State) access { return access{s, map[scsi.NexusID]map[driver.Disk]int{}} }

// of counts, for each disk, the blocks that may decide for the nexus and give it that disk.
func (a access) of(nexus scsi.NexusID) map[driver.Disk]int {
	if a.known[nexus] != nil {
		return a.known[nexus]
	}
	counts := map[driver.Disk]int{}
	for _, block := range a.state.BlocksFor(nexus) {
		given := map[driver.Disk]bool{}
		for _, lun := range block.LUNs {
			given[a.state.Disks[lun.Disk]] = true
		}
		for d := range given {
			counts[d]++
		}
	}
	a.known[nexus] = counts
	return counts
}
