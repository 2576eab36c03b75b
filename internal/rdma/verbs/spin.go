//go:build cgo

package verbs

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// spinLimit is how long a connection looks for work before it sleeps.
	spinLimit = time.Millisecond
	// A spin that overruns found no work in time, or gave its CPU to a thread that kept it.
	// Either way sleeping is better for now, so the connection does not spin for this many times as long.
	restFactor = 16
)

// spin looks for completions again, since an interrupt and a wake-up take longer than a small command does.
// Between looks it offers its CPU to any thread that wants it. Only a busy connection with a thread of its own spins.
func (c *conn) spin(room int) (found int) {
	s := c.sleeper
	began := time.Since(s.epoch)
	if !s.hasThread || began < c.restUntil || pollingOff.Load() {
		return 0
	}
	for found == 0 && !s.Due() {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		found = c.exchange(room)
		now := time.Since(s.epoch)
		if now-began > spinLimit {
			c.restUntil = now + restFactor*(now-began)
			break
		}
	}
	return found
}
