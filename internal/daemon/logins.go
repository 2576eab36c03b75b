package daemon

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srptd/srptd/internal/advertise"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/control"
	"github.com/srptd/srptd/internal/ibport"
	"github.com/srptd/srptd/internal/login"
	"github.com/srptd/srptd/internal/rdma"
)

// ibServiceBase is the RDMA CM's InfiniBand port space, the one range where userspace can listen.
const ibServiceBase = 0x00000000013f0000

// route is the part of a login string that all targets share.
type route struct {
	listener config.Listener
	entrance rdma.Entrance // for an IP address, its Device is known only on RoCE
	login.String
}

// mayReach is true if in doubt, as of an address on IPoIB or iWARP.
func (r route) mayReach(t config.Target) bool {
	if r.listener.Kind == config.RDMA && r.entrance.Device == "" {
		return t.Ties.AllowListener(r.entrance.Listener)
	}
	return t.Ties.Allow(r.entrance)
}

func loginsTo(t config.Target, routes []route) []control.Login {
	logins := []control.Login{}
	for _, r := range routes {
		if !r.mayReach(t) {
			continue
		}
		r.IDExt, r.IOCGUID = *t.IDExt, t.IOCGUID
		l := control.Login{Listener: r.listener.String(), String: r.String.String()}
		if r.listener.Kind == config.IB {
			l.Device, l.Port = r.entrance.Device, r.entrance.Port
		}
		if len(logins) > 0 {
			r.InitiatorExt = new(r.PathExt())
		}
		l.Multipath = r.String.String()
		logins = append(logins, l)
	}
	return logins
}

func routes(listeners []listener, ports []advertise.Port) (all []route) {
	for _, l := range listeners {
		switch {
		case l.open == nil:
		case l.config.Kind == config.IB:
			all = append(all, ibRoutes(l.config, ports)...)
		default:
			all = append(all, ipRoutes(l.bound(), roceAddresses())...)
		}
	}
	return all
}

func ipRoutes(l config.Listener, roce map[netip.Addr]ibport.Port) (all []route) {
	for _, ip := range reachableAt(l, roce) {
		entrance := rdma.Entrance{Listener: l.Name()}
		if l.Kind == config.RDMA {
			entrance.Device, entrance.Port = roce[ip].Device, roce[ip].Number
		}
		all = append(all, route{l, entrance, login.String{Dest: netip.AddrPortFrom(ip, l.Address.Port())}})
	}
	return all
}

func ibRoutes(l config.Listener, ports []advertise.Port) (all []route) {
	serviceID := ibServiceBase + uint64(l.ServicePort)
	for _, p := range ports {
		if p.State != "ACTIVE" || !slices.Contains(p.ServiceIDs, serviceID) {
			continue
		}
		for _, pkey := range p.PKeys {
			entrance := rdma.Entrance{Listener: l.Name(), Device: p.Device, Port: p.Number, PKey: pkey}
			all = append(all, route{l, entrance, login.String{DGID: p.GID.As16(), PKey: pkey, ServiceID: serviceID}})
		}
	}
	return all
}

// reachableAt turns a wildcard into the addresses that a host can dial.
func reachableAt(l config.Listener, roce map[netip.Addr]ibport.Port) []netip.Addr {
	bound := l.Address.Addr()
	if !bound.IsUnspecified() {
		return []netip.Addr{bound}
	}
	var all, onAdapters []netip.Addr
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			ip := prefix.Addr()
			if err != nil || i.Flags&net.FlagUp == 0 || !ip.IsGlobalUnicast() || bound.Is4() && !ip.Is4() {
				continue
			}
			all = append(all, ip)
			if _, onRoCE := roce[ip]; onRoCE || len(i.HardwareAddr) == ipoibAddressLength {
				onAdapters = append(onAdapters, ip)
			}
		}
	}
	switch {
	case l.Kind == config.TCP:
		return append(all, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	case len(onAdapters) > 0 && !hasIWARPAdapter():
		return onAdapters
	}
	return all
}

const ipoibAddressLength = 20

func roceAddresses() map[netip.Addr]ibport.Port {
	ips := map[netip.Addr]ibport.Port{}
	for _, port := range ibport.System.Ports() {
		if port.RoCE {
			for _, gid := range port.GIDs() {
				ips[gid.Addr.Unmap()] = port
			}
		}
	}
	return ips
}

// An iWARP adapter does not list its IP addresses, so any might be one of its own.
func hasIWARPAdapter() bool {
	files, _ := filepath.Glob("/sys/class/infiniband/*/node_type")
	return slices.ContainsFunc(files, func(file string) bool {
		nodeType, _ := os.ReadFile(file)
		return strings.Contains(string(nodeType), "RNIC")
	})
}
