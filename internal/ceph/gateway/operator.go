package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/ceph/rbd"
)

// errNeedsForce ends the refusal of a move that could harm hosts or the image.
var errNeedsForce = errcode.InUse.Errorf("to move it all the same, use `srptd promote --force` on the gateway that should have it")

// command runs an operator's command. A gateway learns of its fence a moment late, so the command may have to be run again with the next session.
func (g *Gateway) command(ctx context.Context, run func(*session) error) error {
	for {
		s, err := g.awaitSession(ctx)
		if err != nil {
			return err
		}
		if err = run(s); !errors.Is(err, rbd.ErrFenced) || g.await(ctx, func(v *view) bool { return v.session != s }) != nil {
			return err
		}
	}
}

// Promote moves the disk to this gateway. From then on the disk returns here whenever hosts reach this gateway.
// With force it also stays here while hosts reach only other gateways.
func (e *Export) Promote(ctx context.Context, force bool) error {
	return e.gateway.command(ctx, func(s *session) error { return e.promote(ctx, s, force) })
}

func (e *Export) promote(ctx context.Context, session *session, force bool) (err error) {
	var elsewhere bool
	if e.set(func() { elsewhere, err = e.state != serving, e.obstacle() }); elsewhere && err == nil && !force {
		err = e.checkPromotion(ctx, session)
	}
	if elsewhere && err != nil {
		return err
	}
	e.set(func() {
		e.demoted, e.forced = false, e.forced || force
		e.forgetFailure()
	})
	if err = e.askForDisk(ctx, session); err != nil {
		e.set(func() { e.forced = false })
	}
	return err
}

// askForDisk names this gateway as the next owner, and waits until it serves. It asks again if a takeover gets in between.
func (e *Export) askForDisk(ctx context.Context, session *session) error {
	g, self := e.gateway, session.Name()
	for {
		_, err := e.edit(session, func(r *record) error {
			if r.Promoted, r.Next = g.Self.Server, self; r.Owner.Client == self {
				r.Next = ""
			}
			return nil
		})
		if err != nil {
			return err
		}
		var problem error
		var overtaken bool
		err = g.await(ctx, func(*view) bool {
			if r := e.record; e.state != serving {
				problem, overtaken = cmp.Or(e.obstacle(), e.problem), r.Promoted == g.Self.Server && r.Next != self && r.Owner.Client != self
			}
			return e.state == serving || problem != nil || overtaken
		})
		if err != nil || problem != nil || !overtaken {
			return errors.Join(err, problem)
		}
	}
}

// checkPromotion objects only to a planned move. A disk that has lost its owner has to go somewhere.
func (e *Export) checkPromotion(ctx context.Context, session *session) error {
	r, err := readRecord(session, e.image.ID) // The view may not yet show a move that has just begun or ended.
	if err != nil {
		return err
	}
	_, v := e.now()
	owner := v.bidOf(cmp.Or(r.Owner.Client, r.Next))
	if owner.client == "" || owner.client == session.Name() || owner.Unable {
		return nil
	}
	if err := e.checkNoStranger(session); err != nil {
		return err
	}
	var own offer
	var lost []string
	ctx, cancel := context.WithTimeout(ctx, 2*pollInterval) // The news that a host has logged out may be on its way.
	defer cancel()
	_ = e.gateway.await(ctx, func(*view) bool {
		own = e.offer()
		lost = own.lacks(e.view().bidOf(owner.client).hostSet)
		return len(lost) == 0
	})
	if len(lost) > 0 {
		return fmt.Errorf("%s would lose the disk, having no session here: %w", strings.Join(lost, ", "), errNeedsForce)
	}
	if !own.grantsAlike(owner.offer) {
		return fmt.Errorf("this gateway and server %d give hosts different access, as `srptd status` shows: %w", owner.server, errNeedsForce)
	}
	return nil
}

func (e *Export) checkNoStranger(session *session) error {
	found, err := e.inspect(session)
	if found.stranger.Client != "" {
		return fmt.Errorf("%s: %w", found.strangerText(), errNeedsForce)
	}
	return err
}

// Demote undoes a promotion to this gateway, and hands the disk to another.
// Until it restarts, this gateway then takes the disk only if no other can serve it.
func (e *Export) Demote(ctx context.Context) error {
	return e.gateway.command(ctx, func(s *session) error { return e.demote(ctx, s) })
}

func (e *Export) demote(ctx context.Context, session *session) error {
	g := e.gateway
	if now, _ := e.now(); now.held != nil {
		if err := e.checkNoStranger(session); err != nil {
			return err
		}
		if !e.awaitHeir(ctx) {
			return errcode.Unavailable.Errorf("no other gateway can take it, or none that its hosts reach with the same access")
		}
	}
	_, err := e.edit(session, func(r *record) error {
		if r.Promoted == g.Self.Server {
			r.Promoted = 0
		}
		if r.Next == session.Name() {
			r.Next = ""
		}
		return nil
	})
	if err != nil {
		return err
	}
	e.set(func() { e.demoted, e.forced = true, false })
	return g.await(ctx, func(*view) bool { return e.held == nil })
}

// awaitHeir allows for a host that has just logged in to another gateway, which takes a moment to say so.
func (e *Export) awaitHeir(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*pollInterval)
	defer cancel()
	return e.gateway.await(ctx, func(*view) bool { return e.hasHeir(e.view(), e.record) }) == nil
}

// hasHeir reports whether a demotion would move the disk.
func (e *Export) hasHeir(v diskView, r record) bool {
	bids := slices.Clone(v.bids)
	own := slices.IndexFunc(bids, func(b bid) bool { return b.client == v.client() })
	if own < 0 {
		return false
	}
	bids[own].Rank, bids[own].Pinned = demoted, false
	heirs := candidates(bids, bids[own])
	return len(heirs) > 0 && !slices.ContainsFunc(heirs, func(b bid) bool { return b == bids[own] || r.contradicts(b.server, bids[own].server) })
}

// WillLeave reports whether more of the disk's hosts reach another gateway, so that it will not stay here.
func (e *Export) WillLeave() bool {
	_, v := e.now()
	own := bid{client: v.client()}
	e.set(func() { own.offer = e.offer() })
	return slices.ContainsFunc(candidates(v.bids, own), func(b bid) bool { return b.Hosts > own.Hosts })
}
