package rdmatest

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/rdma"
)

// The sizes of SRP's login request, response and rejection over the RDMA CM.
const requestLen, replyLen, rejectLen = 56, 52, 32

func handshake(t *testing.T, tr Transport) {
	l, addr := tr.listen(t)
	result := tr.startDial(t.Context(), addr, params(), pattern(1, requestLen))
	request := accept(t, l, result)
	if got := request.PrivateData(); !padded(got, pattern(1, requestLen)) {
		t.Errorf("the request carried %x", got)
	}
	if peer := request.Peer(); peer.IP != tr.IP || peer.Native() {
		t.Errorf("Peer() = %v, want %v", peer, tr.IP)
	}
	conn, err := request.Accept(params(), pattern(2, replyLen))
	must(t, err)
	defer conn.Close()
	d := <-result
	must(t, d.err)
	defer d.conn.Close()
	if !padded(d.reply, pattern(2, replyLen)) {
		t.Errorf("the reply carried %x", d.reply)
	}
}

func reject(t *testing.T, tr Transport) {
	l, addr := tr.listen(t)
	for seed := range byte(2) { // the listener goes on after the first
		result := tr.startDial(t.Context(), addr, params(), pattern(1, requestLen))
		request := accept(t, l, result)
		request.Reject(pattern(seed, rejectLen))
		d := <-result
		rejection, ok := errors.AsType[*rdma.RejectError](d.err)
		if !ok {
			t.Fatalf("Dial: %v, want a RejectError", d.err)
		}
		if !padded(rejection.PrivateData, pattern(seed, rejectLen)) {
			t.Errorf("the rejection carried %x", rejection.PrivateData)
		}
	}
}

func nobodyListens(t *testing.T, tr Transport) {
	l, addr := tr.listen(t)
	must(t, l.Close())
	d := <-tr.startDial(t.Context(), addr, params(), pattern(1, requestLen))
	if _, rejected := errors.AsType[*rdma.RejectError](d.err); d.err == nil || rejected || errors.Is(d.err, context.DeadlineExceeded) {
		t.Errorf("Dial: %v, want a prompt error that is no program's rejection", d.err)
	}
}

func dialCancelled(t *testing.T, tr Transport) {
	l, addr := tr.listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := tr.startDial(ctx, addr, params(), pattern(1, requestLen))
	request := accept(t, l, result)
	defer request.Reject(nil)
	cancel()
	if d := <-result; !errors.Is(d.err, context.Canceled) {
		t.Errorf("Dial: %v, want %v", d.err, context.Canceled)
	}
}

func listenerClose(t *testing.T, tr Transport) {
	l, _ := tr.listen(t)
	time.AfterFunc(settle, func() { _ = l.Close() })
	for range 2 {
		if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Accept: %v, want %v", err, net.ErrClosed)
		}
	}
}

func concurrentListenerClose(t *testing.T, tr Transport) {
	l, _ := tr.listen(t)
	var closers sync.WaitGroup
	for range 4 {
		closers.Go(func() {
			if err := l.Close(); err != nil {
				t.Errorf("Close: %v", err)
			}
		})
	}
	closers.Wait()
}

// settle gives a call the time to fall asleep. The checks hold whether or not it has.
const settle = 10 * time.Millisecond

func wake(t *testing.T, tr Transport) {
	target, host := tr.pair(t, params(), params())
	idle := func(wait bool) {
		t.Helper()
		if n, err := target.Poll(target.events[:], wait); n != 0 || err != nil {
			t.Fatalf("Poll = %d, %v on an idle connection", n, err)
		}
	}
	idle(false)
	target.Wake()
	idle(true)

	var woken atomic.Bool
	time.AfterFunc(settle, func() {
		woken.Store(true)
		target.Wake()
	})
	for polls := 0; !woken.Load(); polls++ {
		if polls == 10 {
			t.Fatal("Poll does not sleep")
		}
		idle(true)
	}

	// Each Wake races with the owner falling asleep, and none may be lost.
	const rounds = 500
	var asked atomic.Int32
	answered := make(chan struct{}, rounds)
	both(target, func() {
		defer close(answered)
		for round := range int32(rounds) {
			target.pollUntil(func() bool { return asked.Load() > round })
			answered <- struct{}{}
		}
		target.expect([]byte("still there"))
	}, host, func() {
		for range rounds {
			asked.Add(1)
			target.Wake()
			<-answered
		}
		host.send([]byte("still there"))
	})
}

// probe repeats, so that it meets work requests that Reads have used before.
func probe(t *testing.T, tr Transport) {
	target, host := tr.pair(t, params(), params())
	local := target.register(512)
	_, remote := host.expose(512)
	both(target, func() {
		for range 200 {
			target.Read(local, remote, 1)
			target.await(1)
			for range 2 {
				target.Probe(2)
				target.await(2)
			}
		}
		target.send([]byte("the only message"))
	}, host, func() { host.expect([]byte("the only message")) })
}

func disconnect(t *testing.T, tr Transport) {
	for _, who := range []string{"target", "host"} {
		t.Run(who, func(t *testing.T) {
			target, host := tr.pair(t, params(), params())
			leaving := target.Conn
			if who == "host" {
				leaving = host.Conn
			}
			time.AfterFunc(settle, leaving.Disconnect)
			both(target, target.disconnected, host, host.disconnected)
			target.close()
			host.close()
			leaving.Wake()
			leaving.Disconnect()
		})
	}
}

func (e *end) disconnected() {
	if err := e.failure(); !errors.Is(err, rdma.ErrDisconnected) {
		e.fatalf("Poll: %v, want %v", err, rdma.ErrDisconnected)
	}
}

// lastMessage is a logout: what was sent before Close is delivered before the error.
func lastMessage(t *testing.T, tr Transport) {
	target, host := tr.pair(t, params(), params())
	closed := make(chan struct{})
	both(target, func() {
		defer close(closed)
		target.Send([]byte("one"), 0)
		target.send([]byte("two"))
		target.close()
	}, host, func() {
		<-closed
		host.expect([]byte("one"))
		host.expect([]byte("two"))
		host.disconnected()
	})
}
