package config

import (
	"strings"
	"testing"
)

func TestBlocksForANexus(t *testing.T) {
	target := mustParse(t, `listen "rdma" {}`+"\n"+inTarget(
		`port_ids = ["0x00000000000000070000000000000002"]`, `guids = ["0000000000000001"]`, `addresses = ["10.0.0.0/8", "fe80::/64"]`)).Targets[0]
	for _, test := range []struct {
		peer      string
		ext, guid byte
		want      string
	}{
		{"0x0000000000000001", 0, 2, "i1"},
		{"0x0000000000000001", 7, 2, "i0"},
		{"0x0000000000000002", 0, 1, ""},
		{"10.0.0.1", 0, 2, "i2 i2"},
		{"fe80::1%ib0", 0, 2, "i2 i2"},
		{"10.0.0.1", 0, 1, "i2 i1"},
		{"11.0.0.1", 0, 1, "i1"},
	} {
		var names []string
		for _, block := range target.BlocksFor(test.peer, [16]byte{7: test.ext, 15: test.guid}) {
			names = append(names, block.Name)
		}
		if got := strings.Join(names, " "); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
