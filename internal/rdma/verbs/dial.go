//go:build cgo

package verbs

/*
#include <signal.h>
#include <stdlib.h>
#include <rdma/rdma_cma.h>

// siw connects its TCP socket inside this call. A signal, such as Go's for preemption,
// would drop that half-made connection and restart the call, which then fails.
static int connect_undisturbed(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	sigset_t all, before;
	int result;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	result = rdma_connect(id, param);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/rdma"
)

const (
	resolveMillis  = 5000
	portAttempts   = 5  // the CM picks a free port without asking TCP, where siw may then find it taken
	consumerReject = 28 // the InfiniBand CM's reason when the program itself refuses
)

var errNoPath = errors.New("no path leads to it")

// route is what to connect.
type route struct {
	space     C.enum_rdma_port_space
	near, far *sockaddr  // with no near, the kernel chooses
	ip        netip.Addr // far's, if it has one
}

// dialing is an ID on its way to a connection.
type dialing struct {
	ctx    context.Context
	id     cmID
	events chan cmEvent
}

// Dial connects through the RDMA CM. It is an rdma.Dialer.
func Dial(ctx context.Context, addr netip.AddrPort, p rdma.Params, privateData []byte) (conn rdma.Conn, reply []byte, err error) {
	far, err := ipSockaddr(addr)
	if err != nil {
		return nil, nil, err
	}
	for range portAttempts {
		if conn, reply, err = dial(ctx, route{space: C.RDMA_PS_TCP, far: far, ip: addr.Addr()}, p, privateData); !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return conn, reply, err
}

func dial(ctx context.Context, to route, p rdma.Params, privateData []byte) (rdma.Conn, []byte, error) {
	m, err := newManager()
	if err != nil {
		return nil, nil, err
	}
	defer m.release()
	d := &dialing{ctx: ctx, events: make(chan cmEvent, 8)}
	if d.id, err = m.newID(to.space, d.handle); err != nil {
		return nil, nil, err
	}
	var c *conn
	if err = d.resolve(to); err == nil {
		c, err = newConn(m, d.id, to.ip, p)
	}
	if err != nil {
		m.destroyID(d.id)
		return nil, nil, err
	}
	m.redirect(d.id, func(event cmEvent) {
		d.handle(event)
		c.handle(event)
	})
	reply, err := d.connect(c, privateData)
	if err != nil && ctx.Err() != nil {
		go c.Close() // on iWARP it waits for the peer's answer, for up to 10 s
		return nil, nil, err
	}
	if err != nil {
		c.Close()
		return nil, nil, err
	}
	return c, reply, nil
}

func (d *dialing) handle(event cmEvent) {
	select {
	case d.events <- event:
	default: // the dial is long over
	}
}

func (d *dialing) resolve(to route) error {
	if failed, err := C.rdma_resolve_addr(d.id, to.near.c(), to.far.c(), resolveMillis); failed != 0 {
		return os.NewSyscallError("rdma_resolve_addr", err)
	}
	if _, err := d.await(C.RDMA_CM_EVENT_ADDR_RESOLVED); err != nil {
		return fmt.Errorf("no RDMA adapter reaches it: %w", err)
	}
	if failed, err := C.rdma_resolve_route(d.id, resolveMillis); failed != 0 {
		return os.NewSyscallError("rdma_resolve_route", err)
	}
	if _, err := d.await(C.RDMA_CM_EVENT_ROUTE_RESOLVED); err != nil {
		return fmt.Errorf("%w: %w", errNoPath, err)
	}
	return nil
}

func (d *dialing) connect(c *conn, privateData []byte) ([]byte, error) {
	param := c.connParam(privateData)
	defer C.free(param.private_data)
	if failed, err := C.connect_undisturbed(d.id, &param); failed != 0 {
		return nil, os.NewSyscallError("rdma_connect", err)
	}
	event, err := d.await(C.RDMA_CM_EVENT_ESTABLISHED)
	if event.kind != C.RDMA_CM_EVENT_REJECTED {
		return event.privateData, err
	}
	if event.status == consumerReject || isIWARP(d.id) && len(event.privateData) > 0 {
		return nil, &rdma.RejectError{PrivateData: event.privateData}
	}
	return nil, fmt.Errorf("%w: %w", unix.ECONNREFUSED, err)
}

func (d *dialing) await(kind C.enum_rdma_cm_event_type) (cmEvent, error) {
	select {
	case <-d.ctx.Done():
		return cmEvent{}, d.ctx.Err()
	case event := <-d.events:
		if event.kind != kind {
			return event, fmt.Errorf("%v", event)
		}
		return event, nil
	}
}
