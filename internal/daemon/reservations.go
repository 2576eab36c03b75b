package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/control"
	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/storage"
	"github.com/srptd/srptd/internal/iu"
	"github.com/srptd/srptd/scsi"
	"github.com/srptd/srptd/srp"
)

var reservationTypes = map[byte]string{
	1: "Write Exclusive", 3: "Exclusive Access",
	5: "Write Exclusive, Registrants Only", 6: "Exclusive Access, Registrants Only",
	7: "Write Exclusive, All Registrants", 8: "Exclusive Access, All Registrants",
}

func (s *state) diskNamed(name string) (*disk.Disk, error) {
	if found := s.disks[name]; found != nil {
		return found, nil
	}
	return nil, fmt.Errorf("there is no disk %q%s", name, config.Suggestion(name, slices.Sorted(maps.Keys(s.disks))))
}

func notReady(s disk.Status) error {
	if s.Problem != nil {
		return fmt.Errorf("it is not ready: %w", s.Problem)
	}
	return fmt.Errorf("its state on this server is %q", s.State)
}

// Reservations shows a disk's reservations, after clearing them if asked to. It waits for no reload.
func (d *Daemon) Reservations(q control.ReservationsQuery) (control.Reservations, error) {
	now := d.state()
	served, err := now.diskNamed(q.Disk)
	if err != nil {
		return control.Reservations{}, err
	}
	status := served.Status()
	if !status.Ready { // it may never have loaded those that it saved
		return control.Reservations{}, fmt.Errorf("disk %q: its reservations are not known: %w", q.Disk, notReady(status))
	}
	names := nexusNames{now.config, d.srp.Status().Sessions}
	held, cleared := served.Unit().Reservations(), []control.Registration{}
	if q.Clear && len(held.Registrations) > 0 {
		cleared = convert(held.Registrations, names.registration)
		if err := d.clearReservations(served, cleared); err != nil {
			return control.Reservations{}, fmt.Errorf("disk %q keeps its reservations: %w", q.Disk, err)
		}
		held = served.Unit().Reservations()
	}
	result := control.Reservations{
		Disk: q.Disk, Generation: held.Generation, APTPL: held.APTPL, Type: held.Type, TypeName: reservationTypes[held.Type],
		Registrations: convert(held.Registrations, names.registration), Conflicts: status.Conflicts,
		Changed: len(cleared) > 0, Cleared: cleared,
	}
	if held.ReservedBy != nil {
		result.ReservedBy = new(names.nexus(*held.ReservedBy))
	}
	return result, nil
}

func (d *Daemon) clearReservations(served *disk.Disk, registrations []control.Registration) error {
	ctx, cancel := context.WithTimeoutCause(d.stopping, d.storeTimeout, storage.ErrNoAnswer)
	defer cancel()
	if err := served.Unit().ClearReservations(ctx); err != nil {
		return err
	}
	d.log.Warn("the operator cleared all reservations", "disk", served.Config().Name,
		"keys", convert(registrations, func(r control.Registration) string { return r.Key }))
	return nil
}

// nexusNames gives a nexus the names that the operator knows it by.
type nexusNames struct {
	config   *config.Config
	sessions []srp.Session
}

func (n nexusNames) registration(r scsi.Registration) control.Registration {
	return control.Registration{Key: fmt.Sprintf("%#x", r.Key), Holder: r.Holder, AllPorts: r.AllPorts, Nexus: n.nexus(r.Nexus)}
}

func (n nexusNames) nexus(id scsi.NexusID) control.Nexus {
	named := control.Nexus{Peer: id.Peer, PortID: iu.PortID(id.Initiator).String()}
	for _, t := range n.config.Targets {
		if iu.NewPortID(*t.IDExt, t.IOCGUID) == id.Port.ID {
			named.Target = t.Name
		}
	}
	if blocks := blocksFor(n.config, id); len(blocks) > 0 {
		named.Host = blocks[len(blocks)-1].Name // the last is for all that is known of the login
	}
	for _, s := range n.sessions {
		if s.Target == named.Target && s.Peer == named.Peer && s.PortID == named.PortID {
			named.Host, named.LoggedIn = s.Rule, true
		}
	}
	return named
}
