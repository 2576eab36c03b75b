package srp

import (
	"math"
	"slices"
	"time"

	"github.com/srptd/srptd/internal/iu"
	"github.com/srptd/srptd/internal/rdma"
)

const (
	// logoutGrace is how long a T_LOGOUT may take to leave before the connection is cut.
	logoutGrace = time.Second
	logoutID    = math.MaxUint64
)

// farewell is a decision to end a channel.
type farewell struct {
	reason iu.LogoutReason
	cause  error
	grace  time.Duration
	silent bool // send no T_LOGOUT
	fault  bool // the host did something wrong
}

// logOut ends channels, and returns when all of them have stopped.
func logOut(channels []*channel, f farewell) {
	for _, c := range channels {
		c.inbox.call(func() { c.end(f) })
	}
	for _, c := range channels {
		<-c.stopped
	}
}

// end aborts every command at once. The channel's loop then stops it.
func (c *channel) end(f farewell) {
	if c.farewell != nil {
		return
	}
	c.farewell = &f
	for _, t := range c.tasks {
		c.abort(t)
	}
}

func (c *channel) violation(reason iu.LogoutReason, cause error) {
	c.end(farewell{reason: reason, cause: cause, grace: logoutGrace, fault: true})
}

// stop takes apart a channel that has ended.
func (c *channel) stop() {
	defer c.server.running.Done()
	c.disconnect()
	c.inbox.close()
	c.readMail()
	if c.watchdog != nil {
		c.watchdog.Stop()
	}
	for _, t := range c.tasks {
		t.releaseWaiters()
		if t.state != running {
			t.giveBuffers()
		}
	}
	c.server.leave(c)
	close(c.stopped)

	// A store may still be using a task's buffers, or the immediate data in its receive slot.
	for slices.ContainsFunc(c.tasks, func(t *task) bool { return t.state == running }) {
		c.inbox.awaitFinished()
		c.readMail()
	}
	for _, q := range c.queues {
		q.buffers.Close()
	}
	c.conn.Close()
}

// disconnect says farewell, and returns once the connection touches no more memory.
func (c *channel) disconnect() {
	events := make([]rdma.Event, pollBatch)
	if f := c.farewell; c.heard && !f.silent {
		c.conn.Send(iu.TargetLogout{Reason: f.reason}.Append(c.reply[:0]), logoutID)
		count, err := c.conn.Poll(events, false)
		timer := time.AfterFunc(f.grace, c.conn.Disconnect)
		for err == nil && !slices.ContainsFunc(events[:count], func(e rdma.Event) bool { return e.ID == logoutID }) {
			count, err = c.conn.Poll(events, true)
		}
		timer.Stop()
	}
	c.conn.Disconnect()
	for {
		if _, err := c.conn.Poll(events, true); err != nil {
			return
		}
	}
}
