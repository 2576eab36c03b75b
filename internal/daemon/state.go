package daemon

import (
	"fmt"
	"maps"
	"slices"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/disk"
)

// state is what is being served. It is replaced whole, and never changed.
type state struct {
	given     *config.Config // as it was loaded
	config    *config.Config // resolved
	disks     map[string]*disk.Disk
	listeners []listener
	metrics   *metricsEndpoint

	partlyStored bool // a command that edited several files died before it had stored them all
}

func (d *Daemon) state() *state { return d.current.Load() }

func (s *state) diskNamed(name string) (*disk.Disk, error) {
	if found := s.disks[name]; found != nil {
		return found, nil
	}
	return nil, fmt.Errorf("there is no disk %q%s", name, config.Suggestion(name, slices.Sorted(maps.Keys(s.disks))))
}

// notReady tells the operator why a request cannot be served by a disk in this status.
func notReady(s disk.Status) error {
	if s.Problem != nil {
		return fmt.Errorf("it is not ready: %w", s.Problem)
	}
	if s.Owner != 0 && s.State == disk.Standby {
		return fmt.Errorf("server %d owns it: run this there, or promote the disk here first", s.Owner)
	}
	return fmt.Errorf("its state on this server is %q", s.State)
}
