//go:build cgo

package verbs

/*
#include <rdma/rdma_cma.h>
*/
import "C"

import (
	"encoding/binary"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/rdma"
)

// sockaddr holds a sockaddr_in, sockaddr_in6 or sockaddr_ib. Family and scope are in host order.
type sockaddr struct {
	_     [0]uint64
	bytes [48]byte
}

const (
	ipPort, ip4Addr, ip6Addr, ip6Scope        = 2, 4, 8, 24
	ibPKey, ibGID, ibServiceID, ibServiceMask = 2, 8, 24, 32
)

func (s *sockaddr) c() *C.struct_sockaddr { return (*C.struct_sockaddr)(unsafe.Pointer(s)) }

func ipSockaddr(addr netip.AddrPort) (*sockaddr, error) {
	s, ip := &sockaddr{}, addr.Addr().Unmap()
	binary.BigEndian.PutUint16(s.bytes[ipPort:], addr.Port())
	if ip.Is4() {
		binary.NativeEndian.PutUint16(s.bytes[:], unix.AF_INET)
		copy(s.bytes[ip4Addr:], ip.AsSlice())
		return s, nil
	}
	binary.NativeEndian.PutUint16(s.bytes[:], unix.AF_INET6)
	copy(s.bytes[ip6Addr:], ip.AsSlice())
	if ip.Zone() != "" {
		link, err := net.InterfaceByName(ip.Zone())
		if err != nil {
			return nil, err
		}
		binary.NativeEndian.PutUint32(s.bytes[ip6Scope:], uint32(link.Index))
	}
	return s, nil
}

// ibPortSpace is the first of the service IDs that an ID of RDMA_PS_IB can bind. Binding this one picks a free one.
const ibPortSpace = C.RDMA_IB_PS_IB

// A GID of zeros is every port's.
func ibSockaddr(addr rdma.IBAddr) *sockaddr {
	s := &sockaddr{}
	binary.NativeEndian.PutUint16(s.bytes[:], unix.AF_IB)
	binary.BigEndian.PutUint16(s.bytes[ibPKey:], addr.PKey)
	copy(s.bytes[ibGID:], addr.GID[:])
	binary.BigEndian.PutUint64(s.bytes[ibServiceID:], addr.ServiceID)
	binary.BigEndian.PutUint64(s.bytes[ibServiceMask:], ^uint64(0))
	return s
}

func fromWire(n C.__be16) uint16 {
	return binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, uint16(n)))
}

func boundPort(id cmID) uint16 { return fromWire(C.rdma_get_src_port(id)) }

// partitionOf is the P_Key of a request's path, which its queue pair will have. It is 0 off InfiniBand.
func partitionOf(id cmID) uint16 {
	if !isInfiniBand(id) || id.route.num_paths == 0 {
		return 0
	}
	return fromWire(id.route.path_rec.pkey)
}

func peerOf(id cmID) rdma.Peer {
	var peer rdma.Peer
	far := (*sockaddr)(unsafe.Pointer(C.rdma_get_peer_addr(id))).bytes
	switch binary.NativeEndian.Uint16(far[:]) {
	case unix.AF_INET:
		peer.IP = netip.AddrFrom4([4]byte(far[ip4Addr:]))
	case unix.AF_INET6:
		peer.IP = netip.AddrFrom16([16]byte(far[ip6Addr:])).Unmap()
	}
	if isInfiniBand(id) {
		gid := (*C.struct_rdma_ib_addr)(unsafe.Pointer(&id.route.addr.addr)).dgid
		peer.GUID = binary.BigEndian.Uint64(gid[8:])
	}
	return peer
}
