package srp_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/initiator"
	"github.com/srptd/srptd/internal/iu"
	"github.com/srptd/srptd/scsi"
	"github.com/srptd/srptd/srp"
)

// The seed fixes each host's choices. How the hosts interleave is up to the scheduler.
var (
	modelSeed  = flag.Uint64("model.seed", 1, "the seed of TestModel")
	modelSteps = flag.Int("model.steps", 1500, "the steps that each host takes in TestModel")
)

const (
	modelHosts  = 4
	modelDepth  = 8
	modelBlocks = 384 // few, so that the next command often wants what an aborted one had
	longestRun  = 160 // blocks: more than one of the target's buffers
	scribble    = 0xDD
)

// model is the reference disk. One command at a time may claim a block, and gives it up as soon
// as a host may count on that command being over. So any write that lands late is caught.
type model struct {
	mu      sync.Mutex
	claimed [modelBlocks]bool
	stamps  [modelBlocks][]uint64 // what a block may hold: several after an aborted write; 0 for zeros
	stamp   uint64
	seen    map[string]int
}

func fillBlock(b []byte, stamp uint64, block int) {
	for i := 0; i < blockSize; i += 8 {
		binary.BigEndian.PutUint64(b[i:], stamp*uint64(block*blockSize+i+1))
	}
}

// claim takes the free blocks from first on, up to count.
func (m *model) claim(first, count int) (got int, stamp uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for ; got < count && first+got < modelBlocks && !m.claimed[first+got]; got++ {
		m.claimed[first+got] = true
	}
	m.stamp++
	return got, m.stamp
}

type outcome string

const done, refused, aborted outcome = "done", "refused", "aborted"

func (m *model) end(op *operation, how outcome) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen[op.kind+" "+string(how)]++
	for i := range op.count {
		block := op.first + i
		m.claimed[block] = false
		switch {
		case how == done && op.kind == "read":
			err = errors.Join(err, m.observe(block, op.data[i*blockSize:][:blockSize]))
		case how == done:
			m.stamps[block] = []uint64{op.stamp}
		case how == aborted && op.kind != "read":
			m.stamps[block] = append(m.stamps[block], op.stamp)
		}
	}
	return err
}

// observe settles what a block holds.
func (m *model) observe(block int, data []byte) error {
	want := make([]byte, blockSize)
	for _, stamp := range m.stamps[block] {
		if fillBlock(want, stamp, block); bytes.Equal(data, want) {
			m.stamps[block] = []uint64{stamp}
			return nil
		}
	}
	return fmt.Errorf("block %d starts like write %d, and should hold one of %v",
		block, binary.BigEndian.Uint64(data)/uint64(block*blockSize+1), m.stamps[block])
}

func (m *model) note(event string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen[event]++
}

type operation struct {
	kind         string
	first, count int
	stamp        uint64
	data         []byte
	doomed       bool // the open task management request aborts it
}

// modelHost reuses tags and memory the moment that it may, as Linux does.
type modelHost struct {
	model  *model
	door   *door
	random *rand.Rand
	reload func()

	channel  *initiator.Channel
	memory   initiator.Memory
	credits  int
	open     [modelDepth]*operation // by tag
	managing bool
}

const (
	managementTag = modelDepth
	tableRoom     = 4 * iu.DescriptorSize
	slotSize      = tableRoom + longestRun*blockSize
)

// errLost is the end of a connection.
var errLost = errors.New("connection lost")

func (h *modelHost) run(ctx context.Context) error {
	if err := h.logIn(ctx); err != nil {
		return err
	}
	defer func() { h.channel.Close() }()
	for range *modelSteps {
		err := h.step(ctx)
		if errors.Is(err, errLost) {
			h.model.note("logged out")
			err = h.logIn(ctx)
		}
		if err != nil {
			return err
		}
	}
	err := h.drain()
	for errors.Is(err, errLost) {
		if err = h.logIn(ctx); err == nil {
			err = h.drain()
		}
	}
	return err
}

func (h *modelHost) step(ctx context.Context) error {
	free := slices.Index(h.open[:], nil)
	switch n := h.random.IntN(200); {
	case n == 0:
		h.model.note("new login")
		return h.logIn(ctx)
	case n == 1:
		h.reload()
	case n < 16 && !h.managing && h.credits > 0:
		h.manage([]iu.Function{iu.AbortTaskSet, iu.ClearTaskSet, iu.ResetLUN, iu.AbortTask}[min(n-2, 3)], h.random.IntN(modelDepth))
	case n < 130 && free >= 0 && h.credits > 1:
		h.submit(free)
	case h.busy():
		return h.receive()
	}
	return nil
}

