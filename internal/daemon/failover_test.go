package daemon

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/store"
)

var paired = "server_id = 2\nmetrics = \"127.0.0.1:0\"\n" + edited(base, `size = "1M"`, "size = \"1M\"\nserial = \"both\"\nfailover = true")

func (r *rig) tryMove(promote bool) (control.Moved, error) {
	return r.Move(control.Move{Disks: []string{"a"}, Promote: promote})
}

func (r *rig) move(promote, wantChanged bool) {
	r.t.Helper()
	moved, err := r.tryMove(promote)
	if err != nil || moved.Changed != wantChanged {
		r.t.Fatalf("got %+v, %v", moved, err)
	}
}

func (r *rig) wantALUA(state string, healthy bool) {
	r.t.Helper()
	status := r.Status()
	code, _ := get(r.t, status.Metrics, "/healthz")
	_, metrics := get(r.t, status.Metrics, "/metrics")
	if d := status.Disks[0]; d.ALUAState != state || d.Ready != healthy || (code == http.StatusOK) != healthy ||
		!strings.Contains(metrics, `srptd_disk_alua_state{disk="a",state="`+state+`"} 1`) {
		r.t.Fatalf("got %+v and %d, want %s", d, code, state)
	}
}

func (r *rig) storeIsFree() bool {
	file, err := store.Open(r.path("a.img"), store.FileOptions{})
	return err == nil && file.Close() == nil
}

func TestPromoteAndDemote(t *testing.T) {
	r := running(t, paired)
	h := r.logIn()
	r.wantALUA("standby", true)
	_, err := r.tryMove(true)
	if wantError(t, err, `disk "a" is standby`); r.sizeOf("a.img") != -1 {
		t.Fatal("a file was created")
	}
	r.write("a.img", "x")
	must(t, os.Truncate(r.path("a.img"), 4096))
	_, err = r.tryMove(true)
	if wantError(t, err, "fewer than the disk's size"); r.sizeOf("a.img") != 4096 || !r.storeIsFree() {
		t.Fatal("the small file was grown, or is still held")
	}

	must(t, os.Truncate(r.path("a.img"), 2<<20))
	r.move(true, true)
	r.move(true, false)
	r.reload(paired)
	r.wantALUA("active", true)
	h.wantSense("6/2a/06")
	must(t, h.Do(h.writeCommand("moved")))
	if d := h.disks()[0]; d.Size != 1<<20 || d.ALUAState != "active" || r.storeIsFree() {
		t.Fatalf("the host sees %+v", d)
	}

	r.move(false, true)
	r.move(false, false)
	r.reload(paired)
	r.wantALUA("standby", true)
	h.wantSense("6/2a/06")
	h.wantSense("2/04/0b")
	if data, _ := os.ReadFile(r.path("a.img")); !r.storeIsFree() || !strings.HasPrefix(string(data), "moved") || h.disks()[0].ALUAState != "standby" {
		t.Fatal("the store was not left whole and free")
	}

	r.move(true, true)
	r.shutDown()
	must(t, r.start(paired))
	r.wantALUA("standby", true)
}

func TestReloadOfAFailoverDisk(t *testing.T) {
	r := running(t, paired)
	r.write("a.img", strings.Repeat("x", 3<<20))
	r.logIn()
	r.reload(edited(paired, `"1M"`, `"2M"`), `disk "a": grown from 1MiB to 2MiB`)
	r.move(true, true)
	grown := edited(paired, `"1M"`, `"3M"`)
	r.reload(grown, `disk "a": grown from 2MiB to 3MiB`)
	for want, text := range map[string]string{
		"grow it first":              edited(paired, `"1M"`, `"4M"`),
		"demote it first":            edited(grown, "a.img", "b.img"),
		"its identity cannot change": edited(grown, "server_id = 2", "server_id = 3"),
		"is in use":                  edited(grown, "failover = true", ""),
		"cannot change":              paired,
	} {
		_, err := r.tryReload(text)
		wantError(t, err, want)
	}
	if size := r.Status().Disks[0].Size; size != 3<<20 || r.sizeOf("a.img") != 3<<20 {
		t.Errorf("the size is %d", size)
	}
	r.wantALUA("active", true)
}

func TestAStandbyLeavesItsPairOnlyByForce(t *testing.T) {
	r, alone := running(t, paired), edited(paired, "failover = true", "")
	r.write("a.img", strings.Repeat("x", 1<<20))
	for _, text := range []string{alone, edited(alone, `"both"`, `"another"`)} {
		_, err := r.tryReload(text)
		wantError(t, err, "the other may be writing")
	}
	r.wantALUA("standby", true)
	_, err := r.Reload(control.Reload{Force: true})
	must(t, err)
	r.wantReady()
}

func TestAStandbyGrowsOnlyAsFarAsItCanBePromoted(t *testing.T) {
	r := running(t, paired)
	r.wantWarning(edited(paired, `"1M"`, `"2M"`), "only if its store has 2MiB")
	r.write("a.img", strings.Repeat("x", 3<<20))
	_, err := r.tryReload(edited(paired, `"1M"`, `"4M"`))
	wantError(t, err, "has only 3MiB")

	moved, err := r.tryMove(true)
	if must(t, err); len(moved.Warnings) != 1 || !strings.Contains(moved.Warnings[0], "hosts get 2MiB of its store's 3MiB") {
		t.Errorf("a server that may have missed a growth says %q", moved.Warnings)
	}
	r.move(false, true)
	r.reload(edited(paired, `"1M"`, `"3M"`), `disk "a": grown from 2MiB to 3MiB`)
	if moved, err = r.tryMove(true); err != nil || len(moved.Warnings) > 0 {
		t.Errorf("got %+v, %v", moved, err)
	}
}

func TestDemoteFailsWhileAWriteCanStillLand(t *testing.T) {
	r := newRig(t)
	r.write("a.img", strings.Repeat("x", 1<<20))
	hung := r.watch("a")
	must(t, r.start(paired))
	r.move(true, true)
	r.logIn().hangIn(hung)
	r.env.StoreTimeout = 100 * time.Millisecond
	for range 2 {
		_, err := r.tryMove(false)
		wantError(t, err, `disk "a" is transitioning`)
	}
	r.wantALUA("transitioning", false)
	r.env.StoreTimeout = r.setup.storeTimeout
	close(hung.release)
	_, err := r.tryMove(false)
	if must(t, err); !hung.flushed.Load() || !hung.closed.Load() {
		t.Error("the store was not flushed and closed")
	}
}

func TestFailedStoreTurnsUnavailable(t *testing.T) {
	r := running(t, paired)
	r.write("a.img", strings.Repeat("x", 1<<20))
	r.move(true, true)
	h := r.logIn()
	must(t, os.Truncate(r.path("a.img"), 0))
	wantError(t, h.Do(h.writeCommand("lost")), "not ready")
	r.wantALUA("unavailable", false)
	_, err := r.tryMove(true)
	wantError(t, err, "demote it first")
	if moved, err := r.tryMove(false); err != nil || len(moved.Warnings) != 1 {
		t.Fatalf("got %+v, %v", moved, err)
	}
	r.wantALUA("standby", true)
}
