package scsi

import "slices"

// request is a PERSISTENT RESERVE OUT command, and the copy of the state that it edits.
// Its methods are the service actions. They touch no disk, so a refused command leaves no trace.
type request struct {
	reservations
	id             NexusID
	key, actionKey uint64
	scopeAndType   reservationType // valid only with scope zero
	flags          byte
	canPersist     bool

	toRemoved, toRemaining condition // unit attentions for the other registrants
	abortRemoved           bool
}

// caller returns the caller's registration, if the command gave its key.
func (q *request) caller() (*registration, error) {
	if g := q.find(q.id); g != nil && g.key == q.key {
		return g, nil
	}
	return nil, errConflict
}

func (q *request) register() error {
	for _, g := range q.registrations {
		if q.addresses(g) && g.key != q.key {
			return errConflict
		}
	}
	if q.key != 0 && q.find(q.id) == nil {
		return errConflict
	}
	return q.registerIgnoringKey()
}

// addresses reports whether a registering command is about g.
func (q *request) addresses(g registration) bool {
	g.allPorts = g.allPorts || q.flags&allPortsFlag != 0
	return g.covers(q.id)
}

func (q *request) registerIgnoringKey() error {
	persist := q.flags&persistFlag != 0
	if persist && !q.canPersist {
		return badParameter(flagsAt)
	}
	next := registration{id: q.id, key: q.actionKey, allPorts: q.flags&allPortsFlag != 0}
	first := slices.IndexFunc(q.registrations, q.addresses)
	for _, g := range q.registrations {
		if q.addresses(g) {
			next.allPorts = next.allPorts || g.allPorts
			if g.holder {
				next.id, next.holder = g.id, true
			}
		}
	}
	q.registrations = slices.DeleteFunc(q.registrations, q.addresses)

	switch {
	case first < 0 && next.key == 0:
		return nil
	case next.key == 0:
		if next.holder || len(q.registrations) == 0 {
			q.endReservation()
		}
	case first >= 0:
		q.registrations = slices.Insert(q.registrations, first, next)
	case len(q.registrations) == maxRegistrations:
		return noRoomForRegistrations
	default:
		q.registrations = append(q.registrations, next)
	}
	q.persist = persist
	q.generation++
	return nil
}

func (q *request) reserve() error {
	if !q.scopeAndType.valid() {
		return badField(2)
	}
	g, err := q.caller()
	switch {
	case err != nil:
		return err
	case q.kind == 0:
		q.startReservation(g)
	case !q.holds(g, q.id) || q.kind != q.scopeAndType:
		return errConflict
	}
	return nil
}

func (q *request) release() error {
	g, err := q.caller()
	if err != nil || !q.holds(g, q.id) {
		return err
	}
	if q.kind != q.scopeAndType {
		return invalidRelease
	}
	g.holder = false
	q.endReservation()
	return nil
}

func (q *request) clear() error {
	if _, err := q.caller(); err != nil {
		return err
	}
	q.kind, q.registrations, q.toRemoved = 0, nil, reservationsPreempted
	q.generation++
	return nil
}

func (q *request) preemptAndAbort() error {
	q.abortRemoved = true
	return q.preempt()
}

func (q *request) preempt() error {
	if _, err := q.caller(); err != nil {
		return err
	}
	q.toRemoved = registrationsPreempted
	q.generation++
	if q.kind != 0 && q.actionKey == q.holderKey() {
		return q.takeReservation()
	}
	if q.actionKey == 0 {
		return badParameter(8)
	}
	count := len(q.registrations)
	q.registrations = slices.DeleteFunc(q.registrations, func(g registration) bool { return g.key == q.actionKey })
	if len(q.registrations) == count {
		return errConflict
	}
	if len(q.registrations) == 0 {
		q.kind = 0
	}
	return nil
}

// takeReservation preempts the holder, which for key zero is every registrant.
func (q *request) takeReservation() error {
	if !q.scopeAndType.valid() {
		return badField(2)
	}
	q.registrations = slices.DeleteFunc(q.registrations, func(g registration) bool {
		return !g.covers(q.id) && (q.actionKey == 0 || g.key == q.actionKey)
	})
	if q.kind != q.scopeAndType {
		q.toRemaining = reservationsReleased
	}
	q.startReservation(q.find(q.id))
	return nil
}

func (q *request) startReservation(g *registration) {
	q.kind = q.scopeAndType
	g.id, g.holder = q.id, !q.kind.heldByAll()
}

func (q *request) endReservation() {
	if q.kind.admitsRegistrants() {
		q.toRemaining = reservationsReleased
	}
	q.kind = 0
}
