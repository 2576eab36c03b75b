package scsi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/srptd/srptd/internal/target/scsi/cluster"
	"github.com/srptd/srptd/internal/target/scsi/history"
	"github.com/srptd/srptd/internal/target/scsi/reservation"
	"github.com/srptd/srptd/internal/target/scsi/sense"
	"github.com/srptd/srptd/internal/target/scsi/shared"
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
func (d *Disk) Reservations() Reservations { return exportReservations(d.reserved()) }

func (d *Disk) reserved() (state *reservation.State, reservedBy *reservation.Nexus) {
	d.tasks.locked(func() { state, reservedBy = d.shared.Values().Reservations, d.shared.ReservedBy() })
	return state, reservedBy
}

// Claims describes the signs that the nexuses which would lose the disk still need it: their reservations, and writes no older than recently.
func (d *Disk) Claims(name string, recently time.Duration, loses func(NexusID) bool) []string {
	state, reservedBy := d.reserved()
	claims := state.Claims(name, func(n reservation.Nexus) bool { return loses(nexusID(n)) })
	if reservedBy != nil && loses(nexusID(*reservedBy)) {
		claims = append(claims, reservedBy.HolderClaim(name))
	}
	for nexus, at := range d.lastWrites() {
		if time.Since(at) < recently && loses(nexus) {
			claims = append(claims, fmt.Sprintf("host %s has written in the last minute to disk %q", nexus.Peer, name))
		}
	}
	return claims
}

// CurrentReservations is Reservations, but a disk with a [Cluster] asks the owner, since its own copy may be out of date.
// The high byte of a registration's port number is then the server through which it was made.
func (d *Disk) CurrentReservations(ctx context.Context) (Reservations, error) {
	if d.cluster == nil {
		return d.Reservations(), nil
	}
	r, err := d.forwardForOperator(ctx, cluster.In)
	if err != nil {
		return Reservations{}, err
	}
	return exportReservations(r.State.Reservations, r.ReservedBy), nil
}

func exportReservations(state *reservation.State, reservedBy *reservation.Nexus) (r Reservations) {
	if reservedBy != nil {
		r.ReservedBy = new(nexusID(*reservedBy))
	}
	r.Generation, r.APTPL, r.Type = state.Generation, state.APTPL, byte(state.Type)
	for _, g := range state.Registrations {
		r.Registrations = append(r.Registrations, Registration{nexusID(g.Nexus), g.Key, g.AllPorts, g.Holder || state.Type.HeldByAll()})
	}
	return r
}

// ClearReservations drops every registration and the persistent reservation, as a host's CLEAR would.
// If ctx ends while the change is being saved, the error says that it may yet be made.
func (d *Disk) ClearReservations(ctx context.Context) error {
	if d.cluster != nil {
		r, err := d.forwardForOperator(ctx, cluster.Clear)
		return cmp.Or(err, r.Outcome.Unpack())
	}
	clearAll := &command{flags: needsReady, access: reservation.Anyone, lane: changeLane, run: func(t *Task) error {
		d.tasks.locked(func() { d.history.AddValues(history.Unknown) })
		cleared, effects := t.view.Reservations.Cleared()
		return t.change(shared.Change{Values: shared.Values{Reservations: cleared, Modes: t.view.Modes}, Effects: effects})
	}}
	err := d.runOwn(ctx, clearAll)
	switch {
	case errors.Is(err, sense.NotReady):
		return errNotReady
	case errors.Is(err, sense.TaskAborted):
		return errors.Join(errors.New("the change was not saved in time, and may yet be made"), context.Cause(ctx))
	}
	return err
}
