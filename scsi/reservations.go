package scsi

import "slices"

// reservationType is the type of a persistent reservation. Zero is none.
type reservationType byte

const (
	writeExclusive                 reservationType = 1
	exclusiveAccess                reservationType = 3
	writeExclusiveRegistrantsOnly  reservationType = 5
	exclusiveAccessRegistrantsOnly reservationType = 6
	writeExclusiveAllRegistrants   reservationType = 7
	exclusiveAccessAllRegistrants  reservationType = 8
)

func (k reservationType) valid() bool {
	return k == writeExclusive || k == exclusiveAccess || (k >= writeExclusiveRegistrantsOnly && k <= exclusiveAccessAllRegistrants)
}

func (k reservationType) admitsRegistrants() bool { return k >= writeExclusiveRegistrantsOnly }

func (k reservationType) heldByAll() bool { return k >= writeExclusiveAllRegistrants }

func (k reservationType) letsOthersRead() bool {
	return k == writeExclusive || k == writeExclusiveRegistrantsOnly || k == writeExclusiveAllRegistrants
}

// maxRegistrations bounds the registrations of one disk.
const maxRegistrations = 1024

type registration struct {
	id       NexusID
	key      uint64
	allPorts bool // it covers the initiator through every target port
	holder   bool // through id.Port; never set for the types that all registrants hold
}

func (r registration) covers(id NexusID) bool {
	if r.allPorts {
		id.Port = r.id.Port
	}
	return r.id.is(id)
}

// reservations is a disk's persistent reservation state. A disk's copy is replaced, never changed.
type reservations struct {
	generation    uint32
	persist       bool // APTPL
	kind          reservationType
	registrations []registration
}

func (d *Disk) currentReservations() *reservations {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reservations
}

// find returns the registration that covers id, or nil.
func (r *reservations) find(id NexusID) *registration {
	if i := slices.IndexFunc(r.registrations, func(g registration) bool { return g.covers(id) }); i >= 0 {
		return &r.registrations[i]
	}
	return nil
}

// holds reports whether the nexus id, which g covers, holds the reservation.
func (r *reservations) holds(g *registration, id NexusID) bool {
	return r.kind.heldByAll() || (g.holder && g.id.is(id))
}

// holderKey returns the key of the one holder, or zero if there is none or all are.
func (r *reservations) holderKey() uint64 {
	for _, g := range r.registrations {
		if g.holder {
			return g.key
		}
	}
	return 0
}

// access says who may use a command while another nexus has the disk reserved.
type access byte

const (
	writers        access = iota // those whom a persistent reservation lets write
	readers                      // those whom it lets read
	unlessReserved               // anyone, unless RESERVE was used
	anyone
	persistent     // PERSISTENT RESERVE IN and OUT, which not even RESERVE's holder may use
	startOrStop    // unlessReserved to start, and otherwise writers
	allowOrPrevent // anyone to allow removal, and otherwise writers
)

// conflicts reports whether a reservation forbids t. The lock is held.
func (d *Disk) conflicts(t *Task) bool {
	r := d.reservations
	if d.reservedBy == nil && r.kind == 0 {
		return false
	}
	a := t.command.access
	switch {
	case a == anyone, a == allowOrPrevent && t.CDB[4]&0x03 == 0:
		return false
	case d.reservedBy != nil:
		return a == persistent || d.reservedBy.nexus != t.nexus
	case a == unlessReserved, a == persistent, a == startOrStop && t.CDB[4]&(powerConditionMask|startBit) == startBit:
		return false
	case a == readers && r.kind.letsOthersRead():
		return false
	}
	return !t.unit.admitted(r)
}

// admitted reports whether r's reservation gives u full access. It searches once for each state, not for each command.
func (u *unit) admitted(r *reservations) bool {
	if u.judgedBy != r {
		g := r.find(u.nexus.id)
		u.judgedBy, u.fullAccess = r, g != nil && (r.kind.admitsRegistrants() || r.holds(g, u.nexus.id))
	}
	return u.fullAccess
}
