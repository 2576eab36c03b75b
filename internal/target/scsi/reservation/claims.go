package reservation

import "fmt"

// Claims describes the registrations that stand for a reservation, of those nexuses that would lose the disk.
func (s *State) Claims(disk string, loses func(Nexus) bool) (claims []string) {
	for _, r := range s.Registrations {
		switch {
		case s.Type == 0 || !loses(r.Nexus):
		case r.Holder || s.Type.HeldByAll():
			claims = append(claims, r.Nexus.HolderClaim(disk))
		default:
			claims = append(claims, fmt.Sprintf("host %s is registered for the reservation on disk %q", r.Nexus.Peer, disk))
		}
	}
	return claims
}

// HolderClaim describes the claim of a nexus that holds a reservation of either kind.
func (n *Nexus) HolderClaim(disk string) string {
	return fmt.Sprintf("host %s has reserved disk %q", n.Peer, disk)
}
