package gateway

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/ceph/rbd"
)

// failoverLimit leaves Ceph a second of the 7 to store the blocklist entry, which the model does at once.
const failoverLimit = 6 * time.Second

func TestDisksSpreadAndStay(t *testing.T) {
	simulate(t, 6, func(r *rig) {
		a := r.start(1)
		r.wantOwned(0, map[*machine]int{a: 6})
		b, c := r.start(2), r.start(3)
		r.wantOwned(15*time.Second, map[*machine]int{a: 2, b: 2, c: 2})
		r.wantNoMove(func() {})
		r.wantNoFence()
		if opens, _ := r.history(); opens != 10 {
			r.Errorf("%d openings, want 6 and 4 moves", opens)
		}
		for i, s := range a.exports {
			owner := s.Status().Owner
			if s.image != c.exports[i].image || owner != c.exports[i].Status().Owner || !r.machines[owner-1].disks[i].usable() {
				r.Errorf("the gateways disagree about disk %d", i)
			}
		}
	})
}

func TestOnlyChangesAreSent(t *testing.T) {
	simulate(t, 30, func(r *rig) {
		a, b := r.start(1), r.start(2)
		time.Sleep(2 * time.Second)
		r.ceph.locked(func() { r.ceph.largest = 0 })
		r.check(b.exports[7].Promote(r.Context(), false))
		r.within(time.Second, "the news", func() bool { return a.exports[7].Status().Owner == 2 })
		r.ceph.locked(func() {
			if r.ceph.largest > 500 {
				r.Errorf("moving one disk took a message of %d bytes", r.ceph.largest)
			}
		})
	})
}

func TestTakeoverAndReturn(t *testing.T) {
	simulate(t, 6, func(r *rig) {
		a, b, c := r.start(1), r.start(2), r.start(3)
		r.wantOwned(time.Minute, map[*machine]int{a: 2, b: 2, c: 2})
		a.link.shut()
		r.wantOwned(failoverLimit, map[*machine]int{b: 3, c: 3})
		if _, fences := r.history(); fences != 2 {
			r.Errorf("%d fences, want one by each heir", fences)
		}
		r.wantOwned(5*time.Second, map[*machine]int{a: 0}) // it keeps hosts from waiting on it
		a.link.open()
		r.wantOwned(time.Minute, map[*machine]int{a: 2, b: 2, c: 2})
		r.wantNoMove(func() {})
	})
}

func TestStartAfterACrash(t *testing.T) {
	simulate(t, 2, func(r *rig) {
		r.start(1).link.shut()
		began, again := time.Now(), r.start(1)
		if took := time.Since(began); again.owned() != 2 || took > 6*time.Second {
			r.Errorf("it has %d disks after %v", again.owned(), took)
		}
		again.link.shut()
		r.wantOwned(failoverLimit, map[*machine]int{r.start(2): 2}) // which has never heard the owner
	})
}

func TestHandOver(t *testing.T) {
	simulate(t, 4, func(r *rig) {
		a, b := r.start(1), r.start(2)
		r.check(a.HandOver(r.Context()))
		r.wantOwned(time.Second/5, map[*machine]int{a: 0, b: 4})
		a.stop()
		r.check(b.HandOver(r.Context()))
		r.wantOwned(0, map[*machine]int{b: 4}) // the last serves until it stops
		b.stop()
		r.wantOwned(0, map[*machine]int{r.start(3): 4})
		r.wantNoFence()
	})
}

func TestSlowCephMovesNothing(t *testing.T) {
	simulate(t, 3, func(r *rig) {
		a, b, c := r.start(1), r.start(2), r.start(3)
		spread := map[*machine]int{a: 1, b: 1, c: 1}
		r.wantOwned(time.Minute, spread)
		r.wantNoMove(func() {
			for _, stall := range []time.Duration{2 * time.Second, 9 * time.Second, 5 * time.Minute} {
				r.ceph.all.link.shut()
				time.Sleep(stall)
				r.ceph.locked(func() { clear(r.ceph.object(meetingObject).watchers) })
				b.link.shut() // one is slower than the others to find its way back
				r.ceph.all.link.open()
				time.Sleep(5 * time.Second)
				b.link.open()
				time.Sleep(5 * time.Second)
			}
			for _, latency := range []time.Duration{400 * time.Millisecond, 1500 * time.Millisecond, 5 * time.Second, time.Millisecond} {
				r.ceph.locked(func() { r.ceph.latency = latency })
				time.Sleep(5 * time.Minute)
			}
		})
		r.wantOwned(0, spread)
	})
}

