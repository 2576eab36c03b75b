//go:build ceph

package soak

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/srptd/srptd/internal/async"
	"github.com/srptd/srptd/internal/rbd"
	"github.com/srptd/srptd/store"
	"github.com/srptd/srptd/store/storetest"
)

// cephTool runs one of Ceph's commands on the cluster that test/ceph/run has started.
func cephTool(t *testing.T, line string) string {
	t.Helper()
	if os.Getenv("CEPH_CONF") == "" {
		t.Fatal("run these tests with test/ceph/run")
	}
	words := strings.Fields(line)
	if words[0] == "ceph" { // its first line may name another Python than Debian's
		script, err := exec.LookPath("ceph")
		check(t, err)
		words = append([]string{"/usr/bin/python3", script}, words[1:]...)
	}
	output, err := exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", line, err, output)
	}
	return string(output)
}

func newImageName(t *testing.T) string {
	if os.Getenv("CEPH_CONF") == "" {
		t.Fatal("run these tests with test/ceph/run")
	}
	return "rbd/" + rand.Text()
}

func imageOptions(image string) rbd.Options {
	return rbd.Options{
		Image: image, Config: os.Getenv("CEPH_CONF"), User: "srptd", Size: 16 << 20,
		Gateway: "one", Identity: rbd.Identity{Serial: "s", NAA: "6001", BlockSize: 512},
	}
}

func openImage(t *testing.T, o rbd.Options) *rbd.Image {
	t.Helper()
	image, err := rbd.Open(o)
	check(t, err)
	t.Cleanup(func() { _ = image.Close() }) // some are fenced
	return image
}

