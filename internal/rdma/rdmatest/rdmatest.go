// Package rdmatest checks a back end against the contract of package rdma.
package rdmatest

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/rdma"
)

// patience turns a hang into a failure. It is long enough for an emulated machine.
const patience = 30 * time.Second

// Transport is what is tested. Listen and Dial may come from different back ends.
type Transport struct {
	Listen func(netip.AddrPort) (rdma.Listener, error)
	Dial   rdma.Dialer
	IP     netip.Addr // a local address
}

// Run runs every check as a subtest.
func Run(t *testing.T, tr Transport) {
	for _, check := range []struct {
		name string
		run  func(*testing.T, Transport)
	}{
		{"Handshake", handshake},
		{"Reject", reject},
		{"NobodyListens", nobodyListens},
		{"DialCancelled", dialCancelled},
		{"ListenerClose", listenerClose},
		{"ConcurrentListenerClose", concurrentListenerClose},
		{"Messages", messages},
		{"EveryReceiveIsPosted", everyReceiveIsPosted},
		{"MessageTooLong", messageTooLong},
		{"Backlog", backlog},
		{"Write", write},
		{"Read", read},
		{"ManySmallTransfers", manySmallTransfers},
		{"BothWaysAtOnce", bothWaysAtOnce},
		{"ForbiddenAccess", forbiddenAccess},
		{"Probe", probe},
		{"Wake", wake},
		{"Watch", watch},
		{"Disconnect", disconnect},
		{"LastMessage", lastMessage},
		{"NoAllocation", noAllocation},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(t, tr) })
	}
}