func TestPreferPromoteAndDemote(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a := r.start(1)
		if err := a.exports[0].Demote(r.Context()); err == nil {
			r.Error("a lone gateway was demoted")
		}
		b, c := r.start(2), r.start(3)
		b.exports[0].Configure(Settings{Preferred: true})
		r.wantOwned(15*time.Second, map[*machine]int{b: 1})
		r.check(c.exports[0].Promote(r.Context(), false))
		r.wantOwned(0, map[*machine]int{b: 0, c: 1})
		r.wantNoMove(func() {})

		c.stop()
		r.wantOwned(time.Second, map[*machine]int{b: 1})
		c = r.start(3)
		r.wantOwned(time.Minute, map[*machine]int{c: 1})
		r.check(c.exports[0].Demote(r.Context()))
		r.wantOwned(time.Second, map[*machine]int{b: 1, c: 0})
		r.wantNoMove(func() { a.exports[0].Configure(Settings{Preferred: true}) }) // the gateways' files disagree
		r.wantNoFence()
	})
}

// The takeover's swap of the record would erase the request.
func TestPromoteDuringATakeover(t *testing.T) {
	for delay := time.Duration(0); delay < failoverLimit; delay += 500 * time.Millisecond {
		simulate(t, 1, func(r *rig) {
			a, b := r.start(1), r.start(2)
			a.setHosts("A")
			var lock rbd.Lock
			r.ceph.locked(func() {
				lock = r.ceph.object("header.0").lock
				r.ceph.fences = append(r.ceph.fences, fence{lock.Address, time.Now()})
			})
			time.Sleep(delay)
			ctx, cancel := context.WithTimeout(r.Context(), 2*failoverLimit)
			defer cancel()
			r.check(b.exports[0].Promote(ctx, true))
		})
	}
}

func TestOwnerFollowsTheHosts(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, b := r.start(1), r.start(2)
		a.exports[0].Configure(Settings{Preferred: true})
		b.setHosts("A", "B")
		r.wantOwned(8*time.Second, map[*machine]int{b: 1})
		r.wantNoMove(func() { a.setHosts("A") })
		a.setHosts("A", "B")
		r.wantOwned(15*time.Second, map[*machine]int{a: 1})
		r.wantNoMove(func() {
			a.setHosts()
			time.Sleep(3 * time.Second)
			a.setHosts("A", "B")
		})
	})
}

func TestPlacementKnowsWhichHosts(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, b := r.start(1), r.start(2)
		a.setHosts("A")
		r.wantNoMove(func() { b.setHosts("B", "C") })
		b.setHosts("A", "B")
		r.wantOwned(8*time.Second, map[*machine]int{b: 1})

		a.setHosts("A", "C")
		r.wantError(a.exports[0].Promote(r.Context(), false), "B would lose the disk")
		r.wantError(b.exports[0].Demote(r.Context()), "no other gateway")
		a.setHosts("A")
		r.check(a.exports[0].Promote(r.Context(), true))
		r.wantNoMove(func() {})
		r.wantNoMove(func() { a.setHosts("A", "B") }) // This ends the force.
		a.setHosts("A")
		r.wantOwned(8*time.Second, map[*machine]int{b: 1})
	})
}

func TestAPromotionDuringAMoveCutsNoHostOff(t *testing.T) {
	for delay := time.Duration(0); delay < 100*time.Millisecond; delay += 10 * time.Millisecond {
		simulate(t, 1, func(r *rig) {
			a, b, c := r.start(1), r.start(2), r.start(3)
			a.setHosts("A")
			b.setHosts("A")
			time.Sleep(pollInterval)
			r.check(a.exports[0].Demote(r.Context()))
			time.Sleep(delay)
			r.wantError(c.exports[0].Promote(r.Context(), false), "A would lose the disk")
		})
	}
}

