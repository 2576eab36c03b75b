// Package release checks today's program against what each release stored, accepted and printed.
package release

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The releases, each with a folder in testdata.
const first, second = "0.1.0", "0.2.0"

// The LUNs of the disks that have state.
const reservedLUN, protectedLUN, untilRebootLUN, fellBackLUN, swappedLUN, lastLUN = 0, 1, 2, 3, 4, 9

// The hosts, by their initiator extensions.
const (
	holder = iota + 1
	registrant
	stranger  // of whom nothing is stored
	veteran   // attached every LUN
	latecomer // attached one while state_dir could not be written
)

func eachRelease(t *testing.T, test func(t *testing.T, release string)) {
	for _, release := range []string{first, second} {
		t.Run(release, func(t *testing.T) { test(t, release) })
	}
}

// The second start reads what the first has left, in case that has migrated the state.
func TestReleasedState(t *testing.T) {
	if *released != "" {
		t.Run("record", record)
	}
	eachRelease(t, func(t *testing.T, release string) {
		in := install(t, release).afterReboot(t)
		for range 2 {
			expect(t, release, "state.txt", describeState(t, in))
		}
	})
}

// After any change to this file, dpkg stops an upgrade to ask each user who has edited their copy.
func TestPackagedConfigurationIsAsReleased(t *testing.T) {
	const released = "aa295692e8fd14d56b73220eff24f3f1e3de2fd001a504e55c08126a3e0ce740"
	text, err := os.ReadFile("../../packaging/srptd/srptd.hcl")
	if sum := fmt.Sprintf("%x", sha256.Sum256(text)); err != nil || sum != released {
		t.Errorf("its SHA-256 is %s: %v", sum, err)
	}
}

func TestReleasedMetrics(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) {
		expect(t, release, "metrics.txt", describeMetrics(t, install(t, release)))
	})
}

func TestReleasedConfiguration(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string) { install(t, release).run(t, "check -c every-key.hcl") })
}

// expect fails for each line of a listing that is not among got.
func expect(t *testing.T, release, file string, got listing) {
	t.Helper()
	want, err := os.ReadFile(filepath.Join("testdata", release, file))
	check(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(want)), "\n") {
		if !slices.Contains(got, line) {
			t.Errorf("the release gave: %s", line)
		}
	}
	if t.Failed() {
		t.Logf("this version gives:\n%s", strings.Join(got, "\n"))
	}
}

func modePage(t *testing.T, h host, code byte) []byte {
	const header, saveable = 4, 0x80
	page := h.ask(t, protectedLUN, []byte{0x1A, 0x08, code, 0, 0xFF, 0})[header:]
	page[0] &^= saveable
	return page
}

// listing is lines of text that say what a program did.
type listing []string

func (l *listing) add(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

// describeState lists the identities, and the reservations and mode pages that outlive a reboot.
func describeState(t *testing.T, in installation) (lines listing) {
	d := in.serve(t, "srptd.hcl")
	defer d.stop()
	lines.add("target: ioc_guid %s, id_ext %s", d.status.Targets[0].IOCGUID, d.status.Targets[0].IDExt)
	h := d.logIn(t, stranger)
	disks, err := h.Disks()
	check(t, err)
	for _, disk := range disks {
		lines.add("LUN %d: %s %s, serial %s, %s, read-only %t", disk.LUN, disk.Vendor, disk.Product, disk.Serial, disk.ID, disk.ReadOnly)
	}
	lines.add("caching page: %x", modePage(t, h, 0x08))
	lines.add("control page: %x", modePage(t, h, 0x0A))
	return append(lines, d.describeReservations(t)...)
}

func (d *daemon) describeReservations(t *testing.T) (lines listing) {
	h := d.logIn(t, stranger)
	for action, name := range []string{"READ KEYS", "READ RESERVATION", 3: "READ FULL STATUS"} {
		const generation = 4 // bytes; it starts at 0 after a power cycle
		if name != "" {
			lines.add("%s: %x", name, h.ask(t, reservedLUN, []byte{0x5E, byte(action), 7: 0x10, 9: 0})[generation:])
		}
	}
	for _, extension := range []uint64{holder, registrant, stranger} {
		lines.add("host %d may write: %t", extension, d.logIn(t, extension).mayWrite(reservedLUN))
	}
	return lines
}

// describeMetrics lists each metric's type, and its series with the names of their labels.
func describeMetrics(t *testing.T, in installation) (lines listing) {
	d := in.serve(t, "srptd.hcl")
	_, err := d.logIn(t, stranger).Disks() // so that histograms have samples
	check(t, err)
	response, err := http.Get("http://" + d.status.Metrics + "/metrics")
	check(t, err)
	text, err := io.ReadAll(response.Body)
	check(t, err)
	check(t, response.Body.Close())
	values := regexp.MustCompile(`="[^"]*"| \S+$`)
	for _, line := range strings.Split(string(text), "\n") {
		if strings.HasPrefix(line, "# TYPE srptd_") {
			lines = append(lines, line)
		} else if strings.HasPrefix(line, "srptd_") {
			lines = append(lines, values.ReplaceAllString(line, ""))
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
