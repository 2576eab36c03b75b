package disk

import (
	"fmt"
	"time"

	"github.com/srptd/srptd/internal/daemon/storage"
)

// Inspect begins a new look at the disk's path. Status shows the result once the call has ended.
func (d *Disk) Inspect() *storage.Call {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.store == nil {
		return nil
	}
	return d.store.Inspect(d.config.Path)
}

// Trouble is the Problem, or else what is wrong with a disk that hosts can still use.
func (s Status) Trouble() error {
	switch {
	case s.Problem != nil:
		return s.Problem
	case s.PathChange != nil:
		return PathWarning(s.PathChange)
	case s.Stalled:
		return fmt.Errorf("its oldest command has waited for %v", s.Oldest.Truncate(time.Second))
	}
	return s.Degraded
}

// PathWarning says what it means that a path no longer leads to the store that is served.
func PathWarning(change error) error {
	return fmt.Errorf("%w: hosts still use the file that was there, and if it was deleted, its data is lost once the disk is closed. `srptd disk move` to another path saves it", change)
}

// LossAtClose says what data would be destroyed by closing the disk's store, or is nil. It goes by the last Inspect.
func (d *Disk) LossAtClose() error {
	if s := d.Status(); s.Deleted {
		return fmt.Errorf("%w, and closing the deleted file would destroy the last copy of its data", s.PathChange)
	}
	return nil
}
