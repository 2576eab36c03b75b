package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/ceph/gateway"
	"github.com/srptd/srptd/internal/ceph/rbd"
	"github.com/srptd/srptd/internal/config"
	scsicluster "github.com/srptd/srptd/internal/target/scsi/cluster"
	"github.com/srptd/srptd/internal/target/scsi/reservation"
)

// ClaimsTaken describes each reservation in an image's record whose host would lose the disk if before became after.
// A live gateway judges only the paths to its own targets, so this stands in for those that are down. It goes on after an error, unless Ceph is silent.
func ClaimsTaken(ctx context.Context, ceph rbd.Client, before, after config.Shared) (claims []string, err error) {
	narrowed, remaining := map[string]bool{}, map[string]string{}
	for _, image := range Narrowed(before, after) {
		narrowed[image] = true
	}
	for _, disk := range after.Disks {
		remaining[disk.Ceph.Image] = disk.Name
	}
	var errs []error
	for _, disk := range before.Disks {
		if !narrowed[disk.Ceph.Image] {
			continue
		}
		state, err := Await(ctx, func() (*reservation.State, error) { return storedReservations(ceph, disk.Ceph.Image) })
		if err != nil {
			if errs = append(errs, fmt.Errorf("disk %q: %w", disk.Name, err)); ctx.Err() != nil || errcode.Of(err) == errcode.Unavailable {
				break
			}
			continue
		}
		name, stays := remaining[disk.Ceph.Image]
		claims = append(claims, state.Claims(disk.Name, func(n reservation.Nexus) bool {
			return !stays || blocksGiving(after, n.Peer, n.Initiator, name) < blocksGiving(before, n.Peer, n.Initiator, disk.Name)
		})...)
	}
	slices.Sort(claims)
	return slices.Compact(claims), errors.Join(errs...)
}

func storedReservations(ceph rbd.Client, image string) (*reservation.State, error) {
	name, _ := rbd.ParseName(image) // Package config has checked it.
	var summary gateway.Summary
	read := func(c rbd.Client) error {
		found, err := c.Find(name)
		if err == nil {
			summary, err = gateway.ReadSummary(c, found.ID)
		}
		return err
	}
	var err error
	if manager, can := ceph.(rbd.Manager); can {
		err = manager.In(name, func(m rbd.Manager) error { return read(m) })
	} else {
		err = read(ceph)
	}
	if err != nil && !errors.Is(err, rbd.ErrNoPool) && !errors.Is(err, rbd.ErrNoImage) && !errors.Is(err, rbd.ErrNoObject) {
		return nil, err
	}
	state, err := scsicluster.DecodeState(summary.Reservations)
	if err != nil {
		return nil, err
	}
	return state.Reservations, nil
}

// blocksGiving counts the initiator blocks that give a host the named disk. It looks in every target, since only a gateway knows its targets' IDs.
func blocksGiving(c config.Shared, peer string, initiator [16]byte, disk string) (count int) {
	for _, t := range c.Targets {
		for _, block := range t.BlocksFor(peer, initiator) {
			for _, lun := range block.LUNs {
				if lun.Disk == disk {
					count++
					break
				}
			}
		}
	}
	return count
}
