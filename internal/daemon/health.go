package daemon

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/storage"
)

// inspectDisks returns the status of each configured disk, in order, after a new look at its path.
// Where that takes too long, the last look stands.
func (d *Daemon) inspectDisks(now *state) []disk.Status {
	calls := make([]*storage.Call, len(now.config.Disks))
	for i, c := range now.config.Disks {
		calls[i] = now.disks[c.Name].Inspect()
	}
	ctx, cancel := context.WithTimeout(context.Background(), d.inspectionWait)
	defer cancel()
	statuses := make([]disk.Status, len(calls))
	for i, c := range now.config.Disks {
		_ = calls[i].Wait(ctx, d.inspectionWait) // no time at all for a look that was hung already
		statuses[i] = now.disks[c.Name].Status()
	}
	return statuses
}

// logTroubles warns once of each disk that is in trouble though it is ready. Other troubles are logged where they arise.
func (d *Daemon) logTroubles() {
	warned := map[string]bool{}
	for {
		select {
		case <-d.stopping.Done():
			return
		case <-time.After(d.troubleInterval):
		}
		now, troubled := d.state(), map[string]bool{}
		for i, status := range d.inspectDisks(now) {
			if status.State != disk.Ready || status.Trouble() == nil {
				continue
			}
			name := now.config.Disks[i].Name
			troubled[name] = true
			if !warned[name] {
				d.log.Warn("a disk is in trouble", "disk", name, "error", status.Trouble())
			}
		}
		warned = troubled
	}
}

// health is good while every listener is listening, and no disk is in trouble. It names no path, since anyone may ask.
func (d *Daemon) health(w http.ResponseWriter, _ *http.Request) {
	var problems []string
	now := d.state()
	for _, l := range now.listeners {
		if l.open == nil {
			problems = append(problems, fmt.Sprintf("listener %s is not listening", l.config))
		}
	}
	for i, status := range d.inspectDisks(now) {
		switch name := now.config.Disks[i].Name; {
		case status.Problem != nil:
			problems = append(problems, fmt.Sprintf("disk %q is not ready", name))
		case status.PathChange != nil:
			problems = append(problems, fmt.Sprintf("disk %q is served from a file that was deleted, moved or replaced", name))
		case status.Stalled:
			problems = append(problems, fmt.Sprintf("disk %q: %v", name, status.Trouble()))
		}
	}
	if len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}
