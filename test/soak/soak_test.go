package soak

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/wire/iu"
	"github.com/srptd/srptd/test/program"
)

var (
	soakDuration = flag.Duration("soak.duration", 0, "how long TestSoak goes on, beyond its least number of logins and reloads")
	soakPause    = flag.Duration("soak.pause", time.Millisecond, "each host's rest between steps")
)

// With this many, a leak of a few kilobytes from each passes the tolerances even in the short form.
const leastLogins, leastReloads = 400, 100

type soak struct {
	*daemon
	hosts                          []*host
	logins, drops, aborts, reloads atomic.Int64
	paths                          atomic.Int64 // logins as an initiator that is new
}

func TestSoak(t *testing.T) {
	s := &soak{daemon: newDaemon(t)}
	s.start()
	for number := range 4 {
		s.hosts = append(s.hosts, newHost(s.daemon, number))
	}
	s.work(0, leastLogins/4, leastReloads/4) // what is set up once, at first use, is no leak
	start, err := s.meter.AtRest()
	check(t, err)
	remembered := func() int64 { return program.RecordsHeap(s.paths.Load(), s.reloads.Load()/3) }
	before := remembered()
	s.work(*soakDuration, leastLogins, leastReloads)
	end, err := s.meter.ReturnsTo(start.WithHeap(remembered()-before), patience)

	reads, writes := 0, 0
	for _, h := range s.hosts {
		reads, writes = reads+h.reads, writes+h.writes
	}
	t.Logf("%d writes, %d checked reads, %d logins, %d abrupt disconnects, %d aborts and resets, %d reloads\nstart: %v\nend:   %v",
		writes, reads, s.logins.Load(), s.drops.Load(), s.aborts.Load(), s.reloads.Load(), start, end)
	check(t, err)
}

// work leaves the daemon as it found it: with the usual file, and nobody logged in.
func (s *soak) work(duration time.Duration, logins, reloads int64) {
	t, end := s.t, time.Now().Add(duration)
	logins, reloads = logins+s.logins.Load(), reloads+s.reloads.Load()
	more := func() bool {
		return !t.Failed() && (time.Now().Before(end) || s.logins.Load() < logins || s.reloads.Load() < reloads)
	}
	ctx, cancel := context.WithTimeout(t.Context(), duration+4*patience)
	defer cancel()
	var hosts sync.WaitGroup
	defer hosts.Wait()
	for number, h := range s.hosts {
		hosts.Go(func() {
			if err := s.keepBusy(ctx, h, number > 0, more); err != nil {
				t.Errorf("host %d: %v", number, err)
			}
		})
	}
	for more() {
		s.reloadThrice()
	}
	hosts.Wait()
	if t.Failed() {
		t.FailNow()
	}

	// Before they leave, since a logout would free what a channel had lost track of.
	waitFor(t, "idle hosts to hold no buffers", func() bool {
		usage, err := s.meter.Now()
		check(t, err)
		return usage[program.BuffersUsed] == 0
	})
	for _, h := range s.hosts {
		h.disconnect()
	}
	waitFor(t, "the sessions to end and their memory to be freed", func() bool {
		status := s.status()
		return len(status.Sessions) == 0 && status.BufferBytesMapped == 0
	})
}

func (s *soak) keepBusy(ctx context.Context, h *host, restless bool, more func() bool) error {
	err := h.logIn(ctx)
	for ; err == nil && more(); time.Sleep(*soakPause) {
		switch choice := h.random.IntN(10); {
		case choice < 3 && restless:
			err = s.logInAgain(ctx, h)
		case choice == 3:
			functions := []iu.Function{iu.AbortTask, iu.AbortTask, iu.AbortTaskSet, iu.ResetLUN}
			err = h.abortWrite(functions[h.random.IntN(len(functions))])
			s.aborts.Add(1)
		default:
			err = h.step()
		}
	}
	if err != nil {
		return err
	}
	return h.verifyAll()
}

func (s *soak) logInAgain(ctx context.Context, h *host) error {
	s.logins.Add(1)
	old := h.Channel
	switch h.random.IntN(4) {
	case 0: // a logout, and back as another initiator
		old.Send(iu.AppendHeader(nil, iu.TypeInitiatorLogout, 0))
		for msg, err := old.Receive(); err == nil; msg, err = old.Receive() {
			if kind, _, _ := iu.ParseHeader(msg); kind != iu.TypeCredReq { // One may have been on its way.
				return fmt.Errorf("%w to a logout: %x", errWrong, msg)
			}
		}
		old.Close()
		h.ext++
		s.paths.Add(1)
	case 1: // as Linux leaves
		old.Close()
		h.ext++
		s.paths.Add(1)
	case 2: // cut off with commands in flight
		s.drops.Add(1)
		h.submit(h.mixture())
		_ = old.Flush() // the connection is about to go anyway
		old.Close()
	default: // the new login has to end the old one, and its commands
		s.drops.Add(1)
		h.submit(h.mixture())
		_ = old.Flush()
		defer old.Close()
	}
	return h.logIn(ctx)
}

// reloadThrice adds a disk, a LUN, a target and a listener, fails to add more, and takes them away.
// The names never repeat, so that whatever is kept by name piles up.
func (s *soak) reloadThrice() {
	name := fmt.Sprint("extra", s.reloads.Add(3))
	lun := fmt.Sprintf("3 = %q", name)
	extra := fmt.Sprintf(`
listen "tcp" { address = "127.0.0.2:0" }
disk %[1]q {
  type = "memory"
  size = "1MiB"
}
target %[1]q {
  initiator "local" {
    addresses = ["127.0.0.1"]
    luns      = { 0 = %[1]q, 1 = "file" }
  }
}
`, name)
	const doomed = `
disk "opens" {
  type = "memory"
  size = "1MiB"
}
disk "will-not-open" { path = "missing.img" }
`
	for _, c := range []struct {
		blocks, luns string
		refused      bool
	}{{extra, lun, false}, {extra + doomed, lun, true}, {"", "", false}} {
		s.configure(c.blocks, c.luns)
		if err := s.reload(); (err != nil) != c.refused {
			s.t.Errorf("a reload gave %v; want a refusal: %v", err, c.refused)
		}
		time.Sleep(10 * *soakPause)
	}
}
