//go:build lab

package guest

import (
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// startSystemd boots systemd, with nothing but its journal, in a PID namespace. The function it returns runs a script there.
func startSystemd(t *testing.T) (root func(script string) string) {
	t.Helper()
	// All of this is the host's setup seen through the guest's throwaway overlay. Its generators would run at each daemon-reload.
	shell(t, `set -e
		rm -rf /{lib,etc}/systemd/{system/*.wants,system-generators} /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d /etc/fstab
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		printf '[Unit]\nWants=systemd-journald.service basic.target\n' >/etc/systemd/system/lab.target`)
	unshare := startProcess(t, "env", "container=lab", "unshare", "--pid", "--fork", "--mount-proc", "--kill-child",
		"/lib/systemd/systemd", "--system", "--unit=lab.target")
	waitFor(t, "systemd", func() bool { return exists("/run/systemd/journal/stdout") })
	pid := readFile(t, fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", unshare.cmd.Process.Pid))
	root = func(script string) string {
		t.Helper()
		return run(t, "nsenter", "--target", pid, "--pid", "--mount", "env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "sh", "-c", script)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(root("journalctl --no-pager -n 60"))
		}
	})
	return root
}

// emptyPackageDatabase hides the host's, whose triggers, such as man-db's, take minutes here.
// Call it before startSystemd, whose namespace sees no later mount.
func emptyPackageDatabase(t *testing.T) {
	t.Helper()
	check(t, unix.Mount("dpkg", "/var/lib/dpkg", "tmpfs", 0, ""))
}

// installCommand returns the script that installs the package which pattern matches.
func installCommand(t *testing.T, pattern string) string {
	t.Helper()
	deb, err := filepath.Abs(glob(t, pattern)[0])
	check(t, err)
	return "dpkg --install --force-depends " + deb
}
