package storage

import "github.com/srptd/srptd/internal/config"

const callsPerCluster = 32

// PlaceOfDisk is PlaceOf for any type of disk.
func (p *Pool) PlaceOfDisk(c config.Disk) Place {
	if c.Type == config.RBD {
		return Place{"ceph " + c.Ceph.Config, callsPerCluster}
	}
	return p.PlaceOf(c.Path)
}
