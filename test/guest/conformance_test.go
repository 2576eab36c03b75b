//go:build lab

package guest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const conformanceRuns = 3

// testConformance runs libiscsi's tests.
func testConformance(t *testing.T) {
	const readOnlyLUN, twoPathLUN = conformanceRuns, conformanceRuns + 1
	config, luns := listenBlock(), ""
	for lun := range twoPathLUN + 1 {
		config += fmt.Sprintf("disk \"d%d\" {\npath = %q\nread_only = %v\n}\n", lun, newImage(t, 256<<20), lun == readOnlyLUN)
		luns += fmt.Sprintf("%d = \"d%[1]d\"\n", lun)
	}
	startDaemon(t, config+fmt.Sprintf("target \"lab\" {\nioc_guid = %q\ninitiator \"all\" {\nany = true\nluns = {\n%s}\n}\n}\n", testGUID, luns))
	s, secondPath := logInAs(t, 1), logInAs(t, 2)

	all := startAllSuites(t, s)
	readOnly := startLibiscsi(t, "ReadOnly", "SCSI.ReadOnly", s.sg(readOnlyLUN))
	twoPaths := startTwoPathSuites(t, s.sg(twoPathLUN), secondPath.sg(twoPathLUN))

	wantPassed(t, 1, readOnly)
	wantPassed(t, 2, twoPaths)
	wantPassed(t, 155, all...)
}

// startAllSuites deals them out to runs that go at once, on the first LUNs. A run waits for each command, which leaves a CPU idle.
func startAllSuites(t *testing.T, s *session) (all []*process) {
	var suites [conformanceRuns][]string
	for i, suite := range regexp.MustCompile(`(?m)^SCSI\.[^.\n]+$`).FindAllString(run(t, "iscsi-test-cu", "--list"), -1) {
		suites[i%conformanceRuns] = append(suites[i%conformanceRuns], suite)
	}
	for lun := range conformanceRuns {
		all = append(all, startLibiscsi(t, fmt.Sprint("SCSI-", lun), strings.Join(suites[lun], ","), s.sg(lun)))
	}
	return all
}

func startTwoPathSuites(t *testing.T, first, second string) *process {
	return startLibiscsi(t, "TwoPaths", "SCSI.MultipathIO.Simple,SCSI.MultipathIO.CompareAndWrite", first, second)
}

func startLibiscsi(t *testing.T, name, tests string, devices ...string) *process {
	t.Helper()
	p := launch(t, "/out/"+name+".txt", "iscsi-test-cu", append([]string{"-d", "-t", tests}, devices...)...)
	t.Cleanup(p.kill)
	return p
}

// wantPassed waits for runs of libiscsi, and wants no test failed and at least so many passed rather than skipped.
func wantPassed(t *testing.T, atLeast int, runs ...*process) {
	t.Helper()
	var reports []string
	for _, p := range runs {
		<-p.done // the count decides, not the exit status; on a busy host a run outlasts wait
		wantText(t, p.output(), "Run Summary")
		reports = append(reports, p.logPath)
	}
	count := strings.TrimSpace(run(t, "test/lab/conformance-count", reports...))
	t.Log(reports, count)
	var passed, failed int
	if _, err := fmt.Sscanf(count, "%d passed, %d failed", &passed, &failed); err != nil || failed > 0 || passed < atLeast {
		t.Errorf("want at least %d passed and none failed; see %s", atLeast, reports)
	}
}
