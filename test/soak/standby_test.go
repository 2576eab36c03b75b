package soak

import (
	"errors"
	"os/exec"
	"syscall"
	"testing"
)

// The second server has a copy of the first's folder, as on replicated storage, and nothing of its /run.
func TestAColdStandbyTakesOver(t *testing.T) {
	d := newDaemon(t)
	d.wrapper = []string{"env", "SRPTD_VOLATILE_DIR=" + t.TempDir()}
	d.start()
	writer, r := loggedIn(d, 0, fileLUN), newReserver(d, 1)
	check(t, r.logIn(t.Context()))
	for r.acked.held == 0 {
		check(t, r.step())
	}
	before := d.login
	d.signal(syscall.SIGKILL)
	d.wait(patience)

	first := d.dir
	d.dir, d.wrapper = t.TempDir(), []string{"env", "SRPTD_VOLATILE_DIR=" + t.TempDir()}
	t.Cleanup(func() { // before the new folder goes
		if d.running() {
			d.kill()
		}
	})
	check(t, exec.Command("cp", "-a", first+"/.", d.dir).Run())
	d.start()
	before.Dest = d.login.Dest // which stands for the floating address
	d.login = before
	writer.disconnect()
	r.disconnect()
	check(t, errors.Join(writer.logIn(t.Context()), r.logIn(t.Context())))
	check(t, errors.Join(writer.verifyAll(), writer.exercise(), r.verifyAll()))
}
