//go:build cgo

package verbs

/*
#include <stdlib.h>
#include <rdma/rdma_cma.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/rdma"
)

// backlog is how many requests may wait for Accept. Later ones are rejected.
const backlog = 1024

type listener struct {
	manager  *manager
	addr     string
	entrance string // its name in an rdma.Entrance
	devices  []string
	ids      []cmID
	requests chan *request

	ending sync.Once
	ended  chan struct{}
	cause  error
}

// Listen takes RDMA CM connections on addr. The address [::] includes IPv4.
func Listen(addr netip.AddrPort) (l rdma.Listener, err error) {
	for range portAttempts {
		if l, err = listenIP(addr); addr.Port() != 0 || !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return l, err
}

func listenIP(addr netip.AddrPort) (rdma.Listener, error) {
	ips := []netip.Addr{addr.Addr()}
	if addr.Addr() == netip.IPv6Unspecified() {
		ips = append(ips, netip.IPv4Unspecified()) // on iWARP one ID cannot take both
	}
	return listen(func(l *listener) error {
		port := addr.Port()
		for _, ip := range ips {
			local, err := ipSockaddr(netip.AddrPortFrom(ip, port))
			if err != nil {
				return err
			}
			if port, err = l.bind(C.RDMA_PS_TCP, local); err != nil {
				return err
			}
		}
		l.addr = "rdma://" + netip.AddrPortFrom(addr.Addr(), port).String()
		l.entrance = l.addr
		return nil
	})
}

// ListenIB takes native InfiniBand CM connections to a port of the InfiniBand port
// space. If devices names any, as "mlx5_0" or "mlx5_0:2", the others are refused.
func ListenIB(port uint16, devices []string) (rdma.Listener, error) {
	return listen(func(l *listener) error {
		l.addr, l.entrance, l.devices = "ib", rdma.IBListener(port), devices
		_, err := l.bind(C.RDMA_PS_IB, ibSockaddr(rdma.IBAddr{PKey: 0xffff, ServiceID: ibPortSpace + uint64(port)}))
		return err
	})
}

func listen(bind func(*listener) error) (rdma.Listener, error) {
	m, err := newManager()
	if err != nil {
		return nil, err
	}
	defer m.release()
	l := &listener{manager: m, requests: make(chan *request, backlog), ended: make(chan struct{})}
	if err := bind(l); err != nil {
		l.end(err)
		return nil, err
	}
	return l, nil
}

func (l *listener) bind(space C.enum_rdma_port_space, local *sockaddr) (port uint16, err error) {
	id, err := l.manager.newID(space, l.handle)
	if err != nil {
		return 0, err
	}
	l.ids = append(l.ids, id)
	if space == C.RDMA_PS_TCP {
		on := C.int(1)
		if failed, err := C.rdma_set_option(id, C.RDMA_OPTION_ID, C.RDMA_OPTION_ID_AFONLY, unsafe.Pointer(&on), C.sizeof_int); failed != 0 {
			return 0, os.NewSyscallError("rdma_set_option", err)
		}
	}
	if failed, err := C.rdma_bind_addr(id, local.c()); failed != 0 {
		if errors.Is(err, unix.ENODEV) || errors.Is(err, unix.EADDRNOTAVAIL) {
			return 0, fmt.Errorf("%w has this address", ErrNoAdapter)
		}
		return 0, os.NewSyscallError("rdma_bind_addr", err)
	}
	if failed, err := C.rdma_listen(id, backlog); failed != 0 {
		return 0, os.NewSyscallError("rdma_listen", err)
	}
	return boundPort(id), nil
}

func (l *listener) handle(event cmEvent) {
	switch event.kind {
	case C.RDMA_CM_EVENT_CONNECT_REQUEST:
		r := &request{manager: l.manager, event: event, peer: peerOf(event.id)}
		l.manager.adopt(event.id, nil)
		select {
		case l.requests <- r:
		default:
			go r.Reject(nil)
		}
	case C.RDMA_CM_EVENT_DEVICE_REMOVAL:
		go l.end(fmt.Errorf("%w: the one with this address was removed", ErrNoAdapter))
	case C.RDMA_CM_EVENT_ADDR_CHANGE:
		// The ID stays with the adapter that it was bound on, where no request comes any more.
		go l.end(fmt.Errorf("%w: the bond with this address has failed over to another", ErrNoAdapter))
	}
}

func (l *listener) Accept() (rdma.Request, error) {
	select {
	case <-l.ended:
		return nil, l.cause
	case r := <-l.requests:
		device := adapterName(r.event.id)
		r.entrance = rdma.Entrance{Listener: l.entrance, Device: device, Port: int(r.event.id.port_num), PKey: partitionOf(r.event.id)}
		port := fmt.Sprintf("%s:%d", device, r.entrance.Port)
		if len(l.devices) > 0 && !slices.Contains(l.devices, device) && !slices.Contains(l.devices, port) {
			r.Reject(nil)
			return nil, &rdma.HandshakeError{Peer: r.peer, Err: fmt.Errorf("it came through %s, which is not among the listener's devices", port)}
		}
		return r, nil
	}
}

func (l *listener) Addr() string { return l.addr }

func (l *listener) Close() error {
	l.end(net.ErrClosed)
	return nil
}

func (l *listener) end(cause error) {
	l.ending.Do(func() {
		for _, id := range l.ids {
			l.manager.destroyID(id)
		}
		l.cause = cause
		close(l.ended)
		for {
			select {
			case r := <-l.requests:
				r.Reject(nil)
			default:
				return
			}
		}
	})
}

type request struct {
	manager  *manager
	event    cmEvent
	peer     rdma.Peer
	entrance rdma.Entrance
}

func (r *request) Entrance() rdma.Entrance { return r.entrance }
func (r *request) Peer() rdma.Peer         { return r.peer }
func (r *request) PrivateData() []byte     { return r.event.privateData }

func (r *request) Accept(p rdma.Params, reply []byte) (rdma.Conn, error) {
	c, err := newConn(r.manager, r.event.id, r.peer.IP, p)
	if err != nil {
		return nil, err
	}
	c.reads = readDepths{ours: min(c.reads.ours, r.event.depths.ours), theirs: min(c.reads.theirs, r.event.depths.theirs)}
	param := c.connParam(reply)
	defer C.free(param.private_data)
	r.manager.redirect(c.id, c.handle)
	// This also makes the queue pair ready to send, so a command may overtake the peer's RTU.
	if failed, err := C.rdma_accept(c.id, &param); failed != 0 {
		c.free()
		return nil, os.NewSyscallError("rdma_accept", err)
	}
	return c, nil
}

func (r *request) Reject(reply []byte) {
	// It fails only if the peer has gone already.
	C.rdma_reject(r.event.id, unsafe.Pointer(unsafe.SliceData(reply)), C.uint8_t(len(reply)))
	r.manager.destroyID(r.event.id)
}
