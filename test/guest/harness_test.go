//go:build lab

package guest

import (
	"os"
	"strings"
	"testing"
)

// The other tests are worth only as much as fio's verdict, so try it on a target that is not ours.
func TestRoCEHarness(t *testing.T) {
	const size = 4 << 20
	image := newImage(t, size)
	kernel := watchKernelLog(t)
	s := logIn(t, startLIO(t, image))
	kernel.waitFor("LIO-ORG")
	if sg := s.sg(0); !strings.Contains(run(t, "sg_inq", sg), "LIO-ORG") {
		t.Errorf("%s is not LIO's disk", sg)
	}
	fio(t, s.disk(0), "--size=1m")
	startFio(t, s.disk(0)).stop()

	load := startFio(t, s.disk(0))
	file, err := os.OpenFile(image, os.O_WRONLY, 0)
	check(t, err)
	junk := []byte(strings.Repeat("junk", size/4))
	waitFor(t, "fio to notice the damage", func() bool {
		_, err := file.WriteAt(junk, 0)
		check(t, err)
		return !load.running()
	})
	check(t, file.Close())
	wantText(t, load.output(), "verify: bad")
	verdict := &fatalRecorder{TB: t}
	checkFioReport(verdict, load.output())
	if !verdict.failed {
		t.Errorf("damaged data passed as good:\n%s", load.output())
	}
}

type fatalRecorder struct {
	testing.TB
	failed bool
}

func (r *fatalRecorder) Fatalf(string, ...any) { r.failed = true }