func TestUnsteadyGatewayGetsItsDiskEverMoreSeldom(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, _ := r.start(1), r.start(2)
		a.exports[0].Configure(Settings{Preferred: true})
		for range 30 {
			a.link.shut()
			time.Sleep(15 * time.Second)
			a.link.open()
			time.Sleep(30 * time.Second)
		}
		if opens, _ := r.history(); opens > 6 {
			r.Errorf("the disk was opened %d times", opens)
		}
	})
}

func TestTwins(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a := r.start(1)
		for _, id := range []string{"another seed", a.Self.ID} {
			twin := r.connect(1, id)
			if _, err := twin.find(0); !errors.Is(err, ErrTwin) {
				r.Errorf("got %v", err)
			}
			_, err := twin.find(1) // no other gateway has this one
			r.check(err)
			r.wantNoMove(func() { twin.export(a.exports[0].image).Join() }) // as if they had started together
			if problem := twin.exports[0].Status().Problem; !errors.Is(problem, ErrTwin) || a.exports[0].Status().Problem != nil {
				r.Errorf("got %v", problem)
			}
			twin.stop()
		}
	})
}

func TestStrangersLockIsLeftAlone(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, b := r.start(1), r.start(2)
		a.link.shut()
		setLock := func(lock rbd.Lock) { r.ceph.locked(func() { r.ceph.object("header.0").lock = lock }) }
		r.wantNoMove(func() { setLock(rbd.Lock{Client: "client.qemu", Address: "there"}) })
		if err := b.exports[0].Promote(r.Context(), false); err == nil || !strings.Contains(err.Error(), "client.qemu at there") {
			r.Errorf("got %v", err)
		}
		setLock(rbd.Lock{})
		r.wantOwned(2*maxRest, map[*machine]int{b: 1})
	})
}

func TestFenceThatOnlyTheHeaderKnowsOfLeavesNoLock(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, b := r.start(1), r.start(2)
		r.ceph.locked(func() {
			header := r.ceph.object("header.0")
			r.ceph.mapDelay, r.ceph.fences, header.epoch = 10*time.Second, []fence{{header.lock.Address, time.Now()}}, 1
		})
		r.check(a.HandOver(r.Context()))
		r.wantOwned(time.Minute, map[*machine]int{b: 1})
	})
}

func TestCommandsOutlastAFenceThatHasNotBeenNoticed(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, b := r.start(1), r.start(2)
		fence := func(m *machine) {
			s, err := m.awaitSession(r.Context())
			r.check(err)
			r.ceph.locked(func() { r.ceph.fences = append(r.ceph.fences, fence{s.Address(), time.Now()}) })
		}
		fence(b)
		r.check(b.exports[0].Promote(r.Context(), false))
		r.wantOwned(failoverLimit, map[*machine]int{b: 1})
		fence(a)
		r.check(a.exports[0].Demote(r.Context()))
		fence(a)
		r.check(a.exports[0].Lift(r.Context(), RevokedAccess))
	})
}

func TestBlocklistedAddress(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a := r.start(1)
		r.ceph.locked(func() { r.ceph.barred = true })
		time.Sleep(10 * reconnectPause)
		if problem := a.exports[0].Status().Problem; problem == nil || !strings.Contains(problem.Error(), "blocklist") {
			t.Errorf("got %v", problem)
		}
		r.ceph.locked(func() {
			if r.ceph.barred = false; r.ceph.clients > 2*12 {
				t.Errorf("it connected %d times", r.ceph.clients)
			}
		})
		r.wantOwned(failoverLimit, map[*machine]int{a: 1})
	})
}

