package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// ParsePrefix reads an IP address or a CIDR.
func ParsePrefix(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	prefix, err := netip.ParsePrefix(text)
	if ip, ipErr := netip.ParseAddr(text); ipErr == nil {
		if ip.Zone() != "" {
			return prefix, fmt.Errorf("%q: hosts are matched without a zone, so remove %%%s", text, ip.Zone())
		}
		prefix, err = ip.Prefix(ip.BitLen())
	}
	if err != nil {
		return prefix, fmt.Errorf(`%q is not an IP address or a CIDR, like "192.0.2.7" or "fd00::/64"`, text)
	}
	const mappedBits = 96
	if prefix.Addr().Is4In6() && prefix.Bits() >= mappedBits {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	if prefix.IsSingleIP() && prefix.Addr().IsUnspecified() {
		return prefix, fmt.Errorf(`%q can never match; every address is "%s/0"`, text, prefix.Addr())
	}
	if prefix != prefix.Masked() {
		return prefix, fmt.Errorf(`%q %w: write "%s" for that host alone, or "%s" for the whole subnet`, text, errHostBits, prefix.Addr(), prefix.Masked())
	}
	return prefix, nil
}

var errHostBits = errors.New("has host bits set")

// parseAddress reads an address to listen on.
func parseAddress(text string) (netip.AddrPort, error) {
	full := strings.TrimSpace(text)
	if port, found := strings.CutPrefix(full, "localhost:"); found {
		full = "127.0.0.1:" + port
	} else if strings.LastIndex(full, ":") == 0 {
		full = "[::]" + full
	}
	address, err := netip.ParseAddrPort(full)
	if err != nil {
		return address, fmt.Errorf(`%q is not IP:PORT, like "192.0.2.1:5555" or "[::]:5555"`, text)
	}
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port()), nil
}
