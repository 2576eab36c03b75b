//go:build cgo

package verbs

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// An interrupt and a wake-up take longer than a small command does, so a connection looks for
// completions a few more times before it sleeps. Between looks it offers its CPU to any thread that wants it.
const (
	spinLooks   = 500 // a few hundred microseconds
	maxSpinners = 4

	// A transfer above bulkTransfer takes too long to wait for, so spinning rests for bulkRest messages.
	bulkTransfer = 64 << 10
	bulkRest     = 16

	// A look this slow gave a time slice away. If several spins in a row do, the CPU is so busy that a sleeper is served sooner.
	slowLook  = time.Millisecond
	slowSpins = 4
	slowRest  = 100 * time.Millisecond
)

// spinning counts the connections that spin. Like the CPUs that it shares out, it belongs to the process.
var spinning atomic.Int32

type spinner struct {
	limit     int32
	epoch     time.Time
	restUntil time.Duration
	restSends int
	slow      int // spins in a row
}

func newSpinner() spinner {
	return spinner{limit: int32(min(runtime.GOMAXPROCS(0)/2, maxSpinners)), epoch: time.Now()}
}

func (s *spinner) noteTransfer(size int) {
	if size > bulkTransfer {
		s.restSends = bulkRest
	}
}

func (s *spinner) noteSend() { s.restSends = max(s.restSends-1, 0) }

// spin counts the completions that it found.
func (c *conn) spin(room int) (found int) {
	s := &c.spinner
	now := time.Since(s.epoch)
	if n := spinning.Load(); s.restSends > 0 || now < s.restUntil || n >= s.limit || !spinning.CompareAndSwap(n, n+1) {
		return 0
	}
	defer spinning.Add(-1)
	for looks := 0; looks < spinLooks && found == 0 && !c.sleeper.Due(); looks++ {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		found = c.exchange(room)
		before := now
		if now = time.Since(s.epoch); now-before > slowLook {
			if s.slow++; s.slow >= slowSpins {
				s.restUntil = now + slowRest
			}
			return found
		}
	}
	s.slow = 0
	return found
}