// A full pool would refuse the growth.
func TestTakeoverDoesNotGrowTheRecord(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, b := r.start(1), r.start(2)
		r.check(a.exports[0].Save([]byte(`""`)))
		r.check(a.exports[0].Save(fmt.Appendf(nil, "%q", strings.Repeat("x", strings.Count(r.stored("0"), "\n")))))
		before := len(r.stored("0"))
		a.link.shut()
		r.wantOwned(failoverLimit, map[*machine]int{b: 1})
		if after := len(r.stored("0")); after != before {
			t.Errorf("it grew from %d to %d bytes", before, after)
		}
	})
}

func TestFaults(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, b := r.start(1), r.start(2)
		a.disks[0].locked(func() { a.disks[0].fault, a.disks[0].refusal = errBroken, errBroken })
		r.wantOwned(3*time.Second, map[*machine]int{b: 1})
		if err := a.exports[0].Promote(r.Context(), false); !errors.Is(err, errBroken) {
			r.Errorf("got %v", err)
		}
		r.wantOwned(time.Second, map[*machine]int{b: 1})
	})
}

func TestStandbyUsesTheOwner(t *testing.T) {
	simulate(t, 1, func(r *rig) {
		a, b, dead := r.start(1), r.start(2), r.start(3)
		dead.link.shut()
		owner, standby := a.exports[0], b.exports[0]
		began := time.Now()
		if reply, err := standby.Ask(r.Context(), []byte("hello")); string(reply) != "hello!" || time.Since(began) > time.Second/10 {
			r.Errorf("got %q and %v after %v", reply, err, time.Since(began))
		}
		standby.Configure(Settings{LeastSize: 2 << 20})
		r.check(standby.Settled(r.Context()))
		if a.disks[0].Size() != 2<<20 || b.disks[0].Size() != 2<<20 {
			r.Error("the disk has not grown")
		}

		const state = `{"key":1}`
		r.check(owner.Save([]byte(state)))
		r.within(3*time.Second, "the news", func() (heard bool) {
			b.disks[0].locked(func() { heard = b.disks[0].saved == state })
			return heard
		})
		if standby.Save([]byte("{}")) == nil {
			r.Error("a standby saved")
		}

		r.ceph.locked(func() { r.ceph.mapDelay = time.Hour })
		a.link.shut()
		saved := make(chan error)
		go func() { saved <- owner.Save([]byte("{}")) }()
		r.wantOwned(failoverLimit, map[*machine]int{b: 1})
		a.link.open()
		if err := <-saved; err == nil {
			r.Error("a deposed owner saved")
		}
		if got, err := standby.Load(); string(got) != state {
			r.Errorf("got %s and %v", got, err)
		}
	})
}

// Each gateway is frozen at any point of its work, for times around the limit, while OSDs hear late of fences.
// The fake fails the test if a stale write lands.
func TestNoStaleWriteLands(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, 3, func(r *rig) {
				random := rand.New(rand.NewPCG(seed, 0))
				r.ceph.mapDelay, r.ceph.latency = 20*time.Second, 150*time.Millisecond
				all := []*machine{r.start(1), r.start(2), r.start(3)}
				for range 250 {
					switch m := all[random.IntN(len(all))]; random.IntN(9) {
					case 0, 1:
						m.link.shut()
					case 2:
						m.toOSD[random.IntN(osdCount)].shut()
					case 3:
						[]*gate{&m.monitor, &m.data}[random.IntN(2)].shut()
					case 4, 5, 6, 7:
						m.heal()
					default:
						s := m.exports[random.IntN(r.images)]
						go func() {
							ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
							defer cancel()
							_ = s.Promote(ctx, false) // its owner may be frozen
						}()
					}
					time.Sleep(time.Duration(random.Int64N(int64(6 * time.Second))))
				}
				for _, m := range all {
					m.heal()
				}
				time.Sleep(time.Minute)
				r.within(2*maxRest, "one owner for each disk", func() bool {
					for i, s := range all[0].exports {
						if owner := s.Status().Owner; owner == 0 || !all[owner-1].disks[i].usable() {
							return false
						}
					}
					return all[0].owned()+all[1].owned()+all[2].owned() == r.images
				})
				if _, fences := r.history(); fences < 5 {
					r.Errorf("only %d fences were tried", fences)
				}
			})
		})
	}
}