func params() rdma.Params {
	return rdma.Params{Receives: 16, ReceiveSize: 8260, Sends: 32, SendSize: 8260}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pattern is n bytes that depend only on seed.
func pattern(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return b
}

// padded reports whether got is want, followed by nothing but zeros.
func padded(got, want []byte) bool {
	rest, ok := bytes.CutPrefix(got, want)
	return ok && len(bytes.Trim(rest, "\x00")) == 0
}

func (tr Transport) listen(t *testing.T) (rdma.Listener, netip.AddrPort) {
	t.Helper()
	l, err := tr.Listen(netip.AddrPortFrom(tr.IP, 0))
	must(t, err)
	watchdog := time.AfterFunc(patience, func() { _ = l.Close() })
	t.Cleanup(func() {
		watchdog.Stop()
		_ = l.Close()
	})
	_, address, _ := strings.Cut(l.Addr(), "://")
	addr, err := netip.ParseAddrPort(address)
	if err != nil || addr.Addr() != tr.IP || addr.Port() == 0 {
		t.Fatalf("Addr() = %q, want %v and the port that was bound", l.Addr(), tr.IP)
	}
	return l, addr
}

type dialed struct {
	conn  rdma.Conn
	reply []byte
	err   error
}

func (tr Transport) startDial(ctx context.Context, addr netip.AddrPort, p rdma.Params, privateData []byte) <-chan dialed {
	result := make(chan dialed, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		conn, reply, err := tr.Dial(ctx, addr, p, privateData)
		result <- dialed{conn, reply, err}
	}()
	return result
}

// accept takes the request of a dial, or says what became of that dial.
func accept(t *testing.T, l rdma.Listener, result <-chan dialed) rdma.Request {
	t.Helper()
	request, err := l.Accept()
	if err != nil {
		t.Fatalf("Accept: %v; Dial: %v", err, (<-result).err)
	}
	return request
}

// pair returns two connected ends, whose listener has been closed.
func (tr Transport) pair(t *testing.T, targetParams, hostParams rdma.Params) (target, host *end) {
	t.Helper()
	l, addr := tr.listen(t)
	result := tr.startDial(t.Context(), addr, hostParams, []byte("request"))
	request := accept(t, l, result)
	conn, err := request.Accept(targetParams, []byte("reply"))
	must(t, err)
	target = newEnd(t, "target", conn)
	d := <-result
	must(t, d.err)
	host = newEnd(t, "host", d.conn)
	must(t, l.Close())
	// On iWARP the side that dialled has to speak first.
	both(target, func() { target.expect([]byte("hello")) }, host, func() { host.send([]byte("hello")) })
	return target, host
}

// end is one side of a connection. Its methods stop the calling goroutine when a check fails.
type end struct {
	rdma.Conn
	t        *testing.T
	name     string
	events   [7]rdma.Event // few, so that batches overflow
	received []rdma.Event
	finished []uint64
}

func newEnd(t *testing.T, name string, conn rdma.Conn) *end {
	watchdog := time.AfterFunc(patience, func() {
		t.Errorf("%s: still busy after %v", name, patience)
		conn.Disconnect()
	})
	e := &end{Conn: conn, t: t, name: name}
	t.Cleanup(func() {
		watchdog.Stop()
		if e.Conn != nil {
			e.close()
		}
	})
	return e
}

func (e *end) close() {
	e.Close()
	e.Conn = nil
}

// both runs each end's script on a goroutine of its own, and waits for them.
func both(a *end, scriptA func(), b *end, scriptB func()) {
	var wg sync.WaitGroup
	run := func(script func(), other rdma.Conn) {
		wg.Go(func() {
			defer func() {
				if a.t.Failed() {
					other.Disconnect()
				}
			}()
			script()
		})
	}
	connA, connB := a.Conn, b.Conn
	run(scriptA, connB)
	run(scriptB, connA)
	wg.Wait()
	if a.t.Failed() {
		a.t.FailNow()
	}
}

func (e *end) fatalf(format string, args ...any) {
	e.t.Helper()
	e.t.Errorf(e.name+": "+format, args...)
	runtime.Goexit()
}

func (e *end) poll() error {
	n, err := e.Poll(e.events[:], true)
	if err != nil && n != 0 {
		e.fatalf("Poll returned %d events along with %v", n, err)
	}
	for _, event := range e.events[:n] {
		if event.ID == 0 {
			e.received = append(e.received, event)
		} else {
			e.finished = append(e.finished, event.ID)
		}
	}
	return err
}

func (e *end) pollUntil(done func() bool) {
	e.t.Helper()
	for !done() {
		if err := e.poll(); err != nil {
			e.fatalf("Poll: %v", err)
		}
	}
}

// failure polls until the connection ends, and checks that this is final.
func (e *end) failure() error {
	e.t.Helper()
	for {
		if err := e.poll(); err != nil {
			e.Send([]byte("too late"), 1)
			if n, again := e.Poll(e.events[:], true); n != 0 || again == nil {
				e.fatalf("Poll = %d, %v after it had failed with %v", n, again, err)
			}
			return err
		}
	}
}

// await waits for finished work, which must be exactly these ids in this order.
func (e *end) await(ids ...uint64) {
	e.t.Helper()
	e.pollUntil(func() bool { return len(e.finished) >= len(ids) })
	for i, id := range e.finished {
		if i >= len(ids) || id != ids[i] {
			e.fatalf("finished %v, want %v", e.finished, ids)
		}
	}
	e.finished = e.finished[:0]
}

// send waits until msg has gone.
func (e *end) send(msg []byte) {
	e.t.Helper()
	const id = 1<<64 - 1
	e.Send(msg, id)
	e.await(id)
}

// expect takes the next message, which must be want.
func (e *end) expect(want []byte) {
	e.t.Helper()
	e.pollUntil(func() bool { return len(e.received) > 0 })
	event := e.received[0]
	e.received = e.received[1:]
	e.same("a message", event.Msg, want)
	e.Repost(event.Slot)
}

func (e *end) same(what string, got, want []byte) {
	e.t.Helper()
	if !bytes.Equal(got, want) {
		e.fatalf("%s differs: got %d bytes, %.16x; want %d bytes, %.16x", what, len(got), got, len(want), want)
	}
}

// register returns local memory for Write and Read.
func (e *end) register(size int) rdma.Segment {
	e.t.Helper()
	mem, err := rdma.Map(size)
	must(e.t, err)
	key, deregister, err := e.Domain().Register(mem)
	must(e.t, err)
	e.t.Cleanup(func() {
		deregister()
		rdma.Unmap(mem)
	})
	return rdma.Segment{Bytes: mem, Key: key}
}

func (e *end) expose(size int) ([]byte, rdma.Remote) {
	e.t.Helper()
	mem, remote, err := e.Expose(size)
	must(e.t, err)
	if !bytes.Equal(mem, make([]byte, size)) {
		e.t.Fatalf("Expose(%d) returned %d bytes, or not zeros", size, len(mem))
	}
	return mem, remote
}

func part(s rdma.Segment, offset, size int) rdma.Segment {
	return rdma.Segment{Bytes: s.Bytes[offset:][:size], Key: s.Key}
}

func at(r rdma.Remote, offset int) rdma.Remote {
	return rdma.Remote{Addr: r.Addr + uint64(offset), Key: r.Key}
}

func numbered(i int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(i)) }
