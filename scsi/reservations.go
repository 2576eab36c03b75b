package scsi

import (
	"context"
	"errors"
	"time"

	"github.com/srptd/srptd/scsi/internal/reservation"
	"github.com/srptd/srptd/scsi/internal/sense"
	"github.com/srptd/srptd/scsi/internal/shared"
)

// Reservations say who has a claim on a disk.
type Reservations struct {
	Generation    uint32
	APTPL         bool
	Type          byte // of the persistent reservation, as SPC numbers it; zero if there is none
	Registrations []Registration
	ReservedBy    *NexusID // by RESERVE (6) or (10), if anyone has
}

// Registration is one nexus's key for persistent reservations.
type Registration struct {
	Nexus    NexusID
	Key      uint64
	AllPorts bool // it covers the initiator through every target port
	Holder   bool
}

// Reservations never waits for the store. A disk that has never been ready has not loaded its saved ones.
func (d *Disk) Reservations() (r Reservations) {
	var state *reservation.State
	d.tasks.locked(func() {
		state = d.shared.Values().Reservations
		if n, reserved := d.shared.ReservedBy(); reserved {
			r.ReservedBy = new(nexusID(n))
		}
	})
	r.Generation, r.APTPL, r.Type = state.Generation, state.APTPL, byte(state.Type)
	for _, g := range state.Registrations {
		r.Registrations = append(r.Registrations, Registration{nexusID(g.Nexus), g.Key, g.AllPorts, g.Holder || state.Type.HeldByAll()})
	}
	return r
}

// ClearReservations drops every registration and the persistent reservation, as a host's CLEAR would.
// If ctx ends before the change is saved, nothing changes.
func (d *Disk) ClearReservations(ctx context.Context) error {
	clearAll := &command{flags: needsReady, access: reservation.Anyone, lane: changeLane, run: func(t *Task) error {
		cleared, effects := t.view.Reservations.Cleared()
		return t.change(shared.Change{Values: shared.Values{Reservations: cleared, Modes: t.view.Modes}, Effects: effects})
	}}
	err := (&Task{role: diskWork, mapping: d.own, command: clearAll}).runAndWait(ctx)
	switch {
	case errors.Is(err, sense.NotReady):
		return errors.New("the disk is not ready")
	case errors.Is(err, sense.TaskAborted):
		return errors.Join(errors.New("the change was not saved in time"), context.Cause(ctx))
	}
	return err
}

// LastWrites returns when each nexus last changed the disk's blocks. It leaves out those that have not,
// and of those that no longer have the disk it knows the last 64.
func (d *Disk) LastWrites() map[NexusID]time.Time {
	writes := map[NexusID]time.Time{}
	d.tasks.locked(func() {
		for _, w := range d.formerWriters {
			writes[w.nexus] = d.tasks.epoch.Add(w.lastWrite)
		}
		for m := range d.mappings {
			if at := d.tasks.epoch.Add(m.lastWrite); m.wrote && at.After(writes[m.nexus.id]) {
				writes[m.nexus.id] = at
			}
		}
	})
	return writes
}
