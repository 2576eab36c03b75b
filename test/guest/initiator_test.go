//go:build lab

package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAloneIWARPProbeAndBench(t *testing.T) { probeAndBenchLIO(t) }
func TestRoCEProbeAndBench(t *testing.T)       { probeAndBenchLIO(t, "--verbs") }

func TestIBProbeAndBench(t *testing.T) {
	t.Run("LIO", func(t *testing.T) { probeAndBenchLIO(t, "--device=ib1") })
	t.Run("srptd", func(t *testing.T) {
		d := startDaemon(t, oneDiskConfig(newImage(t, 4<<20)))
		wantText(t, run(t, "srptd", "probe", "-c", d.configPath), "dgid=", "4MiB")
		for change, want := range map[[2]string]string{
			{"pkey=ffff", "pkey=8009"}:   "no active InfiniBand port in partition 8009",
			{"10000101,", "10009901,"}:   "from ib1:1: no path leads to it",
			{"13f15b3", "13f15b4"}:       "connection refused",
			{"id_ext=0000", "id_ext=10"}: "no such id_ext",
		} {
			_, err := tryRun("srptd", "probe", strings.Replace(loginString(t, testGUID), change[0], change[1], 1))
			wantText(t, fmt.Sprint(err), want)
		}
	})
}

func probeAndBenchLIO(t *testing.T, transport ...string) {
	const size = 16 << 20
	image := newImage(t, size)
	stranger := startLIO(t, image)
	target := stranger + ",initiator_ext=1"
	group := glob(t, "/sys/kernel/config/target/srpt/0x*/tpgt_1")[0]
	mapping := filepath.Join(group, "acls/0x00000000000000010000000000000000/lun_0")
	check(t, os.MkdirAll(mapping, 0o755))
	check(t, os.Symlink(filepath.Join(group, "lun/lun_0"), filepath.Join(mapping, "disk")))
	srptd := func(t *testing.T, into any, args ...string) {
		out := run(t, "srptd", append(append(args, transport...), "--json", target)...)
		check(t, json.Unmarshal([]byte(out), into))
	}

	t.Run("probe", func(t *testing.T) {
		type disk struct {
			LUN, Size  int
			Vendor, ID string
		}
		var got struct {
			Targets []struct {
				Negotiated struct{ Credits int }
				Disks      []disk
			}
		}
		srptd(t, &got, "probe")
		want := disk{Size: size, Vendor: "LIO-ORG", ID: "naa.60014050123456789abcdef012345678"}
		if len(got.Targets) != 1 || got.Targets[0].Negotiated.Credits != 128 || len(got.Targets[0].Disks) != 1 || got.Targets[0].Disks[0] != want {
			t.Errorf("got %+v, want 128 credits and %+v", got, want)
		}
	})

	t.Run("stranger", func(t *testing.T) {
		_, err := tryRun("srptd", append([]string{"probe", stranger}, transport...)...)
		if want := "no ACL for 0x"; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	})

	for _, job := range []struct {
		name  string
		flags []string
		wrote bool // this job or an earlier one
	}{
		{"reads", []string{"--channels=2"}, false},
		{"immediate writes", []string{"--write", "--verify", "--pattern=sequential", "--channels=2"}, true},
		{"large writes", []string{"--write", "--verify", "--block-size=1M", "--depth=2"}, true},
	} {
		t.Run(job.name, func(t *testing.T) {
			var got struct {
				Bytes    int
				Fewest   int `json:"min_channel_ios"`
				Verified int `json:"verified_bytes"`
			}
			srptd(t, &got, append([]string{"bench", "--duration=300ms"}, job.flags...)...)
			if got.Fewest == 0 || job.wrote && got.Verified*2 != got.Bytes {
				t.Errorf("got %+v", got)
			}
			data, err := os.ReadFile(image)
			check(t, err)
			if changed := [64]byte(data) != [64]byte{}; changed != job.wrote {
				t.Errorf("the image starts with %x", data[:64])
			}
		})
	}
}
