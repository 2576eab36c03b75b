package scsi

import (
	"encoding/hex"

	hosts "github.com/srptd/srptd/internal/attachment"
	"github.com/srptd/srptd/scsi/internal/sense"
)

// NewWatchedNexus is NewNexus for srptd's own daemon, which remembers the disks that each host has attached.
func NewWatchedNexus(id NexusID, luns map[uint16]LUN, registry *hosts.Registry, loginTag uint64) *Nexus {
	nexus := hosts.Nexus{Peer: id.Peer, Initiator: hex.EncodeToString(id.Initiator[:]), Target: hex.EncodeToString(id.Port.ID[:])}
	login := hosts.Login{Registry: registry, Nexus: nexus, Initiator: hosts.InitiatorOf(loginTag)}
	return newNexus(id, luns, func(lun uint16, d *Disk) hostDevice {
		return hostDevice{login.Device(lun, hex.EncodeToString(d.NAA()), d.blockSize)}
	})
}

// hostDevice is what a host takes a LUN for. Its zero value is not watched, and never held.
type hostDevice struct{ watched *hosts.Device }

func unwatched(uint16, *Disk) hostDevice { return hostDevice{} }

func (h hostDevice) stale() bool         { return h.watched != nil && h.watched.Stale() }
func (h hostDevice) writesThrough() bool { return h.watched != nil && h.watched.WritesThrough() }

func (h hostDevice) close() {
	if h.watched != nil {
		h.watched.Close()
	}
}

// submitWatched shows t to its device before it submits it. refusal is what looking the command up said.
func (t *Task) submitWatched(refusal error) (finished bool) {
	d := t.disk()
	verdict := t.mapping.device.watched.Admit(t.CDB, d.view.Load().WriteThrough)
	if verdict.Refuse {
		refusal = sense.NotReady
	}
	if verdict.Saved == nil {
		return d.tasks.submit(t, refusal)
	}
	return t.submitAndAnswerAfter(verdict.Saved, refusal)
}

// submitAndAnswerAfter holds back only the answer, so t keeps its place in the task set and delays no other.
func (t *Task) submitAndAnswerAfter(saved <-chan struct{}, refusal error) (finished bool) {
	done := t.Done
	answer := func() {
		<-saved
		t.Done = done
		done()
	}
	t.Done = func() { go answer() }
	ranHere := t.disk().tasks.submit(t, refusal)
	if ranHere {
		go answer()
	}
	return false
}
