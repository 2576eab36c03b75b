package scsi

import (
	"slices"

	"github.com/srptd/srptd/scsi/internal/alua"
)

// portGroup returns this server's group, and the relative number of the port that t came through.
func (t *Task) portGroup() (group alua.Group, port uint16) {
	v, port := t.view, t.nexus.id.Port.Number
	group = alua.Group{ID: 1, State: v.accessState()}
	for _, p := range v.ports {
		group.Ports = append(group.Ports, p.Number)
	}
	if !v.failsOver() {
		return group, port
	}
	if !slices.Contains(group.Ports, port) {
		group.Ports = append(group.Ports, port)
	}
	own := slices.Index(group.Ports, port)
	group.ID, group.Ports = uint16(v.failover.server), alua.Renumber(group.Ports, v.failover.server)
	group.CanChange, group.HasChanged = true, v.failover.hasChanged
	return group, group.Ports[own]
}

func reportPortGroups(t *Task) error {
	group, port := t.portGroup()
	data, err := group.Report(t.CDB, port)
	if err != nil {
		return err
	}
	return t.reply(data, allocationLength12)
}
