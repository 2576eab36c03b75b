package scsi

// reserve and release are RESERVE and RELEASE, which yield to persistent reservations.
func reserve(t *Task) error {
	return t.oldReservation(func(d *Disk) error {
		if d.reservedBy != nil && d.reservedBy.nexus != t.nexus {
			return errConflict
		}
		d.reservedBy = t.unit
		return nil
	})
}

func release(t *Task) error {
	return t.oldReservation(func(d *Disk) error {
		if d.reservedBy != nil && d.reservedBy.nexus == t.nexus {
			d.reservedBy = nil
		}
		return nil
	})
}

func (t *Task) oldReservation(act func(*Disk) error) error {
	const thirdPartyOrExtent = 0x13
	d := t.unit.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	switch r := d.reservations; {
	case t.CDB[1]&thirdPartyOrExtent != 0:
		return badField(1)
	case t.aborted.Load(): // by a reset or the loss of the nexus, which must leave nothing reserved
		return errAborted
	case len(r.registrations) == 0:
		return act(d)
	case t.unit.admitted(r):
		return nil
	}
	return errConflict
}
