package config

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// idBytes reads hex digits as tools print identifiers. It returns nil for anything else.
func idBytes(text string) []byte {
	text = strings.ToLower(strings.TrimSpace(text))
	for _, prefix := range []string{"eui.", "ib.", "naa.", "wwn-", "0x"} {
		text = strings.TrimPrefix(text, prefix)
	}
	groups := strings.Split(strings.NewReplacer("-", ":", " ", ":").Replace(text), ":")
	even := true
	for _, group := range groups {
		even = even && len(group) == len(groups[0]) && len(group)%2 == 0
	}
	if id, err := hex.DecodeString(strings.Join(groups, "")); err == nil && even {
		return id
	}
	if gid, err := netip.ParseAddr(text); err == nil && gid.Is6() && !gid.Is4In6() {
		return gid.AsSlice()
	}
	return nil
}

// ibnetdiscover and saquery drop a GUID's leading zeros.
var shortGUID = regexp.MustCompile(`^(?i)0x([1-9a-f][0-9a-f]{11,14})$`)

func parseID(text string) (uint64, error) {
	if short := shortGUID.FindStringSubmatch(strings.TrimSpace(text)); short != nil {
		return strconv.ParseUint(short[1], 16, 64)
	}
	id := idBytes(text)
	if len(id) != 8 && len(id) != 16 {
		return 0, fmt.Errorf(`%q is not a GUID: want 16 hex digits, like "0x0002c90300a05de3" or "0002:c903:00a0:5de3", or a whole GID`, text)
	}
	return binary.BigEndian.Uint64(id[len(id)-8:]), nil
}

// ParseGUID reads a GUID, or the one in a GID.
func ParseGUID(text string) (uint64, error) {
	guid, err := parseID(text)
	if err == nil && guid == 0 {
		err = errors.New("a GUID cannot be zero")
	}
	return guid, err
}

func parsePortID(text string) (PortID, error) {
	if id := idBytes(text); len(id) == 16 {
		return PortID{Ext: binary.BigEndian.Uint64(id), GUID: binary.BigEndian.Uint64(id[8:])}, nil
	}
	guid, err := parseID(text)
	if err != nil {
		return PortID{}, fmt.Errorf("%q is not a port ID: want 32 hex digits, or 16 for any extension", text)
	}
	return PortID{GUID: guid, AnyExt: true}, nil
}

// warnOfPortID knows two ways in which LIO's ACLs are named that look like port IDs, but are not.
func warnOfPortID(text string, id PortID) string {
	const defaultGIDPrefix = 0xfe80 << 48
	if id.Ext == defaultGIDPrefix {
		return fmt.Sprintf(`%q is a GID, which a Linux host does not claim as its port ID, so it would be refused: write guids = ["0x%016x"]`, text, id.GUID)
	}
	if ip, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil && !id.AnyExt {
		return fmt.Sprintf(`%q looks like an IPv6 address, but is compared with the port ID that a host claims: write addresses = [%q] or, if it is a port ID, "0x%016x%016x"`,
			text, ip.Unmap(), id.Ext, id.GUID)
	}
	return ""
}

// multipath and scsi_id put the designator's type, 3, in front.
var wwid = regexp.MustCompile(`^(?i)(?:scsi-)?3([0-9a-f]{16}|[0-9a-f]{32})$`)

func parseNAA(text string) (string, error) {
	id := idBytes(wwid.ReplaceAllString(strings.TrimSpace(text), "$1"))
	switch {
	case len(id) == 16 && id[0]>>4 == 6:
	case len(id) == 8 && (id[0]>>4 == 2 || id[0]>>4 == 3 || id[0]>>4 == 5):
	default:
		return "", fmt.Errorf("%q is not an NAA ID: want 32 hex digits that start with 6, or 16 that start with 2, 3 or 5", text)
	}
	return hex.EncodeToString(id), nil
}

func warnOfNAA(text, naa string) string {
	if !strings.HasPrefix(strings.ToLower(strings.TrimSpace(text)), "eui.") {
		return ""
	}
	return fmt.Sprintf(`%q is served as naa.%s, so hosts see the WWID 3%[2]s and not 2%[2]s: for an EUI-64 write eui = %[2]q, or else leave out "eui."`, text, naa)
}
