package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/served"
)

// changes lists, in words, how one resolved configuration differs from another.
type changes []string

func (c *changes) addf(format string, args ...any) { *c = append(*c, fmt.Sprintf(format, args...)) }

func (c *changes) setting(owner, key string, before, after any) {
	if before != after {
		c.addf("%s%s changed from %v to %v", owner, key, before, after)
	}
}

// compare reports the items that came or went, and calls both for the others.
func compare[T any](c *changes, before, after []T, title func(T) string, both func(owner string, before, after T)) {
	old := map[string]T{}
	for _, item := range before {
		old[title(item)] = item
	}
	for _, item := range after {
		if was, ok := old[title(item)]; !ok {
			c.addf("%s added", title(item))
		} else if both != nil {
			both(title(item)+": ", was, item)
		}
		delete(old, title(item))
	}
	for _, gone := range slices.Sorted(maps.Keys(old)) {
		c.addf("%s removed", gone)
	}
}

func describeChanges(was, next *served.State) changes {
	var c changes
	before, after := was.Config, next.Config
	disk := func(owner string, before, after config.Disk) {
		c.disk(owner, before, after)
		if !was.Disks[before.Name].Hidden() && !next.Disks[after.Name].Hidden() {
			c.identity(owner, before, after)
		}
	}
	metrics := func(of *config.Config) string {
		if of.Metrics.IsValid() {
			return of.Metrics.String()
		}
		return "off"
	}
	c.setting("", "server_id", before.ServerID, after.ServerID)
	c.setting("", "cluster", cmp.Or(before.Cluster.Pool, "none"), cmp.Or(after.Cluster.Pool, "none"))
	c.setting("", "log level", before.LogLevel, after.LogLevel)
	c.setting("", "metrics", metrics(before), metrics(after))
	c.setting("", "polling", !before.NoPolling, !after.NoPolling)
	compare(&c, before.Listeners, after.Listeners, func(l config.Listener) string { return "listener " + l.String() }, nil)
	compare(&c, differing(before.Disks, after.Disks), differing(after.Disks, before.Disks), func(d config.Disk) string { return fmt.Sprintf("disk %q", d.Name) }, disk)
	compare(&c, before.Targets, after.Targets, func(t config.Target) string { return fmt.Sprintf("target %q", t.Name) }, c.target)
	for _, t := range after.Targets {
		if !slices.ContainsFunc(before.Targets, func(old config.Target) bool { return old.Name == t.Name }) {
			for _, i := range t.Initiators {
				c.addf("target %q: initiator %q added", t.Name, i.Name)
			}
		}
	}
	return c
}

// differing lists the disks that others lacks, or has with another block.
func differing(disks, others []config.Disk) (some []config.Disk) {
	byName := blocksByName(others)
	for i := range disks {
		if other := byName[disks[i].Name]; other == nil || *other != disks[i] {
			some = append(some, disks[i])
		}
	}
	return some
}

func blocksByName(disks []config.Disk) map[string]*config.Disk {
	byName := make(map[string]*config.Disk, len(disks))
	for i := range disks {
		byName[disks[i].Name] = &disks[i]
	}
	return byName
}

// disk leaves the size to the driver, which knows that of the store.
func (c *changes) disk(owner string, before, after config.Disk) {
	c.setting(owner, "type", before.Type, after.Type)
	c.setting(owner, "path", cmp.Or(before.Path, "none"), cmp.Or(after.Path, "none"))
	c.setting(owner, "image", cmp.Or(before.Ceph.Image, "none"), cmp.Or(after.Ceph.Image, "none"))
	c.setting(owner, "ceph_config", cmp.Or(before.Ceph.Config, "none"), cmp.Or(after.Ceph.Config, "none"))
	c.setting(owner, "ceph_user", cmp.Or(before.Ceph.User, "none"), cmp.Or(after.Ceph.User, "none"))
	c.setting(owner, "prefer_server", orDefault(int(before.PreferServer)), orDefault(int(after.PreferServer)))
	c.setting(owner, "exact_size", sizeOrNone(before.ExactSize), sizeOrNone(after.ExactSize))
	c.setting(owner, "block_size", before.BlockSize, after.BlockSize)
	c.setting(owner, "physical_block_size", orDefault(before.PhysicalBlockSize), orDefault(after.PhysicalBlockSize))
	c.setting(owner, "rotational", before.Rotational, after.Rotational)
	c.setting(owner, "read_only", before.ReadOnly, after.ReadOnly)
	c.setting(owner, "direct", before.Direct, after.Direct)
	c.setting(owner, "write_cache", before.WriteCache, after.WriteCache)
	c.setting(owner, "unmap", before.Unmap, after.Unmap)
	c.rate(owner, before.Rate, after.Rate)
}

