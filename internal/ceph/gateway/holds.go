package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/ceph/access"
)

// A hold is a fact in the record that keeps a gateway from owning the disk. Since a gateway checks for holds in the same
// swap that names it the owner, they also bind one that was away when they were recorded.

// The kinds of Hold.
const (
	LostData      = "lost_data"      // The image has shrunk. This binds every gateway.
	RevokedAccess = "revoked_access" // This gateway still grants what another has taken from a host.
)

// Hold is why this gateway may not own a disk.
type Hold struct{ Kind, Detail string }

func (h Hold) Error() string { return h.Detail }

// Code gives a command that a hold refuses its kind of error.
func (Hold) Code() errcode.Code { return errcode.Held }

// grant is what one gateway lets hosts do.
type grant struct {
	Gateway   string       `json:"gateway"`
	Rules     access.Table `json:"rules,omitempty"`
	InCluster bool         `json:"in_cluster,omitzero"` // The cluster's configuration has its rules.
}

// hold returns what binds a gateway that grants so much, or zero.
func (r *record) hold(granted access.Table) Hold {
	if r.Rollback != (rollback{}) {
		return r.Rollback.hold()
	}
	if r.Lost != "" {
		return Hold{LostData, r.Lost + "; restore the image or accept that, and then run `srptd lift`"}
	}
	if excess := r.Limits.Excess(granted); len(excess) > 0 {
		return Hold{RevokedAccess, fmt.Sprintf("this gateway still gives %v %v, which a change on another gateway has taken away: make that change here too, or run `srptd lift`",
			excess[0].Hosts, excess[0].First)}
	}
	return Hold{}
}

// amend adds to a record what only this gateway knows, and reports whether that changed it.
func (s *standing) amend(r *record, self Self) (changed bool) {
	if s.loss != "" && r.Lost == "" && r.Rollbacks == s.rollbacksAtTake { // A rollback shrinks an image, and also mends a loss.
		r.Lost, changed = s.loss, true
	}
	if (r.Size == 0 || s.state == serving) && s.size > r.Size {
		r.Size, changed = s.size, true
	}
	last := r.Grants[self.Server]
	if last.Gateway == self.ID && last.InCluster == s.InCluster && slices.Equal(last.Rules, s.Access) {
		return changed
	}
	if last.Gateway == "" {
		last = s.lastGrant
	}
	if last.Gateway == self.ID && !s.InCluster { // Otherwise this is a new machine, whose file has changed nothing.
		r.Limits = r.Limits.After(last.Rules, s.Access)
	}
	grants := map[uint8]grant{}
	maps.Copy(grants, r.Grants)
	grants[self.Server] = grant{self.ID, s.Access, s.InCluster}
	r.Grants = grants
	return true
}

// reconsider brings hold and unrecorded up to date. It needs Gateway.mu.
func (s *standing) reconsider(self Self) {
	r := s.record
	s.unrecorded = s.amend(&r, self)
	s.hold = r.hold(s.Access)
}

// edit changes the record, and amends it in the same swap.
func (e *Export) edit(session *session, change func(*record) error) (record, error) {
	var loss string
	r, err := editRecord(session, e.image.ID, func(r *record) error {
		if r.Identity != e.image.Identity {
			return errors.New("its record has been replaced, and gives it another identity: restart srptd")
		}
		e.noteRecord(*r)
		now, _ := e.now()
		amended := *r
		now.amend(&amended, e.gateway.Self)
		if loss = ""; amended.hasHolds() && e.gateway.hasFirstFormat(session, r.Owner.Client) {
			r.Next = session.Name() // That owner could no longer read the record, so it must hand the disk over first.
		} else {
			*r, loss = amended, now.loss
		}
		return change(r)
	})
	if err == nil {
		e.noteRecord(r)
		if loss != "" {
			e.set(func() { e.loss = "" })
		}
	}
	return r, err
}

// hasFirstFormat reports whether a client is that of a live gateway of release 0.2.0.
func (g *Gateway) hasFirstFormat(s *session, client string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := s.roster.peers[client]
	return p != nil && p.format == firstFormat && !p.dead
}

// Lift ends a hold of that kind, for all gateways.
func (e *Export) Lift(ctx context.Context, kind string) error {
	if kind == RollingBack {
		return errcode.Held.Errorf("only a rollback that finishes ends that hold: repeat `srptd disk rollback`")
	}
	return e.gateway.command(ctx, func(s *session) error { return e.lift(s, kind) })
}

func (e *Export) lift(session *session, kind string) error {
	image, err := session.control.Inspect(e.image.ID)
	if err != nil {
		return err
	}
	_, err = e.edit(session, func(r *record) error {
		if now, _ := e.now(); kind == RevokedAccess {
			r.Limits = r.Limits.After(nil, now.Access)
		} else if r.Lost != "" {
			r.Lost, r.Size = "", image.Size
		}
		return nil
	})
	e.set(e.forgetFailure)
	return err
}

// differences says how each other running gateway treats hosts differently. It needs Gateway.mu.
func (e *Export) differences(v diskView) (notes []string) {
	for _, b := range v.bids {
		if b.Access == "" || e.InCluster || b.Access == e.digest {
			continue
		}
		if found := access.Compare(e.Access, e.record.Grants[b.server].Rules); len(found) > 0 {
			d := slices.MaxFunc(found, func(a, b access.Difference) int { return cmp.Compare(min(a.First, a.Second), min(b.First, b.Second)) })
			notes = append(notes, fmt.Sprintf("%v has %v here and %v on server %d, so no planned move goes between them", d.Hosts, d.First, d.Second, b.server))
		}
	}
	return notes
}

// contradicts reports whether two gateways both admit some host, and only one of them lets it write.
func (r *record) contradicts(a, b uint8) bool {
	return slices.ContainsFunc(access.Compare(r.Grants[a].Rules, r.Grants[b].Rules), func(d access.Difference) bool {
		return min(d.First, d.Second) != access.None
	})
}
