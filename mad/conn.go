package mad

import "time"

// Conn carries the MADs of one class on one port. Open and Listen return the
// real thing. Send and Close may be called from any goroutine, and Receive from
// one at a time. The interface will gain no methods.
type Conn interface {
	// Send transmits a MAD. A response to it is delivered only if it arrives
	// within wait, which is zero for a MAD that expects none.
	Send(to Address, mad []byte, wait time.Duration) error

	// Receive waits for a MAD, which the caller may keep. Any error is final;
	// after Close it is os.ErrClosed.
	Receive() (from Address, mad []byte, err error)

	// Close ends a Receive that waits.
	Close() error
}

// Address is the route between a local port and a peer. The Address that a
// request came from is the one to send its reply to.
type Address struct {
	LID       uint16
	QP        uint32 // 1, unless the peer redirected
	SL        uint8
	PathBits  uint8
	PKeyIndex uint16 // into the local port's P_Key table

	// Global says that packets have a global route header, made of the fields
	// below. On RoCE they always do.
	Global       bool
	GID          [16]byte // the peer's, in wire order
	GIDIndex     uint8    // into the local port's GID table
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
}
