//go:build ceph

package soak

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/control"
)

const imageLUN = 3 << 48

var buildWithCgo = sync.OnceValue(func() error {
	if output, err := exec.Command("go", "build", "-o", binaryPath+"-cgo", "github.com/srptd/srptd/cmd/srptd").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
})

// newGateway returns a daemon that has the image as the disk "vm", with more keys.
func newGateway(t *testing.T, image, keys string) *daemon {
	check(t, buildWithCgo())
	d := newDaemon(t)
	d.binary = binaryPath + "-cgo"
	d.wrapper = []string{"/usr/bin/env", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	d.configureImage(image, keys, "")
	return d
}

func (d *daemon) configureImage(image, keys, top string) {
	d.configure(fmt.Sprintf("%s\ndisk \"vm\" {\ntype = \"rbd\"\nimage = %q\nceph_config = %q\nceph_user = \"srptd\"\n%s\n}",
		top, image, os.Getenv("CEPH_CONF"), keys), `3 = "vm"`)
}

func (d *daemon) disk(name string) control.Disk {
	disks := d.status().Disks
	return disks[slices.IndexFunc(disks, func(disk control.Disk) bool { return disk.Name == name })]
}

func (d *daemon) wantProblem(want string) {
	d.t.Helper()
	if disk := d.disk("vm"); disk.Ready || !strings.Contains(disk.Problem, want) {
		d.t.Fatalf("the disk is %s with %q, want %q", disk.State, disk.Problem, want)
	}
}

func (d *daemon) stop() {
	d.signal(syscall.SIGTERM)
	if status := d.wait(patience); status != 0 {
		d.t.Fatalf("srptd stopped with %d", status)
	}
}

func (h *host) moveTo(d *daemon) {
	d.t.Helper()
	h.disconnect()
	h.daemon = d
	check(d.t, h.logIn(d.t.Context()))
}

func TestCephGateway(t *testing.T) {
	image := newImageName(t)
	d := newGateway(t, image, `size = "16M"`)
	d.start()
	h := loggedIn(d, 0, imageLUN)
	if disk := d.disk("vm"); disk.IO != "librbd" || disk.Path != image || disk.Problem != "" {
		t.Errorf("the status is %+v", disk)
	}

	cephTool(t, "rbd resize --size 24M "+image)
	waitFor(t, "the new size", func() bool { return d.disk("vm").Size == 24<<20 })
	d.configureImage(image, `size = "32M"`, "")
	check(t, d.reload())
	if size := d.disk("vm").Size; size != 32<<20 {
		t.Errorf("a reload grew it to %d", size)
	}
	check(t, h.exercise())

	h.submit(h.mixture())
	d.kill()
	d.configureImage(image, `size = "40M"`, "")
	d.start()
	h.moveTo(d)
	check(t, h.verifyAll())
	check(t, h.exercise())
	if fences := cephTool(t, "ceph osd blocklist ls"); !strings.Contains(fences, fmt.Sprintf(" %d-", time.Now().AddDate(0, 0, 3650).Year())) {
		t.Errorf("the killed client is not fenced for ten years: %s", fences)
	}
	if size := d.disk("vm").Size; size != 40<<20 {
		t.Errorf("a start grew it to %d", size)
	}

	d.stop()
	cephTool(t, "rbd rm "+image)
	d.start()
	d.wantProblem("hosts have used this disk")
}

func TestCephSecondGatewayAndFence(t *testing.T) {
	image, keys := newImageName(t), "size = \"16M\"\nserial = \"vm\""
	first, second := newGateway(t, image, keys), newGateway(t, image, keys)
	first.start()
	h := loggedIn(first, 0, imageLUN)
	second.start()
	second.wantProblem("another srptd gateway holds its lock")
	check(t, h.exercise())

	lock := strings.Fields(cephTool(t, "rbd lock ls "+image))
	cephTool(t, "ceph osd blocklist add "+lock[len(lock)-1])
	waitFor(t, "writes to fail", func() bool { return h.run(h.mixture()) != nil })
	first.wantProblem("Ceph has fenced this gateway")
	first.kill()
	first.start()
	h.moveTo(first)
	check(t, h.verifyAll())

	first.stop()
	check(t, second.reload())
	h.moveTo(second)
	check(t, h.verifyAll())
}

func TestCephDiskAdd(t *testing.T) {
	image := newImageName(t)
	d := newGateway(t, newImageName(t), `size = "16M"`)
	d.start()
	add := d.command("disk")
	add.Args = slices.Insert(add.Args, len(add.Args)-2, "add", "more", "--type", "rbd", "--image", image, "--size", "8M", "--ceph-config", os.Getenv("CEPH_CONF"))
	if output, err := add.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if disk := d.disk("more"); !disk.Ready || !strings.Contains(cephTool(t, "rbd info "+image), "size 8 MiB") {
		t.Errorf("the status is %+v", disk)
	}
}

func TestCephLibraryIsMissing(t *testing.T) {
	d := newGateway(t, newImageName(t), `size = "16M"`)
	check(t, os.WriteFile(filepath.Join(d.dir, "librbd.so.1"), nil, 0o600)) // hides one that is installed
	d.wrapper = []string{"/usr/bin/env", "LD_LIBRARY_PATH=" + d.dir}
	d.start()
	d.wantProblem("install the package librbd1")
	loggedIn(d, 0, fileLUN)

	d.stop()
	d.binary = binaryPath
	d.start()
	d.wantProblem("built without cgo")
}