func (h *modelHost) busy() bool { return h.managing || h.open != [modelDepth]*operation{} }

func (h *modelHost) drain() error {
	for deadline := time.Now().Add(patience); h.busy() || h.credits != srp.Credits; {
		if time.Now().After(deadline) {
			return fmt.Errorf("the host ends with %d credits", h.credits)
		}
		if !h.busy() {
			h.manage(iu.AbortTask, 0)
		}
		if err := h.receive(); err != nil {
			return err
		}
	}
	return nil
}

// logIn replaces the channel, and with it every open command.
func (h *modelHost) logIn(ctx context.Context) error {
	if h.channel != nil {
		_ = h.channel.Flush()
	}
	channel, err := h.door.dial(ctx, linuxLogin().Append(nil, false))
	for errors.As(err, new(*initiator.RejectedError)) { // until the reload that took its access gives it back
		channel, err = h.door.dial(ctx, linuxLogin().Append(nil, false))
	}
	if err != nil {
		return err
	}
	for tag, op := range h.open {
		if op != nil {
			_ = h.end(tag, aborted)
		}
	}
	if h.channel != nil {
		h.channel.Close()
	}
	h.channel, h.credits, h.managing = channel, int(channel.Granted.Credits), false
	h.memory, err = channel.Alloc(modelDepth * slotSize)
	return err
}

func (h *modelHost) submit(tag int) {
	op := &operation{kind: []string{"read", "read", "write", "write", "unmap"}[h.random.IntN(5)], first: h.random.IntN(modelBlocks)}
	most := []int{1, 4, 16, 16, longestRun}[h.random.IntN(5)]
	if op.count, op.stamp = h.model.claim(op.first, 1+h.random.IntN(most)); op.count == 0 {
		return
	}
	table, data := h.memory.Slice(tag*slotSize, tableRoom), h.memory.Slice(tag*slotSize+tableRoom, op.count*blockSize)
	op.data = data.Bytes

	var c iu.Cmd
	switch op.kind {
	case "read":
		c = read(op.first, h.describe(table, data, false))
	case "write":
		for i := range op.count {
			fillBlock(op.data[i*blockSize:], op.stamp, op.first+i)
		}
		c = write(op.first, h.describe(table, data, true))
	case "unmap":
		op.stamp = 0
		list := binary.BigEndian.AppendUint64([]byte{0, 22, 0, 16, 7: 0}, uint64(op.first))
		list = append(binary.BigEndian.AppendUint32(list, uint32(op.count)), 0, 0, 0, 0)
		c = iu.Cmd{CDB: []byte{0x42, 8: 24, 9: 0}, Out: h.describe(table, data.Slice(0, copy(op.data, list)), true)}
	}
	c.Tag, c.Attribute = uint64(tag), []byte{iu.Ordered, iu.HeadOfQueue, iu.Simple}[min(h.random.IntN(20), 2)]
	h.open[tag] = op
	h.credits--
	h.channel.Send(c.Append(nil, immediateOffset))
}

func (h *modelHost) describe(table, data initiator.Memory, out bool) iu.Buffer {
	size := len(data.Bytes)
	switch cut := h.random.IntN(size); h.random.IntN(3) {
	case 0:
		return indirect(table, h.random.IntN(3), data.Slice(0, cut), data.Slice(cut, size-cut))
	case 1:
		if out && size <= 8192 {
			return immediate(data.Bytes)
		}
	}
	return direct(data)
}

func (h *modelHost) manage(function iu.Function, victim int) {
	for tag, op := range h.open {
		if op != nil {
			op.doomed = function != iu.AbortTask || tag == victim
		}
	}
	h.managing = true
	h.credits--
	h.channel.Send(iu.TaskMgmt{Tag: managementTag, Function: function, TaskTag: uint64(victim)}.Append(nil))
}

