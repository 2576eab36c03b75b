package config

import (
	"fmt"
	"net/netip"
)

// PeerText spells an IP address or a port GUID as status does. It is false for any other text.
func PeerText(text string) (string, bool) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.Unmap().String(), true
	}
	guid, err := ParseGUID(text)
	return fmt.Sprintf("0x%016x", guid), err == nil
}
