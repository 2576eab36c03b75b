package srp

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/srptd/srptd/internal/async"
	"github.com/srptd/srptd/internal/iu"
	"github.com/srptd/srptd/internal/rdma"
	"github.com/srptd/srptd/scsi"
)

const pollBatch = 64

// channel is one connection. Its goroutine owns all of it but the inbox and the counts,
// and never waits for a disk.
type channel struct {
	server          *Server
	session         *session
	conn            rdma.Conn
	immediateOffset int // 0 if immediate data was not granted
	counts          channelCounts
	inbox           inbox
	mail            mail
	batch           *async.Batch  // the store requests that its commands have started
	stopped         chan struct{} // closed once its RDMA has ended and its tasks are aborted

	tasks   []*task // every one ever made; a task's ID is its place here, from 1
	spare   []*task
	live    liveTasks
	queues  map[*scsi.Disk]*queue // nil is the disk of every LUN that has none
	backlog []*queue              // those in which tasks wait

	credits       int // what the host has, once it gets all that we have sent
	owed          int // reposted receives that it has not been told of
	creditReqOpen bool

	heard    bool // until then the host may have no receive posted
	farewell *farewell
	watchdog *time.Timer
	watching bool
	reply    [responseLength]byte
}

func newChannel(s *Server, conn rdma.Conn) *channel {
	c := &channel{server: s, conn: conn, credits: Credits, queues: map[*scsi.Disk]*queue{}, stopped: make(chan struct{})}
	c.inbox.wake, c.inbox.arrived.L = conn.Wake, &c.inbox.mu
	c.batch = async.NewBatch(c.run)
	conn.Watch(c.batch)
	return c
}

// run is the channel's loop. If a store keeps it for long, the batch starts it again on a new goroutine.
func (c *channel) run() {
	events := make([]rdma.Event, pollBatch)
	for idle := false; c.farewell == nil; idle = c.startWaiting() {
		count, err := c.conn.Poll(events, idle)
		if err != nil {
			c.end(farewell{cause: err, silent: true, fault: !errors.Is(err, rdma.ErrDisconnected)})
		}
		for _, event := range events[:count] {
			if event.ID != 0 {
				c.transferred(c.tasks[event.ID-1])
			} else if c.farewell == nil {
				c.receive(event.Msg, event.Slot)
			}
		}
		kept := c.batch.Run()
		if !kept {
			return
		}
		if c.inbox.filled.Load() {
			c.readMail()
		}
		c.offerCredits()
	}
	c.conn.Watch(rdma.NoSource{})
	c.batch.Close(c.stop)
}

func (c *channel) readMail() {
	c.inbox.exchange(&c.mail)
	for _, t := range c.mail.finished {
		c.finished(t)
	}
	for _, call := range c.mail.calls {
		call()
	}
}

func (c *channel) receive(msg []byte, slot int) {
	c.heard = true
	kind, tag, err := iu.ParseHeader(msg)
	switch {
	case err != nil:
		c.violation(iu.LogoutBadLength, err)
	case kind == iu.TypeCmd || kind == iu.TypeTaskMgmt:
		c.request(kind, tag, msg, slot)
	case kind == iu.TypeInitiatorLogout:
		c.end(farewell{cause: errors.New("the host logged out"), silent: true})
	case kind == iu.TypeCredRsp && c.creditReqOpen:
		c.creditReqOpen = false
		c.conn.Repost(slot)
	case kind == iu.TypeCredRsp || kind == iu.TypeAERRsp:
		c.violation(iu.LogoutUnexpectedResponse, errors.New("the host answered a request that we did not make"))
	default:
		c.violation(iu.LogoutBadType, fmt.Errorf("%w: %#02x", iu.ErrType, byte(kind)))
	}
}

// request takes what costs a credit. Its task keeps the receive slot, and so the credit, until it is answered.
func (c *channel) request(kind iu.Type, tag uint64, msg []byte, slot int) {
	if c.credits--; c.credits < 0 {
		c.violation(iu.LogoutNoReason, errors.New("the host sent a request with no credit"))
		return
	}
	if c.live.find(tag) != nil {
		c.violation(iu.LogoutNoReason, fmt.Errorf("the host reused tag %#x while its task was open", tag))
		return
	}
	t := c.newTask(tag, slot)
	var err error
	if kind == iu.TypeCmd {
		err = c.command(t, msg)
	} else {
		err = c.manage(t, msg)
	}
	if err != nil {
		c.violation(iu.LogoutReasonFor(err), err)
	}
}

// respond ends t with rsp, which returns its credit and any that aborted tasks left.
func (c *channel) respond(t *task, rsp *iu.Rsp) {
	c.live.remove(t)
	c.returnSlot(t)
	rsp.Tag, rsp.Credits = t.tag, c.grant()
	c.conn.Send(rsp.Append(c.reply[:0]), t.id)
	c.beginTransfer(t, responding)
}

func (c *channel) returnSlot(t *task) {
	c.conn.Repost(t.slot)
	c.owed++
}

func (c *channel) grant() int32 {
	delta := c.owed
	c.credits, c.owed = c.credits+delta, 0
	return int32(delta)
}

// offerCredits helps a host that aborted so much that it cannot send a command, and so
// would never get the response that returns its credits. Linux keeps one credit back.
func (c *channel) offerCredits() {
	if c.credits <= 1 && c.owed > 0 && len(c.live.tasks) == 0 && !c.creditReqOpen && c.farewell == nil {
		c.creditReqOpen = true
		c.conn.Send(iu.CredReq{Credits: c.grant()}.Append(c.reply[:0]), 0)
	}
}

// liveTasks is the tasks whose tags are in use. There are few, so a scan beats a map.
type liveTasks struct {
	tags  []uint64
	tasks []*task
}

func (l *liveTasks) add(t *task) {
	t.place = len(l.tasks)
	l.tags, l.tasks = append(l.tags, t.tag), append(l.tasks, t)
}

func (l *liveTasks) find(tag uint64) *task {
	if i := slices.Index(l.tags, tag); i >= 0 {
		return l.tasks[i]
	}
	return nil
}

func (l *liveTasks) remove(t *task) {
	last := len(l.tasks) - 1
	moved := l.tasks[last]
	moved.place, l.tags[t.place], l.tasks[t.place] = t.place, moved.tag, moved
	l.tags, l.tasks = l.tags[:last], l.tasks[:last]
}
