package scsi

import (
	"context"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// slowState saves only while its gate is open.
type slowState struct {
	savedState
	gate chan struct{}
}

func (s *slowState) Save(state []byte) error {
	<-s.gate
	return s.savedState.Save(state)
}

func TestAbortIsTooLateForAChangeThatIsBeingSaved(t *testing.T) {
	aborts := map[string]func(sender, other host, r *result){
		"reset":      func(_, other host, _ *result) { other.ResetLUN(0); other.attentions("06/29/03") },
		"abort":      func(_, _ host, r *result) { r.Abort() },
		"nexus loss": func(sender, _ host, _ *result) { sender.Close() },
	}
	for name, change := range map[string]call{"APTPL": prOut(0, 0, 0, 1, 0x01), "no APTPL": register(0, 1), "mode": selectControl(0x02, 0x08)} {
		for how, abort := range aborts {
			t.Run(name+"/"+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					gate := make(chan struct{})
					options := DiskOptions{Reservations: &slowState{gate: gate}}
					d := newDisk(t, newModel(8), options)
					a, b := connect(t, hostID(1), d), connect(t, hostID(2), d)
					r := a.is(a.begin(change), pending)
					abort(a, b, r)
					synctest.Wait()
					a.is(r, pending)
					close(gate)
					synctest.Wait()
					a.is(r, good)
					for _, h := range []host{b, connect(t, hostID(2), newDisk(t, newModel(8), options))} { // now, and after a restart
						if name == "mode" {
							h.do(testUnitReady)
							h.expect(writeOne, "07/27/02")
						} else {
							h.gets(readKeys, unhex("00000001 00000008 %016x", 1))
						}
					}
				})
			})
		}
	}
}

func TestFailedSaveFailsNoCommandThatNeedsNone(t *testing.T) {
	saved := &savedState{err: syscall.ENOSPC}
	d := newDisk(t, newModel(8), DiskOptions{Reservations: saved})
	a, b := connect(t, hostID(1), d), connect(t, hostID(2), d)
	a.expect(prOut(0, 0, 0, 1, 0x01), "04/44/00")
	a.must(register(0, 1))
	a.must(reserving(1, 3))
	b.expect(writeOne, conflict)

	saved.err = nil
	a.must(prOut(0, 0, 1, 1, 0x01))
	saved.err = syscall.ENOSPC
	a.expect(releasing(1, 3), "04/44/00")
	a.must(reserving(1, 3)) // which it holds already
}

func TestFenceWithoutAPTPLOutlivesARestart(t *testing.T) {
	options := DiskOptions{Reservations: new(savedState)}
	restart := func() (a, b host) {
		d := newDisk(t, newModel(8), options)
		return connect(t, hostID(1), d), connect(t, hostID(2), d)
	}
	a, victim := restart()
	a.must(register(0, 1))
	victim.must(register(0, 2))
	victim.must(reserving(2, 5))
	a.must(prOut(5, 5, 1, 2, 0))

	a, victim = restart()
	victim.expect(writeOne, conflict)
	a.must(writeOne)
	a.gets(readKeys, unhex("00000003 00000008 0000000000000001"))
}

func TestReservationsOutliveTheStore(t *testing.T) {
	twoHosts(t, func(t *testing.T, m *model, d *Disk, a, b host) {
		a.must(register(0, 1))
		a.must(reserving(1, 3))
		resume := m.hang("write", 0)
		running, waiting := a.begin(write10(0, blocksOf(1, 1))), a.begin(swap(0, blocksOf(1, 1), blocksOf(2, 1)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if d.Detach(ctx) == nil || d.Attach(newModel(8)) == nil {
			t.Fatal("the disk got another store with a write inside the first")
		}
		resume()
		a.is(running, good)
		a.is(waiting, "02/04/03")
		if !m.closed || m.afterPowerCut()[0] != 1 {
			t.Fatal("the store was not flushed and closed")
		}
		if err := d.Attach(newModel(8)); err != nil {
			t.Fatal(err)
		}
		b.attentions("06/28/00", "06/2a/09")
		b.expect(read10(0, 1), conflict)
	})
}

func TestOperatorSeesAndClearsReservations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		saved := &slowState{gate: make(chan struct{}, 4)}
		d := newDisk(t, newModel(8), DiskOptions{Reservations: saved})
		a, b := connect(t, hostID(1), d), connect(t, hostID(2), d)
		for range cap(saved.gate) { // two saves for each change
			saved.gate <- struct{}{}
		}
		a.must(prOut(0, 0, 0, 7, 0x01))
		a.must(reserving(7, 3))
		a.must(writeOne)
		b.expect(writeOne, conflict)
		want := Reservations{Generation: 1, APTPL: true, Type: 3, Registrations: []Registration{{Nexus: hostID(1), Key: 7, Holder: true}}}
		if got := d.Reservations(); !reflect.DeepEqual(got, want) || d.Stats().Conflicts != 1 {
			t.Errorf("got %+v and %d conflicts", got, d.Stats().Conflicts)
		}
		if writes := d.lastWrites(); len(writes) != 1 || !writes[hostID(1)].Equal(time.Now()) {
			t.Errorf("the last writes are %v", writes)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := d.ClearReservations(ctx); err == nil || !strings.Contains(err.Error(), "not saved in time") {
			t.Errorf("with the save hung: %v", err)
		}
		close(saved.gate)
		synctest.Wait()
		a.attentions("06/2a/03")
		b.must(writeOne)
		connect(t, hostID(2), newDisk(t, newModel(8), DiskOptions{Reservations: saved})).must(writeOne)
	})
}