func wantRefusal(t *testing.T, o rbd.Options, want string) {
	t.Helper()
	image, err := rbd.Open(o)
	if err == nil {
		check(t, image.Close())
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func blockOf(value byte) [][]byte { return [][]byte{bytes.Repeat([]byte{value}, blockSize)} }

func wantBlock(t *testing.T, s store.Store, offset int64, value byte) {
	t.Helper()
	got := blockOf(^value)
	check(t, s.Read(got, offset))
	if !bytes.Equal(got[0], blockOf(value)[0]) {
		t.Errorf("at %d is %x, want %x", offset, got[0][:8], value)
	}
}

func TestCephStore(t *testing.T) {
	parent, clone := newImageName(t), newImageName(t)
	cephTool(t, "rbd namespace create "+parent)
	conforms := func(image string) {
		t.Helper()
		if err := storetest.Check(func() (store.Store, error) { return rbd.Open(imageOptions(image)) }, storetest.Options{}); err != nil {
			t.Errorf("%s: %v", image, err)
		}
	}
	parent += "/in-a-namespace"
	conforms(parent)

	live := openImage(t, imageOptions(parent))
	check(t, live.Write(blockOf(1), 5<<20))
	check(t, live.Write(blockOf(1), 0))
	cephTool(t, "rbd snap create "+parent+"@s")
	check(t, live.Write(blockOf(2), 5<<20))
	snapshot := openImage(t, imageOptions(parent+"@s"))
	wantBlock(t, snapshot, 5<<20, 1)
	if snapshot.Write(blockOf(3), 0) == nil {
		t.Error("a snapshot was written")
	}

	cephTool(t, "rbd clone --rbd-default-clone-format 2 "+parent+"@s "+clone)
	conforms(clone)
	child := openImage(t, imageOptions(clone))
	wantBlock(t, child, 5<<20, 1)
	if _, mapped, err := child.Extent(5 << 20); !mapped || err != nil {
		t.Errorf("the parent's data is not mapped: %v", err)
	}
	check(t, child.Discard(4<<20, 4<<20))
	wantBlock(t, child, 5<<20, 0)
	if length, mapped, err := live.Extent(8 << 20); mapped || length < 4<<20 || err != nil {
		t.Errorf("a hole has %d bytes, mapped %v: %v", length, mapped, err)
	}
}

func TestCephAllocatesNothing(t *testing.T) {
	path, done := async.PathOf(openImage(t, imageOptions(newImageName(t)))), make(chan error, 1)
	r := &async.Request{Buffers: blockOf(1), Length: blockSize, Done: func(err error) { done <- err }}
	for _, r.Kind = range []async.Kind{async.Write, async.Read} {
		count := testing.AllocsPerRun(100, func() {
			if !path.Start(r, nil) {
				t.Fatal("declined")
			}
			check(t, <-done)
		})
		if count != 0 {
			t.Errorf("kind %d allocates %v times", r.Kind, count)
		}
	}
}

func TestCephRefusals(t *testing.T) {
	o := imageOptions(newImageName(t))
	cephTool(t, "rbd create --size 16M --image-feature layering "+o.Image)
	wantRefusal(t, o, "without exclusive-lock")
	cephTool(t, "rbd feature enable "+o.Image+" exclusive-lock")
	for key, value := range map[string]string{"rbd_cache": "true", "rbd_blocklist_on_break_lock": "false"} {
		cephTool(t, "rbd config image set "+o.Image+" "+key+" "+value)
		wantRefusal(t, o, "sets "+key)
		cephTool(t, "rbd config image remove "+o.Image+" "+key)
	}
	changed := func(change func(*rbd.Options)) rbd.Options {
		other := o
		change(&other)
		return other
	}
	wantRefusal(t, changed(func(o *rbd.Options) { o.User = "nobody" }), "keyring")
	wantRefusal(t, changed(func(o *rbd.Options) { o.Image = "absent/i" }), "the pool absent")
	wantRefusal(t, changed(func(o *rbd.Options) { o.Image, o.Size = "rbd/absent", 0 }), "does not exist")

	image := openImage(t, o)
	wantRefusal(t, o, "another disk of this daemon")
	wantRefusal(t, changed(func(o *rbd.Options) { o.Identity.BlockSize = 4096 }), `serial = "s", naa = "6001" and block_size = 512`)
	check(t, image.Write(blockOf(1), 0))
	cephTool(t, "rbd resize --allow-shrink --size 8M "+o.Image)
	waitFor(t, "the loss to be seen", func() bool {
		_, err := image.Size()
		return errors.Is(err, store.ErrDataLost)
	})
}

func TestCephForeignHolder(t *testing.T) {
	o := imageOptions(newImageName(t))
	cephTool(t, "rbd create --size 16M "+o.Image)
	// Like QEMU, this takes the lock at its first write, and would give it to whoever asks.
	writer := exec.Command("/usr/bin/python3", "-c", `
import rados, rbd, sys
with rados.Rados(conffile="") as c, c.open_ioctx("rbd") as io, rbd.Image(io, sys.argv[1]) as image:
    image.write(b"x" * 512, 0); image.flush(); sys.stdin.read()`, strings.TrimPrefix(o.Image, "rbd/"))
	input, err := writer.StdinPipe()
	check(t, err)
	writer.Stderr = os.Stderr
	check(t, writer.Start())
	waitFor(t, "the writer's lock", func() bool { return strings.Contains(cephTool(t, "rbd lock ls "+o.Image), "client.") })
	wantRefusal(t, o, "holds its lock, and is not an srptd gateway")
	check(t, errors.Join(input.Close(), writer.Wait()))
	wantBlock(t, openImage(t, o), 0, 'x')
}

func TestCephFullPool(t *testing.T) {
	image := openImage(t, imageOptions(newImageName(t)))
	check(t, image.Write(blockOf(1), 0))
	setRatios := func(ratio string) {
		for _, level := range []string{"nearfull", "backfillfull", "full"} { // an OSD goes by the highest
			cephTool(t, "ceph osd set-"+level+"-ratio "+ratio)
		}
	}
	setRatios("0.0000001")
	waitFor(t, "the pool to be full", func() bool {
		check(t, image.Discard(4<<20, 4<<20))
		err := image.Write(blockOf(2), 4<<20)
		if err != nil && store.KindOf(err) != store.ErrNoSpace {
			t.Error(err)
		}
		return err != nil
	})
	wantBlock(t, image, 0, 1)
	check(t, image.Flush())
	setRatios("0.95")
	waitFor(t, "the pool to have room", func() bool { return image.Write(blockOf(2), 4<<20) == nil })
}
