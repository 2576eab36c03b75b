package mad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrTimeout means that every attempt at a request went unanswered.
var ErrTimeout = errors.New("no reply")

// attempts is how often an unanswered request is sent.
const attempts = 3

// A busy peer is asked again after 0.1 s, then after twice as long each time: 3.1 s in all.
const (
	firstBusyPause = 100 * time.Millisecond
	busyRetries    = 5
)

// ClientOptions configures a Client. A field that is not positive takes its default.
type ClientOptions struct {
	Timeout  time.Duration // before a request is sent again; 1.5 s
	InFlight int           // how many requests may await replies at once; 32
}

// Client makes requests and matches replies to them. It is safe for concurrent use.
type Client struct {
	conn    Conn
	timeout time.Duration
	slots   chan struct{}

	failed chan struct{} // closed once err is set
	err    error

	mu      sync.Mutex
	lastID  uint32
	waiting map[uint32]chan<- reply
}

type reply struct {
	Header
	mad []byte
}

// NewClient takes over conn, which comes from Open.
func NewClient(conn Conn, o ClientOptions) *Client {
	c := &Client{
		conn:    conn,
		timeout: cmp.Or(max(o.Timeout, 0), 1500*time.Millisecond),
		slots:   make(chan struct{}, cmp.Or(max(o.InFlight, 0), 32)),
		failed:  make(chan struct{}),
		waiting: map[uint32]chan<- reply{},
	}
	go c.receive()
	return c
}

// Close closes the Conn and fails the requests in flight.
func (c *Client) Close() error {
	err := c.conn.Close()
	<-c.failed
	return err
}

// Do sends a request, choosing its transaction ID, and returns the whole reply.
// The payload follows the header. It asks again, a few times, if the request is lost or the peer is busy.
// A reply whose status is not zero is returned too, with that Status as the error.
func (c *Client) Do(ctx context.Context, to Address, request Header, payload []byte) ([]byte, error) {
	for retry := 0; ; retry++ {
		r, err := c.exchange(ctx, to, request, payload)
		if err != nil {
			return nil, err
		}
		if r.Status&StatusBusy == 0 || retry == busyRetries {
			return r.mad, r.check(request)
		}
		select {
		case <-time.After(firstBusyPause << retry):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (r reply) check(request Header) error {
	if r.Status != 0 {
		return r.Status
	}
	method, _ := request.Method.Response()
	if r.Class.ID != request.Class.ID || r.Method != method || r.Attribute != request.Attribute {
		return fmt.Errorf("a request for attribute 0x%04x was answered with class 0x%02x, method 0x%02x, attribute 0x%04x",
			request.Attribute, r.Class.ID, r.Method, r.Attribute)
	}
	return nil
}

// exchange takes the first reply to any attempt, so a slow peer is not mistaken for a dead one.
func (c *Client) exchange(ctx context.Context, to Address, request Header, payload []byte) (reply, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return reply{}, context.Cause(ctx)
	}
	replies := make(chan reply, 1)
	for left := attempts; left > 0; left-- {
		// The kernel refuses a transaction ID that is still waiting, so each attempt has its own.
		id := c.expect(replies)
		defer c.forget(id)
		request.Transaction = uint64(id)
		if err := c.conn.Send(to, request.Marshal(payload), time.Duration(left)*c.timeout); err != nil {
			return reply{}, err
		}
		select {
		case r := <-replies:
			return r, nil
		case <-time.After(c.timeout):
		case <-c.failed:
			return reply{}, c.err
		case <-ctx.Done():
			return reply{}, context.Cause(ctx)
		}
	}
	return reply{}, ErrTimeout
}

func (c *Client) expect(replies chan<- reply) uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.waiting[c.lastID] = replies
	return c.lastID
}

func (c *Client) forget(id uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, id)
}

func (c *Client) receive() {
	defer close(c.failed)
	for {
		_, mad, err := c.conn.Receive()
		if err != nil {
			c.err = err
			return
		}
		h, err := ParseHeader(mad)
		if err != nil || h.Method&responseBit == 0 {
			continue
		}
		c.mu.Lock()
		replies := c.waiting[uint32(h.Transaction)] // the kernel owns the top half
		c.mu.Unlock()
		select {
		case replies <- reply{h, mad}:
		default: // a duplicate, or too late
		}
	}
}
