package disk

import (
	"context"
	"fmt"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/storage"
)

func restingState(c config.Disk) State {
	if c.Failover {
		return Standby
	}
	return Configured
}

// Promote has a disk with failover open its store and turn active. If that fails, it is in Standby again.
// The call is that of an earlier Promote if one is under way, and nil if there is nothing to do.
func (d *Disk) Promote(open storage.Opener) (*storage.Call, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch fault := d.unit.Stats().Fault; {
	case d.state == Ready && fault != nil:
		return nil, fmt.Errorf("it is unavailable, so demote it first: %w", fault)
	case d.state == Ready:
		return nil, nil
	case d.state == Opening:
		return d.last, nil
	}
	settle, end := d.enter(Opening), d.unit.Transition()
	d.store = d.pool.OpenAsItIs(open, d.config, d.last)
	d.last = d.store.Lend(d.attacher(d.config), func(err error) {
		if err != nil {
			settle(Standby, nil)
		} else {
			settle(Ready, nil)
		}
		end()
	})
	return d.last, nil
}

// Demote has a disk with failover drain, flush and close its store. Once it returns, no command starts on that store.
// The call is that of an earlier Demote if one is under way, and nil if there is nothing to do.
func (d *Disk) Demote() *storage.Call {
	d.mu.Lock()
	state, last := d.state, d.last
	d.mu.Unlock()
	switch state {
	case Standby:
		return nil
	case Closing:
		return last
	}
	end := d.unit.Transition()
	return d.giveUpStore(d.closingPlace(), func(ctx context.Context) error {
		defer end()
		return d.unit.Detach(ctx)
	}, Standby)
}
