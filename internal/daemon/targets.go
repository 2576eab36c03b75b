package daemon

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/srptd/srptd/internal/advertise"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/iu"
	"github.com/srptd/srptd/scsi"
	"github.com/srptd/srptd/srp"
)

// resolve returns a copy of c with every identity filled in, or says which two collide.
func resolve(given *config.Config, s seed) (*config.Config, error) {
	c := *given
	c.Disks, c.Targets = slices.Clone(c.Disks), slices.Clone(c.Targets)
	naas := map[string]string{}
	for i, disk := range c.Disks {
		disk = s.identify(disk)
		if other, taken := naas[disk.NAA]; taken {
			return nil, fmt.Errorf("disks %q and %q have the same NAA ID, %s, so hosts would take them for one", other, disk.Name, disk.NAA)
		}
		c.Disks[i], naas[disk.NAA] = disk, disk.Name
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	guids := map[uint64]string{}
	for i := range c.Targets {
		t := &c.Targets[i]
		t.IOCGUID = cmp.Or(t.IOCGUID, s.iocGUID(identityName(&c, t)))
		t.IDExt = cmp.Or(t.IDExt, new(t.IOCGUID))
		t.Description = advertise.ProfileID(cmp.Or(t.Description, strings.TrimSpace(host+" "+t.Name)))
		if other, taken := guids[t.IOCGUID]; taken {
			return nil, fmt.Errorf("targets %q and %q have the same ioc_guid, %016x", other, t.Name, t.IOCGUID)
		}
		guids[t.IOCGUID] = t.Name
	}
	return &c, nil
}

// identityName is what a target's GUID is derived from. With no file that is its disks in LUN order, so that
// a host still attached to an earlier daemon does not reconnect and find another disk in its place.
func identityName(c *config.Config, t *config.Target) string {
	if c.File != "" {
		return t.Name
	}
	var paths []string
	for _, disk := range c.Disks {
		paths = append(paths, disk.Path)
	}
	return strings.Join(paths, "\x00")
}

func srpTargets(c *config.Config, disks map[string]*disk.Disk) (targets []srp.Target) {
	readOnly := readOnlyDisks(c)
	for _, t := range c.Targets {
		target := srp.Target{Name: t.Name, IDExt: *t.IDExt, IOCGUID: t.IOCGUID, Ties: srp.Ties(t.Ties)}
		for _, i := range t.Initiators {
			rule := srp.Rule{Name: i.Name, Any: i.Any(), GUIDs: i.GUIDs, Addresses: i.Addresses, Rate: srpRate(i.Rate), LUNs: map[uint16]scsi.LUN{}}
			for _, id := range i.PortIDs {
				rule.PortIDs = append(rule.PortIDs, srp.PortID(id))
			}
			for number, lun := range i.LUNs {
				if served := disks[lun.Disk]; !served.Config().Unidentified() {
					rule.LUNs[number] = scsi.LUN{Disk: served.Unit(), ReadOnly: lun.ReadOnly || readOnly[lun.Disk]}
				}
			}
			target.Rules = append(target.Rules, rule)
		}
		targets = append(targets, target)
	}
	return targets
}

func srpRate(r config.Rate) srp.Rate {
	return srp.Rate{IOPS: int64(r.IOPS), BytesPerSecond: r.BytesPerSecond}
}

func diskRates(c *config.Config, disks map[string]*disk.Disk) map[*scsi.Disk]srp.Rate {
	rates := map[*scsi.Disk]srp.Rate{}
	for _, block := range c.Disks {
		rates[disks[block.Name].Unit()] = srpRate(block.Rate)
	}
	return rates
}

func readOnlyDisks(c *config.Config) map[string]bool {
	names := map[string]bool{}
	for _, block := range c.Disks {
		if block.ReadOnly {
			names[block.Name] = true
		}
	}
	return names
}

func advertisedTargets(c *config.Config) (targets []advertise.Target) {
	for _, t := range c.Targets {
		targets = append(targets, advertise.Target{Name: t.Name, Description: t.Description, IOCGUID: t.IOCGUID, IDExt: *t.IDExt, Ties: t.Ties})
	}
	return targets
}

// portIDOf needs a resolved target.
func portIDOf(t config.Target) iu.PortID { return iu.NewPortID(*t.IDExt, t.IOCGUID) }
