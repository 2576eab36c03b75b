package scsi

import "slices"

// Byte 20 of the parameter list.
const (
	flagsAt          = 20
	specifyPortsFlag = 0x08
	allPortsFlag     = 0x04
	persistFlag      = 0x01
)

// reserveOut makes a PERSISTENT RESERVE OUT command of a service action.
func reserveOut(action func(*request) error) func(*Task) error {
	return func(t *Task) error {
		const listLength = 24
		length := be32(t.CDB[5:])
		if length < listLength {
			return parameterListLength
		}
		list, err := t.parameters(listLength)
		switch {
		case err != nil:
			return err
		case list[flagsAt]&specifyPortsFlag != 0:
			return badParameter(flagsAt)
		case length != listLength:
			return parameterListLength
		}

		d := t.unit.disk
		before := d.currentReservations()
		q := &request{
			reservations: *before, id: t.nexus.id, key: be64(list), actionKey: be64(list[8:]),
			scopeAndType: reservationType(t.CDB[2]), flags: list[flagsAt], canPersist: d.saved != nil,
		}
		q.registrations = slices.Clone(q.registrations)
		if before.persist && t.unit.readOnly.Load() {
			q.flags |= persistFlag // APTPL is shared, and the writers' fence depends on it
		}
		if err := action(q); err != nil {
			return err
		}
		if q.persist || d.stateSaved {
			if err := d.save(&q.reservations, t.view.modes); err != nil {
				return err
			}
		}
		d.commit(t, before, q)
		if q.abortRemoved { // the fence is not up until the writes that had started have ended
			d.waitAside(d.laneOf(t), func() bool { return d.fences == 0 || t.aborted.Load() })
		}
		return nil
	}
}

func (d *Disk) commit(t *Task, before *reservations, q *request) {
	after := q.reservations
	d.mu.Lock()
	defer d.unlock()
	d.reservations = &after
	removed := map[*unit]bool{}
	for u := range d.units {
		notice := q.toRemaining
		if after.find(u.nexus.id) == nil {
			notice, removed[u] = q.toRemoved, before.find(u.nexus.id) != nil
			if !removed[u] {
				continue
			}
		}
		if notice != noSense && u.nexus != t.nexus {
			u.raise(notice)
		}
	}
	if q.abortRemoved {
		d.purge(t, func(u *unit) bool { return removed[u] })
	}
}
