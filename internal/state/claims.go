package state

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/target/scsi"
	"github.com/srptd/srptd/internal/target/scsi/reservation"
	"github.com/srptd/srptd/internal/target/scsi/saved"
)

// ClaimsTaken describes each stored reservation whose host would lose its disk if before became after. It is for when no daemon runs.
func ClaimsTaken(before, after *config.Config) (claims []string, err error) {
	tables, err := recordIn(before.StateDir).Read()
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(tables[reservationsTable]) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s, _, err := readSeed(before.StateDir)
	if err != nil {
		return nil, err
	}
	before, errBefore := s.Resolve(before)
	after, errAfter := s.Resolve(after)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return nil, err
	}
	for _, d := range before.Disks {
		stored := tables[reservationsTable][d.NAA]
		if stored == nil || d.Failover {
			continue
		}
		state, err := saved.Reservations(stored)
		if err != nil {
			return nil, fmt.Errorf("disk %q: %w", d.Name, err)
		}
		stays := slices.ContainsFunc(after.Disks, func(other config.Disk) bool { return other.NAA == d.NAA })
		claims = append(claims, state.Claims(d.Name, func(r reservation.Nexus) bool {
			n := scsi.NexusID{Initiator: r.Initiator, Peer: r.Peer, Port: scsi.Port{ID: r.Target}}
			return !stays || blocksGiving(after, n, d.Name) < blocksGiving(before, n, d.Name)
		})...)
	}
	slices.Sort(claims)
	return slices.Compact(claims), nil
}

// blocksGiving counts the initiator blocks that may decide for a nexus, and give it the named disk.
func blocksGiving(c *config.Config, n scsi.NexusID, disk string) (count int) {
	for _, t := range c.Targets {
		if t.PortID() != n.Port.ID {
			continue
		}
		for _, block := range t.BlocksFor(n.Peer, n.Initiator) {
			if slices.ContainsFunc(slices.Collect(maps.Values(block.LUNs)), func(l config.LUN) bool { return l.Disk == disk }) {
				count++
			}
		}
	}
	return count
}
