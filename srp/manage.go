package srp

import (
	"sync/atomic"

	"github.com/srptd/srptd/internal/iu"
	"github.com/srptd/srptd/scsi"
)

// barrier runs done, on any goroutine, when its last hold is released.
type barrier struct {
	holds atomic.Int32
	done  func()
}

func (b *barrier) hold() { b.holds.Add(1) }

func (b *barrier) release() {
	if b.holds.Add(-1) == 0 {
		b.done()
	}
}

func (t *task) releaseWaiters() {
	for _, b := range t.waiters {
		b.release()
	}
	t.waiters = nil
}

// manage serves task management. A host reuses an aborted task's memory as soon as it
// has the response, so the response waits until that task's RDMA has ended.
func (c *channel) manage(t *task, msg []byte) error {
	request, err := iu.ParseTaskMgmt(msg)
	if err != nil {
		return err
	}
	t.state, t.LUN = managing, request.LUN
	drained := &barrier{done: func() {
		c.inbox.call(func() {
			c.respond(t, &iu.Rsp{HasResponse: true, Response: perform(c.session.nexus, request)})
		})
	}}
	drained.hold()
	defer drained.release()

	switch request.Function {
	case iu.AbortTask:
		tagged := func(t *task) bool { return t.tag == request.TaskTag }
		if c.live.find(request.TaskTag) == nil { // in SAM a tag belongs to the nexus, not to a channel
			c.abortOnSiblings(drained, tagged)
		}
		// A response that is on its way here arrives before ours in any case.
		c.abortAndDrain(drained, func(t *task) bool { return tagged(t) && t.state != responding })
	case iu.AbortTaskSet, iu.ClearTaskSet, iu.ResetLUN:
		nexus := c.session.nexus
		wanted, _ := nexus.Resolve(request.LUN)
		onLUN := func(t *task) bool {
			lun, _ := nexus.Resolve(t.LUN)
			return lun == wanted
		}
		c.abortOnSiblings(drained, onLUN)
		c.abortAndDrain(drained, onLUN)
	}
	return nil
}

// abortAndDrain aborts the commands that match, and holds b while any of them is on the wire.
func (c *channel) abortAndDrain(b *barrier, match func(*task) bool) {
	for _, t := range c.tasks {
		if !match(t) {
			continue
		}
		c.abort(t)
		if t.transferring() {
			b.hold()
			t.waiters = append(t.waiters, b)
		}
	}
}

// abortOnSiblings has the nexus's other channels call abortAndDrain. One that has stopped has nothing left to abort.
func (c *channel) abortOnSiblings(b *barrier, match func(*task) bool) {
	for _, sibling := range c.server.channelsOf(c.session.key) {
		b.hold()
		if sibling == c || !sibling.inbox.call(func() {
			sibling.abortAndDrain(b, match)
			b.release()
		}) {
			b.release()
		}
	}
}

// perform does the disk's part of a function, after this nexus's own tasks are aborted.
func perform(nexus *scsi.Nexus, request iu.TaskMgmt) iu.ResponseCode {
	var found bool
	switch request.Function {
	case iu.AbortTask:
		return iu.FunctionComplete // also for a task that is unknown or has finished
	case iu.AbortTaskSet:
		_, found = nexus.Resolve(request.LUN)
	case iu.ClearTaskSet:
		found = nexus.ClearTaskSet(request.LUN)
	case iu.ResetLUN:
		found = nexus.ResetLUN(request.LUN)
	default: // CLEAR ACA too, since no disk supports ACA
		return iu.FunctionUnsupported
	}
	if !found {
		return iu.FunctionFailed
	}
	return iu.FunctionComplete
}
