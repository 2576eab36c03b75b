package reconcile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/daemon/driver"
)

// checkLosses refuses to close a store that has the only copy of its data, unless the operator insists.
func (r *Reconciler) checkLosses(tx *transaction) error {
	closing := tx.leaving()
	for _, p := range tx.plans {
		if p.Action == driver.Reopen {
			closing = append(closing, p.Before)
		}
	}
	losses := make([]error, len(closing))
	_ = driver.SideBySide(closing, func(i int, old *driver.Running) error {
		_ = old.Disk.Inspect().Wait(r.Env.Stopping, r.Env.BriefTimeout) // or else the last look stands
		if loss := old.Disk.LossAtClose(); loss != nil {
			losses[i] = fmt.Errorf("disk %q: %w", old.Config.Name, loss)
		}
		return nil
	})
	loss := errors.Join(losses...)
	if loss != nil && !tx.force {
		return errcode.InUse.Errorf("%w: save the data first, or use --force; a command with no such flag needs `srptd reload --force` before it", loss)
	}
	if loss != nil {
		tx.report.Warnings = append(tx.report.Warnings, strings.Split(loss.Error(), "\n")...)
	}
	return nil
}

// checkStandbys refuses to take a standby out of its pair, which would open the store with none of a promotion's checks.
func checkStandbys(tx *transaction) error {
	for _, p := range tx.plans {
		for _, old := range p.replaced {
			if old.Config.Failover && old.Store == nil && !p.Config.Failover && p.Config.Path == old.Config.Path && !tx.force {
				return errcode.InUse.Errorf("without failover this server would serve disk %q at once, while the other may be writing to it: "+
					"remove the disk there, and then promote it here or give --force", p.Config.Name)
			}
		}
	}
	return nil
}
