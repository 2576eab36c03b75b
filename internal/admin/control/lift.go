package control

import "context"

const commandLift = "lift"

// Hold is a precaution that is in force. A hold on a lost file has only Kind, Disk and Detail.
type Hold struct {
	Kind   string  `json:"kind"`
	Disk   string  `json:"disk"`
	Target string  `json:"target,omitempty"`
	Peer   string  `json:"peer,omitempty"`
	PortID string  `json:"port_id,omitempty"`
	LUN    *uint16 `json:"lun,omitempty"`
	Detail string  `json:"detail"`

	Gateway uint8 `json:"gateway,omitempty"` // as in Session
}

// Lift asks a daemon to end the holds that match every field that is set.
type Lift struct {
	Disk   string `json:"disk,omitempty"`
	Host   string `json:"host,omitempty"` // an initiator block's name, or a peer
	Kind   string `json:"kind,omitempty"`
	Forget bool   `json:"forget,omitempty"` // also drop the records of Host's paths that are not logged in
	DryRun bool   `json:"dry_run,omitempty"`

	ExactCopy bool `json:"exact_copy,omitempty"` // another store has all that hosts have written, so their devices may go on
}

// Lifted says what a Lift did, or in a dry run would do. No list is ever null.
type Lifted struct {
	Changed   bool   `json:"changed"`
	Holds     []Hold `json:"holds"`
	Forgotten int    `json:"forgotten"` // paths
	Reloaded         // what became of disks whose files were lost

	Unreached []int `json:"unreached_gateways,omitempty"` // as in Evicted
}

// Lift ends holds.
func (c Client) Lift(ctx context.Context, l Lift) (Lifted, error) {
	r, err := c.call(ctx, reloadTimeout, request{Command: commandLift, Lift: l})
	return r.Lifted, err
}
