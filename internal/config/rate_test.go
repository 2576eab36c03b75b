package config

import (
	"strings"
	"testing"
)

func TestBandwidths(t *testing.T) {
	for text, want := range map[string]int64{"100M": 100 << 20, " 1.5 GiB/s ": 3 << 29, "100MB/s": 100 << 20, "65536": 64 << 10} {
		if got, err := parseBandwidth(text); got != want || err != nil {
			t.Errorf("%q gave %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{"100": "give a unit", "0": "not between", "10Gb/s": "bits", "10Gbps": "not a size", "/s": "not a size"} {
		if _, err := parseBandwidth(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
