package config

import (
	"fmt"
	"strings"
)

// Rate throttles a disk, or the hosts of an initiator block. Zero means no limit.
type Rate struct {
	IOPS           int
	BytesPerSecond int64
}

const (
	maxIOPS = 10_000_000
	// A lower limit is most likely a missing unit, and would stop the hosts' I/O.
	minBandwidth = 64 << 10
)

// parseBandwidth reads a size, which may be followed by "/s".
func parseBandwidth(text string) (int64, error) {
	size, perSecond := strings.CutSuffix(strings.TrimSpace(text), "/s")
	if perSecond && strings.HasSuffix(size, "b") {
		return 0, fmt.Errorf(`%q could mean bits: give bytes a second, like "100MiB/s"`, text)
	}
	bytes, err := ParseSize(size)
	if err == nil && bytes < minBandwidth {
		return 0, fmt.Errorf(`%q is under %s a second: give a unit, like "100MiB", or leave the key out for no limit`, text, FormatSize(minBandwidth))
	}
	return bytes, err
}
