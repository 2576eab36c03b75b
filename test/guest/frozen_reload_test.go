//go:build lab

package guest

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestRoCEGrowthOnAFrozenFileSystem(t *testing.T) {
	const frozenDisks, maxThreads = 150, 75
	folder, healthy := newXFS(t), oneDiskConfig(newImage(t, 8<<20))
	config := func(size string) string {
		text := healthy
		for i := range frozenDisks {
			text += fmt.Sprintf("disk \"frozen%d\" {\npath = \"%s/%[1]d\"\nsize = %[3]q\n}\n", i, folder, size)
		}
		return text
	}
	d := startDaemon(t, config("1M"))
	threads := func() int { return len(glob(t, fmt.Sprintf("/proc/%d/task/*", d.cmd.Process.Pid))) }
	grown := func() (count int) {
		for _, disk := range d.snapshot().Disks {
			if disk.Size == 2<<20 {
				count++
			}
		}
		return count
	}

	thaw, idle := freeze(t, folder), threads()
	d.writeConfig(config("2M"))
	reload := startProcess(t, "srptd", "reload", "-c", d.configPath)
	waitFor(t, "growth to hang", func() bool {
		for _, path := range glob(t, fmt.Sprintf("/proc/%d/task/*/stack", d.cmd.Process.Pid)) {
			if stack, _ := os.ReadFile(path); strings.Contains(string(stack), "ftruncate") {
				return true
			}
		}
		return false
	})
	s := logIn(t, loginString(t, testGUID)+",ch_count=1")
	if !reload.running() {
		t.Fatalf("the login waited for the reload, which said:\n%s", reload.output())
	}
	fio(t, s.disk(0), "--size=1m")
	check(t, reload.wait())
	wantText(t, reload.output(), `disk "frozen149": the storage did not answer; the disk grows to 2MiB when it does`)
	if now := threads(); grown() != 0 || now > idle+maxThreads {
		t.Errorf("%d disks have grown, and the threads went from %d to %d", grown(), idle, now)
	}
	thaw()
	waitFor(t, "the disks to grow", func() bool { return grown() == frozenDisks })
}
