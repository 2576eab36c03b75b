package storage

import (
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/rbd"
)

const callsPerCluster = 32

func openImage(c config.Disk, size int64) (Backing, error) {
	image, err := rbd.Open(rbd.Options{
		Image: c.Ceph.Image, Config: c.Ceph.Config, User: c.Ceph.User, Size: size,
		Gateway: c.Ceph.Gateway, Identity: rbd.Identity{Serial: c.Serial, NAA: c.NAA, BlockSize: c.BlockSize},
	})
	if err != nil {
		return nil, err
	}
	return image, nil
}

func idOfImage(c config.Disk) ID { return ID{cluster: c.Ceph.Config, image: c.Ceph.Image} }

func (p *Pool) placeOfDisk(c config.Disk) Place {
	if c.Type == config.RBD {
		return Place{"ceph " + c.Ceph.Config, callsPerCluster}
	}
	return p.PlaceOf(c.Path)
}
