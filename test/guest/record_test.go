//go:build lab

package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Each kind of store is named by one link, as udev or an operator would. point makes that lead to the first or the second store,
// under other device numbers than last time.
func TestIBHeldStores(t *testing.T) {
	for name, setUp := range map[string]func(t *testing.T) (point func(store int) string){
		"loop": func(t *testing.T) func(int) string {
			images, device := []string{newImage(t, 8<<20), newImage(t, 8<<20)}, ""
			run(t, "modprobe", "loop")
			detach := func() { shell(t, "[ -z '"+device+"' ] || losetup --detach "+device) }
			t.Cleanup(detach)
			return func(store int) string {
				next := strings.TrimSpace(run(t, "losetup", "--find", "--show", images[store]))
				detach()
				device = next
				return device
			}
		},
		"device-mapper": func(t *testing.T) func(int) string {
			under, minor := newLoopDevice(t, newImage(t, 16<<20)), 40
			remove := func() { shell(t, "DM_DISABLE_UDEV=1 dmsetup remove --retry held 2>/dev/null || true") }
			t.Cleanup(remove)
			run(t, "modprobe", "dm_mod")
			return func(store int) string {
				remove()
				minor++
				shell(t, fmt.Sprintf(`DM_DISABLE_UDEV=1 dmsetup create held --uuid LVM-%d --major $(awk '/device-mapper/{print $1}' /proc/devices) --minor %d --table '0 16384 linear %s %d'`,
					store, minor, under, store*16384))
				return fmt.Sprint("/dev/dm-", minor)
			}
		},
		"SCSI": func(t *testing.T) func(int) string {
			shell(t, "set -e; modprobe scsi_debug max_luns=2 dev_size_mb=8; wait_for ls -d /sys/bus/pseudo/drivers/scsi_debug/adapter0/host*/target*/*:1/block/*")
			t.Cleanup(func() { shell(t, "wait_for rmmod scsi_debug") })
			return func(store int) string {
				pattern := fmt.Sprintf("/sys/bus/pseudo/drivers/scsi_debug/adapter0/host*/target*/*:%d/block/*", store)
				return "/dev/" + filepath.Base(glob(t, pattern)[0])
			}
		},
		"a file across a remount": func(t *testing.T) func(int) string {
			image, folder := newImage(t, 300<<20), t.TempDir()
			shell(t, "set -e; modprobe -a loop xfs; mkfs.xfs -q -K "+image)
			unmount := func() { _ = unix.Unmount(folder, 0) } // at first nothing is mounted
			t.Cleanup(unmount)
			return func(store int) string {
				unmount()
				newLoopDevice(t, newImage(t, 1<<20)) // so that the file system gets another device number
				shell(t, fmt.Sprintf("set -e; mount -o loop %s %s; truncate -s 8M %[2]s/%d.img", image, folder, store))
				return fmt.Sprintf("%s/%d.img", folder, store)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			point, link := setUp(t), filepath.Join(t.TempDir(), "store")
			check(t, os.Symlink(point(0), link))
			d := startDaemon(t, oneDiskConfig(link))
			device := logInPatiently(t, loginString(t, testGUID)+",ch_count=1").disk(0)
			check(t, stamp(device, "first"))
			restartOn := func(store int) {
				d.stop()
				check(t, errors.Join(os.Remove(link), os.Symlink(point(store), link)))
				d.start()
			}

			restartOn(1)
			wantStampRefused(t, device, syscall.EIO)
			d.wantHolds("other_store disk")
			restartOn(0)
			check(t, stamp(device, "again"))
			d.wantHolds("")
			restartOn(1)
			wantText(t, run(t, "srptd", "lift", "-c", d.configPath, "--exact-copy", "disk"), "lifted other_store")
			check(t, stamp(device, "by the operator's leave"))
			restartOn(0)
			wantText(t, run(t, "srptd", "lift", "-c", d.configPath, "disk"), "lifted other_store")
			wantStampRefused(t, device, syscall.EIO)
			d.wantHolds("stale_device disk")
		})
	}
}

func TestIBANewDiskTakesItsDevicesSectors(t *testing.T) {
	device, link := newLoopDevice(t, newImage(t, 8<<20), "--sector-size", "4096"), filepath.Join(t.TempDir(), "late")
	for _, path := range []string{device, link} {
		d := startDaemon(t, oneDiskConfig(path))
		if path == link {
			check(t, os.Symlink(device, link))
			waitFor(t, "the disk", func() bool { return d.snapshot().Disks[0].Ready })
		}
		s := logIn(t, loginString(t, testGUID)+",ch_count=1")
		check(t, stamp(s.disk(0), "data"))
		wantText(t, readFile(t, glob(t, s.lunFile(0, "block/*/queue/logical_block_size"))[0]), "4096")
		s.logOut()
		d.stop()
	}
}

// The server's power cut is a kill of the daemon, a file system that is shut down with its cache unwritten, and a new boot ID.
func TestIBStaleAfterAPowerCut(t *testing.T) {
	store, folder := newLoopDevice(t, newImage(t, 300<<20)), t.TempDir()
	shell(t, "set -e; modprobe xfs; mkfs.xfs -q -K "+store)
	check(t, unix.Mount(store, folder, "xfs", 0, ""))
	t.Cleanup(func() { check(t, unix.Unmount(folder, 0)) })
	d := newDaemon(t, "")
	check(t, errors.Join(os.Mkdir(folder+"/state", 0o700), os.Symlink(folder+"/state", d.dir+"/state")))
	d.writeConfig(twoDisks(folder, inOrder))
	d.start()
	s := logInPatiently(t, loginString(t, testGUID)+",ch_count=1")
	written, idle := s.disk(0), s.disk(1)
	fsync := func(device string) error {
		f, err := os.OpenFile(device, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	}
	boots := 0
	reboot := func() {
		boots++
		id := filepath.Join(d.dir, fmt.Sprint("boot", boots))
		writeFile(t, id, id)
		d.start("unshare", "--mount", "sh", "-c", `mount --bind `+id+` /proc/sys/kernel/random/boot_id && exec "$@"`, "sh")
	}

	t.Log("Neither a crash of the daemon nor a clean stop and a reboot makes a device stale.")
	check(t, stamp(written, "cached"))
	d.kill()
	d.start()
	check(t, errors.Join(stamp(written, "flushed at the stop"), stamp(idle, "idle")))
	d.stop()
	reboot()

	check(t, stamp(written, "lost"))
	d.kill()
	const goingDown, withoutFlushingTheLog = 0x8004587d, 2 // XFS_IOC_GOINGDOWN
	root, err := os.Open(folder)
	check(t, err)
	check(t, errors.Join(unix.IoctlSetPointerInt(int(root.Fd()), goingDown, withoutFlushingTheLog), root.Close()))
	waitFor(t, "the file system to be free", func() bool { return unix.Unmount(folder, 0) == nil })
	check(t, unix.Mount(store, folder, "xfs", 0, ""))
	wantStamp(t, folder+"/a.img", "flushed at the stop")
	reboot()

	if err := fsync(written); err == nil {
		t.Fatal("fsync succeeds, though the write is gone")
	}
	check(t, errors.Join(stamp(idle, "goes on"), fsync(idle)))
	d.wantHolds("stale_device a")
	check(t, stamp(s.attachAfresh(0), "anew"))
	d.wantHolds("")
}
