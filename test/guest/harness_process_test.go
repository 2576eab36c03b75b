//go:build lab

package guest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// tryRun runs a program to its end and returns its standard output. An error quotes both outputs.
func tryRun(name string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// run is tryRun for a program that must succeed.
func run(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := tryRun(name, args...)
	check(t, err)
	return out
}

// shell runs a bash script, which may call the functions of test/lab/guest.sh and leave programs running.
// It returns both outputs.
func shell(t testing.TB, script string) string {
	t.Helper()
	p := startProcess(t, "bash", "-c", script)
	if err := p.wait(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, p.output())
	}
	return p.output()
}

// A process is a program in the background. It is killed when its test ends.
type process struct {
	t       testing.TB
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
	err     error
	killed  bool
}

func startProcess(t testing.TB, name string, args ...string) *process {
	t.Helper()
	p := launch(t, filepath.Join(t.TempDir(), "output"), name, args...)
	t.Cleanup(p.kill)
	return p
}

// launch leaves it to the caller to end the process.
func launch(t testing.TB, logPath, name string, args ...string) *process {
	t.Helper()
	log, err := os.Create(logPath)
	check(t, err)
	p := &process{t: t, cmd: exec.Command(name, args...), logPath: logPath, done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	check(t, p.cmd.Start())
	check(t, log.Close())
	go func() {
		p.err = p.cmd.Wait()
		close(p.done)
	}()
	return p
}

// output returns all that the process has printed so far.
func (p *process) output() string {
	p.t.Helper()
	return readFile(p.t, p.logPath)
}

func (p *process) running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *process) signal(sig os.Signal) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(sig))
}

// wait returns how the process ended.
func (p *process) wait() error {
	select {
	case <-p.done:
		return p.err
	case <-time.After(3 * patience):
		return fmt.Errorf("%s is still running after %v", p.cmd.Args[0], 3*patience)
	}
}

// kill is kill -9, and waits for the end.
func (p *process) kill() {
	if p.running() {
		p.killed = p.cmd.Process.Kill() == nil
	}
	_ = p.wait()
}

// waitForOutput ends the test if the process ends without printing text.
func (p *process) waitForOutput(text string) {
	p.t.Helper()
	waitFor(p.t, fmt.Sprintf("%s to print %q", p.cmd.Args[0], text), func() bool {
		p.t.Helper()
		ended := !p.running()
		found := strings.Contains(p.output(), text)
		if ended && !found {
			p.t.Fatalf("%s ended (%v) without printing %q:\n%s", p.cmd.Args[0], p.err, text, p.output())
		}
		return found
	})
}
