package scsi

import (
	"math"
	"slices"
	"sync/atomic"
)

// copyStatus is the progress of a copy whose results the host asked to have held.
type copyStatus struct {
	listID                 byte
	state, segments, bytes atomic.Uint32
}

const (
	copyRunning = iota
	copySucceeded
	copyFailed
)

func (u *unit) findCopyStatus(listID byte) int {
	return slices.IndexFunc(u.copies, func(c *copyStatus) bool { return c.listID == listID })
}

// replaceCopyStatus drops the results under c's identifier, even for a list that is refused: they would pass for its own.
func (u *unit) replaceCopyStatus(c *copyStatus, hold bool) error {
	u.disk.mu.Lock()
	defer u.disk.mu.Unlock()
	if i := u.findCopyStatus(c.listID); i >= 0 {
		if u.copies[i].state.Load() == copyRunning {
			return operationInProgress
		}
		u.copies = slices.Delete(u.copies, i, i+1)
	}
	if hold {
		u.copies = append(u.copies, c)
	}
	return nil
}

// receiveCopyStatus forgets a finished copy once it has been told in full.
func receiveCopyStatus(t *Task) error {
	u, allocation := t.unit, be32(t.CDB[10:])
	u.disk.mu.Lock()
	defer u.disk.mu.Unlock()
	i := u.findCopyStatus(t.CDB[2])
	if i < 0 {
		return badField(2)
	}
	state := u.copies[i].state.Load()
	data := []byte{3: 8, 4: byte(state), 11: 0}
	put16(data[5:], int(u.copies[i].segments.Load()))
	put32(data[8:], u.copies[i].bytes.Load())
	if state != copyRunning && allocation >= uint32(len(data)) {
		u.copies = slices.Delete(u.copies, i, i+1)
	}
	return t.reply(data, allocation)
}

func receiveCopyParameters(t *Task) error {
	data := []byte{
		4:  0x01, // a list needs no identifier
		36: copyWorkers,
		37: byte(math.Ilogb(float64(t.blockSize()))),
		43: 2, blockToBlockSegment, identificationTarget,
	}
	put32(data, uint32(len(data)-4))
	put16(data[8:], maxCopyTargets)
	put16(data[10:], maxSegments)
	put32(data[12:], maxCopyList)
	put32(data[16:], maxSegmentBytes)
	put16(data[34:], copyWorkers)
	return t.reply(data, be32(t.CDB[10:]))
}
