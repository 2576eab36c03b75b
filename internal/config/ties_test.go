package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestTies(t *testing.T) {
	const file = `
listen "ib" { devices = ["mlx5_0:1"] }
listen "rdma" { address = "[fd00::1]:5555" }
listen "tcp" {}
target "t" {
  %s
  initiator "all" {
    any  = true
    luns = {}
  }
}`
	for keys, want := range map[string]string{
		``: "none; []",
		`listeners = ["tcp", "ib:5555", "rdma://[FD00:0::1]:5555"]`:       "listeners [tcp ib:5555 rdma://[fd00::1]:5555]; []",
		"ports = [\"mlx5_0\", \"mlx5_1:2\"]\npkeys = [\"0x8001\", \"2\"]": "ports [mlx5_0 mlx5_1:2] and pkeys [8001 0002]; []",
		`listeners = ["ib:5556"]`:                                         `:6: listeners: no listen block is "ib:5556"`,
		`listeners = ["roce"]`:                                            `is not "ib", "rdma" or "tcp"`,
		`listeners = ["tcp://127.0.0.1:0"]`:                               "only by its kind",
		`listeners = []`:                                                  "no host could reach the target",
		`ports = ["mlx5_0:x"]`:                                            "DEVICE:PORT",
		`pkeys = ["0x8000"]`:                                              "not a P_Key",
		`pkeys = ["18001"]`:                                               "not a P_Key",
		`pkeys = [8001]`:                                                  "put quotes around 8001",
		"listeners = \"tcp\"\npkeys = \"8001\"":                           "no host can reach it",
		"listeners = \"ib\"\nports = \"mlx5_0:2\"":                        "no host can reach it",
	} {
		c, err := parse(fmt.Sprintf(file, keys))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%v; %v", c.Targets[0].Ties, []Problem(c.Warnings))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}
