package srp

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/srptd/srptd/internal/rdma"
)

// Status is a snapshot of a Server.
type Status struct {
	Sessions        []Session           // oldest first
	Refusals        []Refusal           // the most recent, oldest first
	RefusalsByCause map[string]uint64   // all of them so far
	Totals          map[RuleName]Totals // of the rules that have had a session

	BufferBytesUsed, BufferBytesMapped int64
}

// Session is a host that is logged in to a target.
type Session struct {
	Target, Rule string // by name
	Peer         string // its IP address or port GUID
	PortID       string // what its login claimed
	Listener     string
	Since        time.Time
	Channels     []Channel
}

// Channel counts the work of one connection.
type Channel struct {
	Commands                uint64
	BytesRead, BytesWritten uint64 // by the host
	LargestTransfer         int
	ImmediateWrites         uint64
}

// Refusal is a connection that was not let in. PortID and Target are empty where unknown.
type Refusal struct {
	Time                 time.Time
	Peer, PortID, Target string
	// Cause is one of handshake, bad_login, unknown_target, access_denied,
	// iu_length, channel_limit, no_resources and shutting_down.
	Cause  string
	Detail string
}

const (
	causeHandshake     = "handshake"
	causeBadLogin      = "bad_login"
	causeUnknownTarget = "unknown_target"
	causeAccessDenied  = "access_denied"
	causeIULength      = "iu_length"
	causeChannelLimit  = "channel_limit"
	causeNoResources   = "no_resources"
	causeShuttingDown  = "shutting_down"

	refusalsKept = 32
)

// Status returns what the server is doing now.
func (s *Server) Status() Status {
	var status Status
	status.BufferBytesUsed, status.BufferBytesMapped = s.buffers.Usage()

	s.refusals.mu.Lock()
	status.Refusals, status.RefusalsByCause = slices.Clone(s.refusals.recent), maps.Clone(s.refusals.counts)
	s.refusals.mu.Unlock()

	s.mu.Lock()
	for _, ses := range s.sessions {
		status.Sessions = append(status.Sessions, ses.status())
		s.tally(ses)
	}
	status.Totals = maps.Clone(s.totals)
	s.mu.Unlock()
	slices.SortFunc(status.Sessions, func(a, b Session) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.PortID, b.PortID))
	})
	return status
}

func (ses *session) status() Session {
	status := Session{
		Target: ses.targetName, Rule: ses.ruleName, Peer: ses.peer.String(),
		PortID: ses.key.initiator.String(), Listener: ses.listener, Since: ses.since,
	}
	for _, c := range ses.channels {
		status.Channels = append(status.Channels, Channel{
			Commands:        c.counts.commands.Load(),
			BytesWritten:    c.counts.written.Load(),
			BytesRead:       c.counts.read.Load(),
			LargestTransfer: int(c.counts.largest.Load()),
			ImmediateWrites: c.counts.immediate.Load(),
		})
	}
	return status
}

// channelCounts is written by the channel's goroutine alone.
type channelCounts struct {
	commands, written, read, largest, immediate atomic.Uint64
	latency                                     atomic.Int64

	tallied Totals // but Server.mu guards this: what its rules have been given so far
}

func (c *channelCounts) add(written, read int, latency time.Duration) {
	c.commands.Add(1)
	c.latency.Add(int64(latency))
	if written > 0 {
		c.written.Add(uint64(written))
	}
	if read > 0 {
		c.read.Add(uint64(read))
	}
	if size := uint64(max(written, read)); size > c.largest.Load() {
		c.largest.Store(size)
	}
}

type refusals struct {
	mu     sync.Mutex
	recent []Refusal
	counts map[string]uint64
}

// noRefusals has every cause, so that a counter exists before its first rise.
func noRefusals() map[string]uint64 {
	return map[string]uint64{
		causeHandshake: 0, causeBadLogin: 0, causeUnknownTarget: 0, causeAccessDenied: 0,
		causeIULength: 0, causeChannelLimit: 0, causeNoResources: 0, causeShuttingDown: 0,
	}
}

func (s *Server) recordRefusal(peer rdma.Peer, r Refusal) {
	r.Time, r.Peer = time.Now(), peer.String()
	fields := []any{"cause", r.Cause}
	if r.PortID != "" {
		fields = append(fields, "port_id", r.PortID)
	}
	if r.Target != "" {
		fields = append(fields, "target", r.Target)
	}
	// Any text of the peer's is already quoted in the detail. As the message, the rest can be pasted.
	s.log.write(hclog.Warn, peer, "login refused: "+r.Detail, fields...)

	log := &s.refusals
	log.mu.Lock()
	defer log.mu.Unlock()
	if len(log.recent) == refusalsKept {
		log.recent = slices.Delete(log.recent, 0, 1)
	}
	log.recent = append(log.recent, r)
	log.counts[r.Cause]++
}