func (c *changes) identity(owner string, before, after config.Disk) {
	c.setting(owner, "failover", before.Failover, after.Failover)
	c.setting(owner, "serial", before.Serial, after.Serial)
	c.setting(owner, "naa", before.ReportedNAA(), after.ReportedNAA())
	c.setting(owner, "eui", before.EUI, after.EUI)
	c.setting(owner, "vendor", cmp.Or(before.Vendor, "the default"), cmp.Or(after.Vendor, "the default"))
	c.setting(owner, "product", cmp.Or(before.Product, "the default"), cmp.Or(after.Product, "the default"))
}

func sizeOrNone(size int64) string {
	if size == 0 {
		return "none"
	}
	return config.FormatSize(size)
}

func orDefault(number int) any {
	if number == 0 {
		return "the default"
	}
	return number
}

func (c *changes) target(owner string, before, after config.Target) {
	c.setting(owner, "ioc_guid", hexID(before.IOCGUID), hexID(after.IOCGUID))
	c.setting(owner, "id_ext", hexID(*before.IDExt), hexID(*after.IDExt))
	c.setting(owner, "description", fmt.Sprintf("%q", before.Description), fmt.Sprintf("%q", after.Description))
	c.setting(owner, "ties", before.Ties.String(), after.Ties.String())
	title := func(i config.Initiator) string { return fmt.Sprintf("%sinitiator %q", owner, i.Name) }
	compare(c, before.Initiators, after.Initiators, title, c.initiator)
	if !slices.Equal(namesAlsoIn(before.Initiators, after.Initiators), namesAlsoIn(after.Initiators, before.Initiators)) {
		c.addf("%sinitiator blocks reordered", owner)
	}
}

func namesAlsoIn(list, other []config.Initiator) (names []string) {
	present := map[string]bool{}
	for _, i := range other {
		present[i.Name] = true
	}
	for _, i := range list {
		if present[i.Name] {
			names = append(names, i.Name)
		}
	}
	return names
}

func (c *changes) initiator(owner string, before, after config.Initiator) {
	titled := func(text string) string { return owner + text }
	compare(c, hosts(before), hosts(after), titled, nil)
	if !maps.Equal(before.LUNs, after.LUNs) {
		c.luns(owner, before.LUNs, after.LUNs)
	}
	c.rate(owner, before.Rate, after.Rate)
}

// luns tells of a LUN that keeps its disk as changed, since its hosts never lose it.
func (c *changes) luns(owner string, before, after map[uint16]config.LUN) {
	removed, added := maps.Clone(before), maps.Clone(after)
	for _, number := range slices.Sorted(maps.Keys(after)) {
		if was, now := before[number], after[number]; was.Disk == now.Disk {
			title := fmt.Sprintf("%sLUN %d (%s): ", owner, number, now.Disk)
			c.setting(title, "read_only", was.ReadOnly, now.ReadOnly)
			c.setting(title, "exclusive", was.Exclusive, now.Exclusive)
			delete(removed, number)
			delete(added, number)
		}
	}
	compare(c, describeLUNs(removed), describeLUNs(added), func(text string) string { return owner + text }, nil)
}

func (c *changes) rate(owner string, before, after config.Rate) {
	for i, now := range after.Limits() {
		if was := before.Limits()[i]; was != now { // two that differ may be printed alike
			c.addf("%s%s changed from %v to %v", owner, now.Key, was, now)
		}
	}
}

func hosts(i config.Initiator) (texts []string) {
	if i.Any() {
		return []string{"any host"}
	}
	for _, guid := range i.GUIDs {
		texts = append(texts, "GUID "+hexID(guid))
	}
	for _, prefix := range i.Addresses {
		texts = append(texts, "address "+prefix.String())
	}
	for _, id := range i.PortIDs {
		if id.AnyExt {
			texts = append(texts, "port ID "+hexID(id.GUID))
		} else {
			texts = append(texts, "port ID "+hexID(id.Ext)+hexID(id.GUID))
		}
	}
	return texts
}

func describeLUNs(luns map[uint16]config.LUN) (texts []string) {
	for _, number := range slices.Sorted(maps.Keys(luns)) {
		lun, access := luns[number], ""
		if lun.ReadOnly {
			access = ", read-only"
		}
		if lun.Exclusive {
			access += ", exclusive"
		}
		texts = append(texts, fmt.Sprintf("LUN %d (%s%s)", number, lun.Disk, access))
	}
	return texts
}

func hexID(id uint64) string { return fmt.Sprintf("%016x", id) }
