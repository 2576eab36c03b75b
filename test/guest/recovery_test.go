//go:build lab

package guest

import "testing"

func TestAllResetsUnderLoad(t *testing.T) {
	startDaemon(t, oneDiskConfig(newImage(t, 8<<20)))
	s := logIn(t, loginString(t, testGUID))
	// A device reset ends this host's commands without a response, and Linux retries them only at their time-out.
	s.disk(0)
	writeFile(t, s.lunFile(0, "timeout"), "4")
	load := startFio(t, s.disk(0), "--bsrange=4k-64k")
	for range 2 {
		for _, kind := range []string{"device", "host"} {
			kernel := watchKernelLog(t)
			run(t, "sg_reset", "--no-esc", "--"+kind, s.sg(0))
			kernel.waitFor("SRP reset_" + kind + " called")
			load.waitForProgress()
		}
	}
	load.stop()
}

func TestAllRidesThroughCrashes(t *testing.T) {
	d := startDaemon(t, oneDiskConfig(newImage(t, 8<<20)))
	s := logInPatiently(t, loginString(t, testGUID))
	load := startFio(t, s.disk(0), "--bsrange=4k-64k")
	for _, end := range []func(){func() { d.kill() }, d.stop, func() { d.kill() }} {
		end()
		waitForBlockedPort(t, s)
		d.start()
		load.waitForProgress()
	}
	load.stop()
}

func TestIBRidesThroughPulledCable(t *testing.T) {
	startDaemon(t, oneDiskConfig(newImage(t, 8<<20)))
	s := logInPatiently(t, loginString(t, testGUID)+",tl_retry_count=2")
	load := startFio(t, s.disk(0), "--bsrange=4k-64k")
	func() {
		run(t, "ip", "link", "set", "cable0", "down")
		defer run(t, "ip", "link", "set", "cable0", "up")
		waitForBlockedPort(t, s)
	}()
	load.stop()
}

// logInPatiently has the initiator hold I/O while the target is away, as a host with one path should.
func logInPatiently(t *testing.T, target string) *session {
	t.Helper()
	s := logIn(t, target)
	writeFile(t, s.portFile("fast_io_fail_tmo"), "off")
	writeFile(t, s.portFile("reconnect_delay"), "1")
	return s
}

func waitForBlockedPort(t *testing.T, s *session) {
	t.Helper()
	waitFor(t, "the initiator to miss the target", func() bool { return readFile(t, s.portFile("state")) == "blocked" })
}
