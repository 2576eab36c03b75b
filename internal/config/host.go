package config

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
)

// BlocksFor returns the initiator blocks that may decide for a nexus, which need not be logged in.
// peer is its IP address or port GUID, as status prints it, and portID is what its login claimed.
//
// Over IPoIB a login has a port GUID beside its address, which the nexus does not keep. Linux claims that GUID in its
// port ID, so an address is tried without it and then with it. That can give two blocks, or the same one twice.
func (t Target) BlocksFor(peer string, portID [16]byte) (blocks []Initiator) {
	claimed := PortID{Ext: binary.BigEndian.Uint64(portID[:]), GUID: binary.BigEndian.Uint64(portID[8:])}
	var logins []Initiator // each as a block that matches only that login
	if ip, err := netip.ParseAddr(peer); err == nil {
		address := []netip.Prefix{netip.PrefixFrom(ip, ip.BitLen())}
		logins = []Initiator{{Addresses: address}, {Addresses: address, GUIDs: []uint64{claimed.GUID}}}
	} else if guid, err := ParseGUID(peer); err == nil {
		logins = []Initiator{{GUIDs: []uint64{guid}}}
	}
	for _, login := range logins {
		login.PortIDs = []PortID{claimed}
		if at := slices.IndexFunc(t.Initiators, func(i Initiator) bool { return i.includes(login) }); at >= 0 {
			blocks = append(blocks, t.Initiators[at])
		}
	}
	return blocks
}

// PeerText spells an IP address or a port GUID as status does. It is false for any other text.
func PeerText(text string) (string, bool) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.Unmap().String(), true
	}
	guid, err := ParseGUID(text)
	return fmt.Sprintf("0x%016x", guid), err == nil
}