func (h *modelHost) receive() error {
	msg, err := h.channel.Receive()
	if errors.Is(err, context.Canceled) {
		return err
	}
	if logout, notLogout := iu.ParseTargetLogout(msg); err != nil || notLogout == nil && logout.Reason == iu.LogoutNoReason {
		return errLost // TestModel finds in the log whether the target meant it
	}
	rsp, err := iu.ParseRsp(msg)
	if err != nil {
		return fmt.Errorf("message %x: %w", msg, err)
	}
	h.credits += int(rsp.Credits)
	switch sense := senseOf(rsp); {
	case rsp.Tag == managementTag && h.managing && rsp.HasResponse:
		h.managing = false
		for tag, op := range h.open {
			if op != nil && op.doomed {
				_ = h.end(tag, aborted)
			}
		}
		return nil
	case rsp.Tag >= modelDepth || h.open[rsp.Tag] == nil:
		return fmt.Errorf("a response to no open command: %+v", rsp)
	case rsp.Status == good && rsp.InResidual == 0 && rsp.OutResidual == 0:
		return h.end(int(rsp.Tag), done)
	case rsp.Status == taskAborted:
		return h.end(int(rsp.Tag), aborted)
	case sense>>16 == wasReset>>16 || sense == noSuchLUN || sense == writeProtected:
		return h.end(int(rsp.Tag), refused)
	}
	return fmt.Errorf("%s: %+v", h.open[rsp.Tag].kind, rsp)
}

func (h *modelHost) end(tag int, how outcome) error {
	err := h.model.end(h.open[tag], how)
	copy(h.memory.Bytes[tag*slotSize:], filled(scribble, tableRoom+len(h.open[tag].data)))
	h.open[tag] = nil
	return err
}

func modelAddress(host int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(host + 1)}) }

// disturb takes one host's access, disk or right to write, and gives it back.
func disturb(r *rig, random *rand.Rand) error {
	victim := random.IntN(modelHosts)
	var rules []srp.Rule
	for i := range modelHosts {
		rules = append(rules, srp.Rule{Addresses: []netip.Prefix{netip.PrefixFrom(modelAddress(i), 32)}, LUNs: r.luns(0)})
	}
	if random.IntN(4) == 0 { // low enough to hold commands back
		r.SetDiskRates(map[*scsi.Disk]srp.Rate{r.disks[0]: {IOPS: 200}})
	} else {
		r.SetDiskRates(nil)
	}
	changed := slices.Clone(rules)
	switch random.IntN(3) {
	case 0:
		changed = slices.Delete(changed, victim, victim+1)
	case 1:
		changed[victim].LUNs = nil
	case 2:
		changed[victim].LUNs = map[uint16]scsi.LUN{0: {Disk: r.disks[0], ReadOnly: true}}
	}
	err := r.SetTargets(targetWith(changed...))
	runtime.Gosched()
	return errors.Join(err, r.SetTargets(targetWith(rules...)))
}

// TestModel has several hosts read, write, unmap, abort, reset and log in again on one disk,
// while the targets are reloaded. For a long run: go test ./srp -run TestModel -model.steps=1000000
func TestModel(t *testing.T) {
	r := newRigWith(t, srp.Limits{}, modelBlocks*blockSize)
	m := &model{seen: map[string]int{}}
	for block := range m.stamps {
		m.stamps[block] = []uint64{0}
	}
	var calls atomic.Uint64
	r.stores[0].delay = func() {
		n := calls.Add(1)
		if r.stores[0].inline.Store(n%64 < 16); n%16 == 0 {
			time.Sleep(time.Millisecond) // time enough to be overtaken
		}
	}

	ctx, fail := context.WithCancel(t.Context())
	defer fail()
	var hosts sync.WaitGroup
	for i := range modelHosts {
		h := &modelHost{model: m, door: r.door(fromIP(modelAddress(i).String())), random: rand.New(rand.NewPCG(*modelSeed, uint64(i)))}
		h.reload = func() {
			if err := disturb(r, h.random); err != nil {
				t.Error(err)
			}
		}
		hosts.Go(func() {
			if err := h.run(ctx); err != nil && ctx.Err() == nil {
				t.Errorf("seed %d, host %d: %v", *modelSeed, i, err)
				fail()
			}
		})
	}
	hosts.Wait()
	if t.Failed() {
		return
	}

	r.awaitChannels()
	r.awaitBuffersFree()
	for block := range modelBlocks {
		check(t, m.observe(block, r.stores[0].bytes(block, blockSize)))
	}
	for line := range bytes.Lines([]byte(r.log.String())) {
		// A host that hangs up with work in flight may reset its connection, which the target reports.
		if bytes.Contains(line, []byte("channel dropped")) && !bytes.Contains(line, []byte("connection reset")) {
			t.Errorf("%s", line)
		}
	}
	for _, event := range []string{"read done", "write done", "unmap done", "read aborted", "write aborted", "write refused", "new login"} {
		if m.seen[event] == 0 {
			t.Errorf("the run had no %q, only %v", event, slices.Sorted(maps.Keys(m.seen)))
		}
	}
	t.Log(m.seen)
}
