package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const oneDiskServer = emptyServer + `
disk "a" {
  type = "memory"
  size = "1M"
}
target "t" {
  initiator "local" {
    addresses = ["127.0.0.1"]
    luns      = { 0 = "a" }
  }
}
`

// snapshot is srptd freeze, whose command has started a process of its own that would run for minutes.
type snapshot struct {
	*exec.Cmd
	t      *testing.T
	output io.Reader // which ends only once all of those processes have
	stderr bytes.Buffer
}

func (o operator) startSnapshot(flags, lastStep string) *snapshot {
	args := append(words("freeze a "+flags), "--", "/bin/sh", "-c", "/bin/sleep 100 2>&- & echo begun; "+lastStep)
	s := &snapshot{Cmd: o.command(o.t, args...), t: o.t}
	output, err := s.StdoutPipe()
	check(o.t, err)
	s.output, s.Stderr = output, &s.stderr
	check(o.t, s.Start())
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "begun\n" {
		o.t.Fatalf("%v: %s", s.Wait(), &s.stderr)
	}
	return s
}

func (s *snapshot) wantKilled(status int, message string) {
	s.t.Helper()
	began := time.Now()
	_, _ = io.Copy(io.Discard, s.output)
	if time.Since(began) > time.Minute {
		s.t.Error("the command's processes were not killed")
	}
	if err := s.Wait(); s.ProcessState.ExitCode() != status || !strings.Contains(s.stderr.String(), message) {
		s.t.Errorf("got %v and %q, want status %d and %q", err, &s.stderr, status, message)
	}
}

func (o operator) isFrozen() bool {
	var status struct{ Disks []struct{ Frozen bool } }
	o.runJSON(o.t, &status, words("status")...)
	return status.Disks[0].Frozen
}

func (o operator) awaitThaw() {
	for deadline := time.Now().Add(time.Minute); o.isFrozen(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			o.t.Fatal("the disk stays frozen")
		}
	}
}

func TestFreeze(t *testing.T) {
	o := newOperator(t, newUser(t), oneDiskServer)
	killDaemon := o.startDaemon()
	step := func(name string, test func(o operator)) {
		t.Run(name, func(t *testing.T) { test(operator{o.user, t}) })
	}

	step("what the command gets and gives", func(o operator) {
		cmd := o.command(o.t, "freeze", "a", "-c", "srptd.hcl", "--", "/bin/sh", "-c", `read -r line; echo "$line $HOME $*"; bin/srptd status`, "sh", "--", "--help", "-c")
		cmd.Stdin = strings.NewReader("input\n")
		out, err := cmd.Output()
		if err != nil || !bytes.HasPrefix(out, []byte("input "+o.home+" -- --help -c\n")) || !bytes.Contains(out, []byte("frozen")) || o.isFrozen() {
			o.t.Errorf("%v:\n%s", err, out)
		}
	})
	step("mistakes", func(o operator) {
		for line, c := range map[string]struct {
			status int
			want   string
		}{
			"freeze a /bin/true":                {2, "then --"},
			"freeze -- /bin/true":               {2, "give the disks"},
			"freeze a --":                       {2, "the command"},
			"freeze a --timeout 0 -- /bin/true": {2, "above 0s"},
			"freeze a --timeout 5 -- /bin/true": {2, "timeout"},
			"freeze b -- /bin/true":             {1, `the command did not run: there is no disk "b"`},
			"freeze a -- nonesuch":              {1, "not found"},
			"freeze a -- ./srptd.hcl":           {1, "permission denied"},
		} {
			if _, stderr := o.run(o.t, c.status, strings.Fields(line)...); !strings.Contains(stderr, c.want) {
				o.t.Errorf("%s printed %q, want %q", line, stderr, c.want)
			}
		}
	})
	step("the command fails", func(o operator) {
		o.startSnapshot("", "exit 7").wantKilled(7, "exit status 7")
		o.startSnapshot("", "kill -TERM $$").wantKilled(128+15, "terminated")
	})
	step("the caller is interrupted or killed", func(o operator) {
		for signal, status := range map[syscall.Signal]int{syscall.SIGINT: 1, syscall.SIGKILL: -1} {
			s := o.startSnapshot("", "wait")
			if !o.isFrozen() {
				o.t.Error("the disk is not frozen")
			}
			check(o.t, s.Process.Signal(signal))
			s.wantKilled(status, "")
			o.awaitThaw()
		}
	})
	step("the time-out passes", func(o operator) {
		s := o.startSnapshot("--timeout 2s", "wait")
		o.run(o.t, 0, words("bench --write --verify --lun 0 --duration 100ms")...)
		s.wantKilled(1, "discard what the command made: the time-out passed")
	})
	step("the daemon is killed", func(o operator) {
		s := o.startSnapshot("", "wait")
		killDaemon()
		s.wantKilled(1, "the freeze did not hold")
	})
	step("the daemon dies just as the command succeeds", func(o operator) {
		o.startDaemon()
		var status struct{ PID int }
		o.runJSON(o.t, &status, words("status")...)
		o.startSnapshot("", fmt.Sprint("kill -KILL ", status.PID)).wantKilled(1, "the freeze did not hold")
	})
}
