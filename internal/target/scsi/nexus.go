package scsi

import (
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/srptd/srptd/internal/state/attachment"
	"github.com/srptd/srptd/internal/target/scsi/reservation"
	"github.com/srptd/srptd/internal/target/scsi/sense"
	"github.com/srptd/srptd/internal/target/scsi/shared"
)

// Port is an SRP target port.
type Port struct {
	ID     [16]byte
	Number uint16 // the relative target port number, from 1
}

// NexusID names an I_T nexus. Reservations belong to Initiator, Peer and Port.ID together.
type NexusID struct {
	Initiator [16]byte // the port ID that the initiator claims
	Peer      string   // where it really connects from; at most 255 bytes
	Port      Port
}

func (id NexusID) forReservations() reservation.Nexus {
	return reservation.Nexus{Initiator: id.Initiator, Peer: id.Peer, Target: id.Port.ID, PortNumber: id.Port.Number}
}

func nexusID(n reservation.Nexus) NexusID {
	return NexusID{n.Initiator, n.Peer, Port{n.Target, n.PortNumber}}
}

// Nexus is one initiator's session with one target port. Its methods may be called concurrently, and none blocks on a store.
type Nexus struct {
	id          NexusID
	login       attachment.Login                    // it has no Registry unless the nexus is watched
	mappings    atomic.Pointer[map[uint16]*mapping] // replaced, never changed
	lunsChanged atomic.Bool                         // a unit attention that the first LUN to be used reports
	onFreeze    atomic.Pointer[func()]
	roundTrip   func(answered func()) // nil if commands cannot be delayed on their way here

	mu     sync.Mutex // orders changes to mappings; taken before any disk's lock
	closed bool
}

// NewNexus starts a nexus, before its host can send a command. Each of its LUNs reports a power-on unit attention first.
// The login's registry, if it has one, refuses the commands that the host meant for another disk.
func NewNexus(id NexusID, luns map[uint16]LUN, login attachment.Login) *Nexus {
	login.Nexus = attachment.Nexus{Peer: id.Peer, Initiator: hex.EncodeToString(id.Initiator[:]), Target: hex.EncodeToString(id.Port.ID[:])}
	n := &Nexus{id: id, login: login}
	n.mappings.Store(new(map[uint16]*mapping))
	n.SetLUNs(luns)
	n.lunsChanged.Store(false)
	for _, m := range *n.mappings.Load() { // No command of this nexus is older than the nexus.
		m.disk.tasks.locked(func() { m.confirmation.confirmed = m.disk.history.Now() })
	}
	return n
}

// SetLUNs replaces the LUN map, and raises unit attentions for what differs. Tasks on a LUN that goes are aborted.
// Numbers above MaxLUN are left out.
func (n *Nexus) SetLUNs(luns map[uint16]LUN) { n.remap(luns, false) }

// Close is the loss of the nexus: it aborts its tasks and drops what it holds by RESERVE.
// Tasks that are inside a store finish later.
func (n *Nexus) Close() { n.remap(nil, true) }

// LogOut is Close for a host that has finished with its disks, so that [Disk.Claims] forgets its writes.
func (n *Nexus) LogOut() {
	mappings := *n.mappings.Load()
	n.Close()
	for _, m := range mappings {
		m.disk.tasks.locked(func() { m.disk.formerWriters.forget(n.id) })
	}
}

func (n *Nexus) remap(luns map[uint16]LUN, closing bool) {
	n.mu.Lock()
	if n.closed {
		n.mu.Unlock()
		return
	}
	n.closed = closing
	gone := maps.Clone(*n.mappings.Load())
	mappings := make(map[uint16]*mapping, len(luns))
	added := false
	for number, lun := range luns {
		if m := gone[number]; m != nil && m.disk == lun.Disk {
			m.setReadOnly(lun.ReadOnly)
			mappings[number] = m
			delete(gone, number)
		} else if number <= MaxLUN {
			mappings[number], added = newMapping(n, number, lun), true
		}
	}
	n.mappings.Store(&mappings)
	if added || len(gone) > 0 {
		n.lunsChanged.Store(true)
	}
	n.mu.Unlock()

	for _, m := range gone {
		m.remove()
	}
}

// Resolve reports whether the eight bytes of lun address a disk. A LUN below 256 can be written in two ways,
// so it also returns the one that REPORT LUNS uses, whether or not there is a disk.
func (n *Nexus) Resolve(lun uint64) (plain uint64, found bool) {
	number, ok := lunNumber(lun)
	if !ok {
		return lun, false
	}
	return wireLUN(number), (*n.mappings.Load())[number] != nil
}

// ResetLUN is LOGICAL UNIT RESET. It aborts every nexus's tasks on that disk, ends a reservation
// made by RESERVE, and raises a unit attention for every nexus. It reports whether lun addresses a disk.
func (n *Nexus) ResetLUN(lun uint64) (found bool) {
	return n.abortAll(lun, (*shared.State).Reset)
}

// ClearTaskSet aborts every nexus's tasks on that disk. Their TASK ABORTED status is all the notice that they get.
// It reports whether lun addresses a disk.
func (n *Nexus) ClearTaskSet(lun uint64) (found bool) {
	return n.abortAll(lun, (*shared.State).ClearTaskSet)
}

// abortAll aborts all hosts' tasks on a disk, and calls also as part of the same step.
func (n *Nexus) abortAll(lun uint64, also func(*shared.State)) (found bool) {
	m := n.mapping(lun)
	if m == nil {
		return false
	}
	if m.device.stale() {
		return true // the host means another disk, and has no task on this one
	}
	d := m.disk
	d.tasks.locked(func() {
		also(d.shared)
		d.tasks.abortIf(func(t *Task) bool { return t.role != diskWork })
	})
	return true
}

// Receive is for a command's arrival. It ties t to the disk that its LUN means now, and returns that or nil.
// If the disk's tasks are aborted before t is submitted, so is t. t needs only LUN, CDB and Fetched so far.
// A task that is received and then dropped must be received again for its next command.
func (n *Nexus) Receive(t *Task) *Disk {
	if mappings := n.mappings.Load(); t.mappedIn != mappings || t.mappedLUN != t.LUN {
		t.nexus, t.mappedIn, t.mappedLUN, t.mapping = n, mappings, t.LUN, n.mapping(t.LUN)
	}
	t.received = true
	m := t.mapping
	if m == nil {
		t.command, t.refusal = commands.find(t.CDB)
		return nil
	}
	t.command, t.refusal = m.disk.commands.find(t.CDB)
	t.abortsSeen = m.member.Aborts.Load()
	if t.Fetched {
		t.receivedAt = m.disk.history.Now()
	}
	return m.disk
}

// IsUrgent reports whether a received task is one that hosts time out on quickly, and fail a path or a cluster node for.
func (t *Task) IsUrgent() bool { return t.refusal == nil && t.command.has(urgent) }

func (t *Task) runWithoutDisk() error {
	if t.refusal != nil || !t.command.has(informs) {
		return sense.NoSuchLUN
	}
	return t.command.run(t)
}

func (n *Nexus) mapping(lun uint64) *mapping {
	if number, ok := lunNumber(lun); ok {
		return (*n.mappings.Load())[number]
	}
	return nil
}

// luns lists the LUNs in order, as they are on the wire.
func (n *Nexus) luns() []uint64 {
	var luns []uint64
	for _, number := range slices.Sorted(maps.Keys(*n.mappings.Load())) {
		luns = append(luns, wireLUN(number))
	}
	return luns
}
