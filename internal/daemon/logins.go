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
)

// ibServiceBase is the RDMA CM's InfiniBand port space, the one range where userspace can listen.
const ibServiceBase = 0x00000000013f0000

// route is the part of a login string that all targets share.
type route struct {
	listener, device string
	port             int
	login.String
}

func loginsTo(t config.Target, routes []route) []control.Login {
	logins := []control.Login{}
	for _, r := range routes {
		r.IDExt, r.IOCGUID = *t.IDExt, t.IOCGUID
		plain := r.String.String()
		if len(logins) > 0 {
			r.InitiatorExt = new(r.PathExt())
		}
		logins = append(logins, control.Login{Listener: r.listener, Device: r.device, Port: r.port, String: plain, Multipath: r.String.String()})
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
			bound := l.bound()
			for _, ip := range reachableAt(bound) {
				all = append(all, route{listener: bound.String(), String: login.String{Dest: netip.AddrPortFrom(ip, bound.Address.Port())}})
			}
		}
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
			all = append(all, route{l.String(), p.Device, p.Number, login.String{DGID: p.GID.As16(), PKey: pkey, ServiceID: serviceID}})
		}
	}
	return all
}

// reachableAt turns a wildcard into the addresses that a host can dial.
func reachableAt(l config.Listener) []netip.Addr {
	bound := l.Address.Addr()
	if !bound.IsUnspecified() {
		return []netip.Addr{bound}
	}
	var all, onAdapters []netip.Addr
	adapterIPs := roceAddresses()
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
			if adapterIPs[ip] || len(i.HardwareAddr) == ipoibAddressLength {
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

func roceAddresses() map[netip.Addr]bool {
	ips := map[netip.Addr]bool{}
	for _, port := range ibport.System.Ports() {
		if port.RoCE {
			for _, gid := range port.GIDs() {
				ips[gid.Addr.Unmap()] = true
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
