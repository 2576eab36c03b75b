//go:build lab

package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// For a test with "Package" in its name, test/lab/run makes the packages and has DKMS build the module.
func TestAloneIBPackage(t *testing.T) {
	root := startSystemd(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(root("journalctl --no-pager -n 60"))
		}
	})
	deb, err := filepath.Abs(glob(t, "dist/srptd_*.deb")[0])
	check(t, err)
	// The host's package database takes minutes to read here, so start an empty one.
	check(t, unix.Mount("dpkg", "/var/lib/dpkg", "tmpfs", 0, ""))
	root("dpkg --install --force-depends " + deb)
	run(t, "insmod", glob(t, "bin/lab/dkms/tree/srptd/*/*/*/module/srptd_dm.ko*")[0])
	root("systemctl is-enabled srptd && systemctl is-active srptd")
	if status := strings.Join(strings.Fields(root("srptd status --json")), ""); !strings.Contains(status, `"listeners":[]`) {
		t.Errorf("as installed, it listens: %s", status)
	}

	// The unit's sandbox must let through each of the places where people keep disks.
	loop := newLoopDevice(t, newImage(t, 8<<20))
	files := []string{"/srv/a.img", "/home/b.img", "/var/tmp/c.img"}
	writeFile(t, files[1], "")
	check(t, os.Chown(files[1], 1000, 1000))
	config, luns := listenBlock()+fmt.Sprintf(`disk "loop" { path = %q }`+"\n", loop), `0 = "loop"`
	for i, path := range files {
		config += fmt.Sprintf("disk \"file%d\" {\npath = %q\nsize = \"8MiB\"\n}\n", i, path)
		luns += fmt.Sprintf(`, %d = "file%d"`, i+1, i)
	}
	writeFile(t, "/etc/srptd/srptd.hcl", config+"target \"t\" {\ninitiator \"all\" {\nany = true\nluns = {"+luns+"}\n}\n}\n")
	root("systemctl reload srptd")

	s := logIn(t, stockLoginStrings(t, 1)[0])
	for lun := range len(files) + 1 {
		fio(t, s.disk(lun), "--size=2m", "--bs=64k", "--end_fsync=1")
	}
	data := map[string]string{}
	for i, path := range files {
		data[path] = readStart(t, s.disk(i+1))
	}
	// A registration without APTPL outlives a stop, at which systemd would remove the runtime folder.
	run(t, "sg_persist", "--out", "--register", "--param-sark=0xfe4ce", s.disk(0))
	s.logOut()
	root("systemctl stop srptd && systemctl start srptd")
	s = logIn(t, stockLoginStrings(t, 1)[0])
	wantText(t, run(t, "sg_persist", "--read-keys", s.disk(0)), "generation=0x1", "0xfe4ce")
	s.logOut()

	completions := shell(t, `. /usr/share/bash-completion/completions/srptd
		COMP_WORDS=(srptd rel) COMP_CWORD=1; _srptd /usr/bin/srptd; echo "${COMPREPLY[*]}"
		COMP_WORDS=(srptd reload --d) COMP_CWORD=2; _srptd /usr/bin/srptd; echo "${COMPREPLY[*]}"`)
	if completions != "reload\n--dry-run" {
		t.Errorf("bash completes to %q", completions)
	}

	state := glob(t, "/var/lib/srptd/*")
	root("dpkg --purge srptd && ! systemctl is-active srptd")
	if exists("/usr/bin/srptd") {
		t.Error("the purge left the program")
	}
	if after := glob(t, "/var/lib/srptd/*"); len(state) == 0 || len(after) != len(state) {
		t.Errorf("the state was %v, and after the purge is %v", state, after)
	}
	for path, want := range data {
		if readStart(t, path) != want {
			t.Errorf("%s does not hold what the host wrote", path)
		}
	}
}

// startSystemd boots systemd, with nothing but its journal, in a PID namespace. The function it returns runs a script there.
func startSystemd(t *testing.T) func(script string) string {
	t.Helper()
	// All of this is the host's setup seen through the guest's throwaway overlay.
	shell(t, `set -e
		rm -rf /{lib,etc}/systemd/system/*.wants /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d /etc/fstab
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		printf '[Unit]\nWants=systemd-journald.service basic.target\n' >/etc/systemd/system/lab.target`)
	unshare := startProcess(t, "env", "container=lab", "unshare", "--pid", "--fork", "--mount-proc", "--kill-child",
		"/lib/systemd/systemd", "--system", "--unit=lab.target")
	waitFor(t, "systemd", func() bool { return exists("/run/systemd/journal/stdout") })
	pid := readFile(t, fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", unshare.cmd.Process.Pid))
	return func(script string) string {
		t.Helper()
		return run(t, "nsenter", "--target", pid, "--pid", "--mount", "env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "sh", "-c", script)
	}
}
