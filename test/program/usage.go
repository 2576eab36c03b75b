package program

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// Names of figures, from /metrics and /proc/PID/status.
const (
	BuffersUsed = "srptd_buffer_used_bytes"
	Pinned      = "VmPin"

	buffersMapped = "srptd_buffer_mapped_bytes"
	goroutines    = "go_goroutines"
	descriptors   = "process_open_fds"
	heap          = "go_memstats_heap_alloc_bytes"
	resident      = "VmRSS"
	anonymous     = "RssAnon" // without the pages of disks in memory, whose going could hide a leak
	collections   = "go_gc_duration_seconds_count"
)

// tolerances is how far each figure may end above its start.
var tolerances = []struct {
	name   string
	growth int64
}{
	{goroutines, 3}, // the scrape that counts them has a varying few of its own
	{descriptors, 0}, {BuffersUsed, 0}, {buffersMapped, 0}, {Pinned, 0},
	{heap, 256 << 10}, {resident, 8 << 20}, {anonymous, 8 << 20},
}

// Usage is what a daemon holds, by name. Memory is in bytes.
type Usage map[string]int64

func (u Usage) String() string {
	var parts []string
	for _, t := range tolerances {
		parts = append(parts, fmt.Sprintf("%s=%d", t.name, u[t.name]))
	}
	return strings.Join(parts, " ")
}

// RecordsHeap is the most memory that a daemon's record should take for this many paths and removed disks. See docs/internals/testing.md.
func RecordsHeap(paths, disks int64) int64 { return min(paths, 16384)*2560 + min(disks, 4096)*768 }

// WithHeap returns u with more on the Go heap. The collector lets the heap grow to twice what is live.
func (u Usage) WithHeap(more int64) Usage {
	u = maps.Clone(u)
	u[heap] += more
	u[resident] += 2 * more
	u[anonymous] += 2 * more
	return u
}

// Meter measures a running daemon.
type Meter struct {
	PID     int
	Metrics string // IP:PORT
}

// Now takes one sample.
func (m Meter) Now() (Usage, error) {
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	response, err := client.Get("http://" + m.Metrics + "/metrics")
	if err != nil {
		return nil, err
	}
	metrics, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.PID))
	if err != nil {
		return nil, err
	}
	u := Usage{}
	for line := range strings.Lines(string(metrics) + string(status)) {
		var name, number, unit string
		_, _ = fmt.Sscan(line, &name, &number, &unit) // most lines have no unit
		if value, err := strconv.ParseFloat(number, 64); err == nil {
			if unit == "kB" {
				value *= 1024
			}
			u[strings.TrimSuffix(name, ":")] = int64(value)
		}
	}
	for _, t := range tolerances {
		if _, ok := u[t.name]; !ok {
			return nil, fmt.Errorf("the daemon reports no %s", t.name)
		}
	}
	return u, nil
}

// AtRest returns the least of each figure over several garbage collections, which
// the samples themselves bring about. That leaves out garbage and whatever is about to end.
func (m Meter) AtRest() (Usage, error) {
	const enough = 8
	first, err := m.Now()
	if err != nil {
		return nil, err
	}
	least := maps.Clone(first)
	for {
		now, err := m.Now()
		if err != nil {
			return nil, err
		}
		for name, value := range now {
			least[name] = min(least[name], value)
		}
		if now[collections] >= first[collections]+enough {
			return least, nil
		}
	}
}

// ReturnsTo waits until the daemon holds no more than it did at start. The error names what leaked.
func (m Meter) ReturnsTo(start Usage, patience time.Duration) (Usage, error) {
	for deadline := time.Now().Add(patience); ; {
		end, err := m.AtRest()
		if err != nil {
			return nil, err
		}
		var leaks []error
		for _, t := range tolerances {
			if end[t.name] > start[t.name]+t.growth {
				leaks = append(leaks, fmt.Errorf("%s went from %d to %d, and may grow by %d", t.name, start[t.name], end[t.name], t.growth))
			}
		}
		if leaks == nil || time.Now().After(deadline) {
			return end, errors.Join(leaks...)
		}
	}
}
