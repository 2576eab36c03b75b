package config

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/docker/go-units"
	"github.com/hashicorp/go-hclog"

	"github.com/srptd/srptd/internal/ibport"
	"github.com/srptd/srptd/ioc"
)

// maxSize is the limit below which the size library, which counts in floats, is exact.
const maxSize = 8 * units.PiB

var sizeSyntax = regexp.MustCompile(`^(?i)([0-9]+(?:\.[0-9]+)?)\pZ*([kmgtp]i?b?|b)?$`)

// ParseSize reads a size. Every unit is binary.
func ParseSize(text string) (int64, error) {
	parts := sizeSyntax.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, fmt.Errorf(`%q is not a size: write it like "512M", "100GiB" or "1.5T", with no comma`, text)
	}
	number, unit := parts[1], parts[2]
	if unit == "" && strings.Contains(number, ".") {
		return 0, fmt.Errorf("%q has a fraction but no unit", text)
	}
	scale, err := units.RAMInBytes("1" + unit[:min(len(unit), 1)])
	if err != nil {
		return 0, err
	}
	count, err := strconv.ParseFloat(number, 64)
	if size := count * float64(scale); err == nil && size >= 1 && size <= maxSize {
		return int64(size), nil
	}
	return 0, fmt.Errorf("%q is not between 1 byte and %s", text, FormatSize(maxSize))
}

// FormatSize prints a size for people.
func FormatSize(size int64) string { return units.BytesSize(float64(size)) }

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

func integerFrom(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, low, high)
		}
		return n, nil
	}
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(strings.TrimSpace(text), choice) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("%q is not one of %s%s", text, strings.Join(choices, ", "), Suggestion(text, choices))
	}
}

// asciiUpTo reads a field of INQUIRY data.
func asciiUpTo(length int) func(string) (string, error) {
	return func(text string) (string, error) {
		switch text = strings.TrimSpace(text); {
		case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }):
			return "", fmt.Errorf("%q is not printable ASCII, which is all that SCSI allows", text)
		case text == "" || len(text) > length:
			return "", fmt.Errorf("%q must have from 1 to %d characters", text, length)
		}
		return text, nil
	}
}

func parsePath(folder, text string) (string, error) {
	switch {
	case strings.TrimSpace(text) == "":
		return "", errors.New("the path is empty")
	case strings.TrimSpace(text) != text || strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%q has a control character, or a space at one end", text)
	case strings.HasPrefix(text, "~"):
		return "", fmt.Errorf("~ is not expanded in %q: write the whole path", text)
	case filepath.IsAbs(text):
		return filepath.Clean(text), nil
	}
	return filepath.Join(folder, text), nil
}

func parseSocket(folder, text string) (string, error) {
	path, err := parsePath(folder, text)
	if len(path) > maxSocketPath {
		return "", fmt.Errorf("%s is longer than a socket's path may be, %d bytes", path, maxSocketPath)
	}
	return path, err
}

func parseLogLevel(text string) (hclog.Level, error) {
	name, err := oneOf("trace", "debug", "info", "warn", "error")(text)
	return hclog.LevelFromString(name), err
}

func parseDevice(text string) (string, error) {
	text = strings.TrimSpace(text)
	_, err := ibport.ParseSelector(text)
	return text, err
}

func parseDescription(text string) (string, error) {
	if len(text) > ioc.MaxIDLength || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("%q must be one line of at most %d bytes", text, ioc.MaxIDLength)
	}
	return text, nil
}

func parseBlockSize(text string) (int, error) {
	size, err := ParseSize(text)
	if err != nil || size != 512 && size != 4096 {
		return 0, fmt.Errorf("%q is neither 512 nor 4096", text)
	}
	return int(size), nil
}

func parseLogFormat(text string) (isJSON bool, err error) {
	format, err := oneOf("text", "json")(text)
	return format == "json", err
}

func parseServicePort(text string) (uint16, error) {
	port, err := integerFrom(1, 65535)(text)
	return uint16(port), err
}

// pointerTo is for a key whose absence differs from each of its values.
func pointerTo[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
}

// ParseLUN reads a LUN's number.
func ParseLUN(text string) (uint16, error) {
	number, err := integerFrom(0, MaxLUN)(text)
	return uint16(number), err
}
