package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/srptd/srptd/internal/config"
)

func (d *Daemon) checkNotInUse(plans []*diskPlan) error {
	users := d.usersByDisk()
	var errs []error
	for _, p := range plans {
		for _, old := range p.replaced {
			what := "store"
			switch {
			case !sameIdentity(old.config, p.config):
				what = "identity"
			case old.store == nil && !old.attaching:
				continue // mending the path of a disk that is NOT READY takes nothing from a host
			case p.pathReplaced && !p.mapped && !p.sharesStoreWith(old):
				continue // this is the reload that removes its LUNs, and no edit can put the old file back
			case p.pathReplaced:
				what = fmt.Sprintf("store (%s is now another file)", p.config.Path)
			}
			if peers := users[old.config.Name]; len(peers) > 0 {
				errs = append(errs, fmt.Errorf("disk %q is in use by %s, so its %s cannot change: first log them out, or remove its LUNs and reload",
					old.config.Name, strings.Join(peers, ", "), what))
			}
		}
	}
	return errors.Join(errs...)
}

// checkTargets asks the server whether it would take c's targets, with stand-ins for the disks that are new.
func (d *Daemon) checkTargets(c *config.Config, plans []*diskPlan) (err error) {
	disks := map[string]*disk{}
	for _, p := range plans {
		if disks[p.config.Name] = p.kept; p.kept == nil {
			if disks[p.config.Name], err = d.newDisk(p.config, c.StateDir); err != nil {
				return p.fail(err)
			}
		}
	}
	if err := d.srp.SetTargetsIf(srpTargets(c, disks), func() error { return errOnlyChecking }); !errors.Is(err, errOnlyChecking) {
		return err
	}
	return nil
}

var errOnlyChecking = errors.New("only checking")

// usersByDisk names the hosts that are logged in and have each disk as a LUN.
func (d *Daemon) usersByDisk() map[string][]string {
	initiators, users := initiatorsOf(d.state().config), map[string][]string{}
	for _, s := range d.srp.Status().Sessions {
		for _, lun := range initiators[ruleName{s.Target, s.Rule}].LUNs {
			users[lun.Disk] = append(users[lun.Disk], s.Peer)
		}
	}
	for disk, peers := range users {
		slices.Sort(peers)
		users[disk] = slices.Compact(peers)
	}
	return users
}

type ruleName struct{ target, initiator string }

func initiatorsOf(c *config.Config) map[ruleName]config.Initiator {
	initiators := map[ruleName]config.Initiator{}
	for _, t := range c.Targets {
		for _, i := range t.Initiators {
			initiators[ruleName{t.Name, i.Name}] = i
		}
	}
	return initiators
}
