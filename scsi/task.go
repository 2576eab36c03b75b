package scsi

import (
	"sync/atomic"
	"time"
)

// MaxTransfer is the most data, in bytes, that one command may move.
const MaxTransfer = 16 << 20

// Attribute is a task attribute, numbered as in SAM and SRP. A reserved value counts as Ordered.
type Attribute byte

// The task attributes. A disk refuses ACA.
const (
	Simple      Attribute = 0
	HeadOfQueue Attribute = 1
	Ordered     Attribute = 2
	ACA         Attribute = 4
)

// Task is one command. A transport fills in the first group of fields, submits the task,
// and once it has finished reads the second group and may use it again. It must not be copied after its first use.
//
// The bytes in Out and In may change while the task runs, as an iWARP adapter leaves them open to the host.
// That can spoil only the host's own data: a command copies a parameter list once, and checks and uses that copy.
// CDB, and the slices that list the buffers, must not change.
type Task struct {
	LUN       uint64 // the eight bytes on the wire, big-endian
	CDB       []byte
	Attribute Attribute
	Out       [][]byte // all the data-out that the initiator offered, already fetched
	In        [][]byte // room for data-in, as much as the initiator offered; never read
	Done      func()   // see [Nexus.Submit]

	Status      byte // as SAM numbers it; zero is GOOD
	Produced    int  // bytes at the start of In that the command filled; only these may be sent
	Consumed    int  // bytes of Out that the command used
	InOverflow  int  // bytes that the command wanted beyond In
	OutOverflow int  // bytes that the command wanted beyond Out

	sense       [maxSense]byte
	senseLength int

	received bool   // and not yet submitted
	purges   uint32 // its unit's count then

	nexus   *Nexus
	unit    *unit         // nil if the LUN does not exist
	command *command      // nil if the operation is unknown
	view    *view         // the disk as the command sees it
	blocks  extent        // what the command touches
	unmaps  []extent      // UNMAP's checked list, within blocks
	vector  [][]byte      // reused by prefix
	onRead  func(ok bool) // readEnded, bound once
	arrived time.Duration
	aborted atomic.Bool

	// Guarded by the disk's lock.
	state   taskState
	order   int64 // rises along the task set
	links   [3]taskLinks
	granted chan error // set if the task is a lease
	onAbort func()     // if set, is started when the running task is aborted
}

// Sense returns the sense data that goes with CHECK CONDITION, at most 64 bytes. It is empty for any other status.
func (t *Task) Sense() []byte { return t.sense[:t.senseLength] }

// Abort ends a submitted task early, with TASK ABORTED. Only the submitter may call it, and it is harmless
// if the task has just finished. It never blocks. Done still comes, once the buffers are free, and perhaps
// before Abort returns. If the task is inside a write, the disk holds later commands until that returns.
func (t *Task) Abort() {
	if t.unit == nil {
		return
	}
	d := t.unit.disk
	d.mu.Lock()
	d.abort(t)
	d.unlock()
}

func (t *Task) reset(n *Nexus) {
	t.Status, t.senseLength = statusGood, 0
	t.Produced, t.Consumed, t.InOverflow, t.OutOverflow = 0, 0, 0, 0
	t.received, t.nexus, t.view, t.blocks = false, n, nil, extent{}
	if t.aborted.Load() {
		t.aborted.Store(false)
	}
}

// reply sends as much of data as the CDB's allocation length allows.
func (t *Task) reply(data []byte, allocation uint32) error {
	data = data[:min(uint64(len(data)), uint64(allocation))]
	for _, b := range t.In {
		t.Produced += copy(b, data[t.Produced:])
	}
	t.InOverflow = len(data) - t.Produced
	return nil
}

// need claims the first n bytes of data-out. A command never acts on less than its CDB announces.
func (t *Task) need(n int) error {
	if offered := total(t.Out); offered < n {
		t.OutOverflow = n - offered
		return shortDataOut
	}
	t.Consumed = n
	return nil
}

// parameters returns a copy of the first n bytes of data-out.
func (t *Task) parameters(n int) ([]byte, error) {
	if err := t.need(n); err != nil {
		return nil, err
	}
	data := make([]byte, 0, n)
	for _, b := range t.prefix(t.Out, n) {
		data = append(data, b...)
	}
	return data, nil
}

// prefix returns up to the first n bytes of buffers. The result is good until the next call.
func (t *Task) prefix(buffers [][]byte, n int) [][]byte {
	if total(buffers) <= n {
		return buffers
	}
	t.vector = t.vector[:0]
	for i := 0; n > 0; i++ {
		b := buffers[i][:min(n, len(buffers[i]))]
		t.vector = append(t.vector, b)
		n -= len(b)
	}
	return t.vector
}

func total(buffers [][]byte) (n int) {
	for _, b := range buffers {
		n += len(b)
	}
	return n
}

// extent is a run of logical blocks.
type extent struct{ start, count uint64 }

func (e extent) end() uint64 { return e.start + e.count }

func (e extent) overlaps(other extent) bool {
	return max(e.start, other.start) < min(e.end(), other.end())
}
