//go:build lab

package guest

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/srptd/srptd/test/program"
)

var soakDuration = flag.Duration("soak.duration", 0, "how long TestIBSoak goes on; it makes at least one round")

// One login verifies data throughout, while others come and go beside reloads and resets.
func TestIBSoak(t *testing.T) {
	const visitorGUID = "00005eef10000a02"
	base := "metrics = \"127.0.0.1:0\"\n" + oneDiskConfig(newImage(t, 16<<20))
	d := startDaemon(t, base)
	status := d.snapshot()
	meter := program.Meter{PID: status.PID, Metrics: status.Metrics}
	reload := func(config string) {
		d.writeConfig(config)
		run(t, "srptd", "reload", "--force", "-c", d.configPath) // each visitor's disk is in memory
	}

	rounds := 0
	visit := func() {
		rounds++
		reload(base + fmt.Sprintf(`
disk "visitor%[1]d" {
  type = "memory"
  size = "4MiB"
}
target "visitor%[1]d" {
  ioc_guid = %[2]q
  initiator "everyone" {
    any  = true
    luns = { 0 = "visitor%[1]d" }
  }
}
`, rounds, visitorGUID))
		s := logIn(t, fmt.Sprintf("%s,initiator_ext=%x", loginString(t, visitorGUID), rounds))
		fio(t, s.disk(0), "--bsrange=4k-256k", "--size=2m")
		run(t, "sg_reset", "--device", "--no-esc", s.sg(0))
		s.logOut()
		reload(base)
	}
	work := func(duration time.Duration) (busy program.Usage) {
		s := logIn(t, loginString(t, testGUID))
		load := startFio(t, s.disk(0), "--bs=64k", "--size=16m", "--iodepth=4", "--runtime=1000h")
		end := time.Now().Add(duration)
		for visit(); time.Now().Before(end); visit() {
			load.waitForProgress()
		}
		busy, err := meter.Now()
		check(t, err)
		load.stop()
		reads, writes := completedIO(t, s.disk(0))
		t.Logf("%d rounds so far; the steady login made %d reads and %d writes", rounds, reads, writes)
		s.logOut()
		waitFor(t, "the sessions to end", func() bool {
			status := d.snapshot()
			return len(status.Sessions) == 0 && status.BufferBytesMapped == 0
		})
		return busy
	}

	work(0) // what is set up once, at first use, is no leak
	start, err := meter.AtRest()
	check(t, err)
	busy := work(*soakDuration)
	end, err := meter.ReturnsTo(start.WithHeap(program.RecordsHeap(int64(rounds), int64(rounds))), patience)
	t.Logf("\nstart: %v\nbusy:  %v\nend:   %v", start, busy, end)
	check(t, err)
	if busy[program.Pinned] <= start[program.Pinned] {
		t.Error("no memory was pinned under load, so its return proves nothing")
	}
}
