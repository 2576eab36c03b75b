//go:build lab

package guest

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var awaitGivingUp = flag.Bool("frozen.deadline", false, "have TestIBFrozenXFS thaw only after the shutdown's 60 s")

// TestIBFrozenXFS freezes the file system under one disk, as a snapshot does. All else must go on.
func TestIBFrozenXFS(t *testing.T) {
	folder, healthy := newXFS(t), newImage(t, 8<<20)
	const otherGUID = "00005eef10000a02"
	config := func(extra string) string {
		return listenBlock() + fmt.Sprintf(`
disk "frozen" {
  path = "%s/disk.img"
  size = "8MiB"
}
disk "healthy" { path = %q }
target "both" {
  ioc_guid = %q
  initiator "everyone" {
    any  = true
    luns = { 0 = "frozen", 1 = "healthy" }
  }
}
target "other" {
  ioc_guid = %q
  initiator "everyone" {
    any  = true
    luns = { 0 = "healthy" }
  }
}
`, folder, healthy, testGUID, otherGUID) + extra
	}
	d := startDaemon(t, config(""))
	s := logInAs(t, 1) // one channel carries both LUNs
	frozen, beside := s.sg(0), s.disk(1)
	writeFile(t, "/run/block", strings.Repeat("x", 512))
	write := "sg_raw -t 3 -s 512 -i /run/block " + frozen + " 2a 0 0 0 0 %d 0 0 1 0"
	shell(t, fmt.Sprintf(write, 0))

	thaw, kernel := freeze(t, folder), watchKernelLog(t)
	wantText(t, shell(t, fmt.Sprintf(write, 1)+" || true"), "DID_TIME_OUT")
	// Linux goes on to a reset if its abort gets no answer.
	if log := kernel.String(); !strings.Contains(log, "SRP abort called") || strings.Contains(log, "SRP reset") {
		t.Fatalf("want an abort, and no reset:\n%s", log)
	}
	fio(t, beside, "--size=256k")

	run(t, "sg_reset", "--no-esc", "--host", s.sg(1)) // the same host logs in again
	kernel.waitFor("reconnect succeeded")
	fio(t, beside, "--size=256k")
	other := logIn(t, loginString(t, otherGUID)+",ch_count=1")
	fio(t, other.disk(0), "--size=256k")

	output, err := d.reload(config("disk \"added\" {\n type = \"null\"\n size = \"1MiB\"\n}\n"))
	check(t, err)
	wantText(t, output, `disk "added"`)

	other.logOut()
	d.signal(syscall.SIGTERM)
	waitFor(t, "the shutdown to let go of the healthy disk", func() bool { return !isLocked(t, healthy) })
	if *awaitGivingUp {
		time.Sleep(30 * time.Second) // since it takes longer than our patience
		d.waitForOutput(`disk "frozen" may not be flushed`)
		thaw() // the kernel lets no process end while one of its threads waits here
		if d.wait() == nil {
			t.Error("it reported a clean stop")
		}
		d.killed = true // its status was expected
		return
	}
	thaw()
	check(t, d.wait())
	if got := readStart(t, folder+"/disk.img")[:512]; got != readFile(t, "/run/block") {
		t.Errorf("the acknowledged block holds %q", got)
	}
}

func isLocked(t *testing.T, path string) bool {
	t.Helper()
	file, err := os.Open(path)
	check(t, err)
	locked := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
	check(t, file.Close())
	return locked
}
