package scsi

import (
	"math/bits"
	"time"
)

// Stats describe a disk now, and what it has done since it was made.
type Stats struct {
	Ready    bool  // it has a store
	Fault    error // why it fails all I/O, if it does
	Size     int64 // in bytes
	InFlight int   // commands

	Read, Write, Flush, Other Counters
}

// Counters add up one class of finished commands.
type Counters struct {
	Commands uint64
	Bytes    uint64        // moved to or from the host
	Errors   uint64        // CHECK CONDITION, except for unit attentions and miscompares
	Time     time.Duration // the sum of the latencies, from Submit to the end
	Latency  []Bucket      // the same bounds for every disk, rising
}

// Bucket counts all the commands that took at most UpTo, as in a Prometheus histogram.
type Bucket struct {
	UpTo     time.Duration
	Commands uint64
}

type class byte

const (
	otherClass class = iota
	readClass
	writeClass
	flushClass
	classes
)

// Latency bounds double, up to 16.8 s.
const (
	firstBound = 16 * time.Microsecond
	bounds     = 21
)

type counters struct {
	commands, bytes, errors uint64
	time                    time.Duration
	latency                 [bounds + 1]uint64
}

// count records a finished task. The lock is held.
func (d *Disk) count(t *Task, outcome error, latency time.Duration) {
	c := &d.counters[otherClass]
	if t.command != nil {
		c = &d.counters[t.command.class]
	}
	c.commands++
	c.time += latency
	c.latency[min(bits.Len64(uint64(max(latency-1, 0)/firstBound)), bounds)]++
	if outcome == nil {
		c.bytes += uint64(t.Produced + t.Consumed)
	} else if key := t.senseKey(); key != 0 && key != keyUnitAttention && key != miscompare.key() {
		c.errors++
	}
}

func (t *Task) senseKey() byte {
	switch {
	case t.senseLength == 0:
		return 0
	case t.sense[0] == 0x72:
		return t.sense[1]
	}
	return t.sense[2]
}

// Stats never waits for the store.
func (d *Disk) Stats() Stats {
	d.mu.Lock()
	v, c, inFlight := d.view, d.counters, d.tasks.length
	d.mu.Unlock()
	s := Stats{
		Ready: v.medium != nil, Size: int64(v.capacity) * int64(d.blockSize), InFlight: inFlight,
		Read: c[readClass].export(), Write: c[writeClass].export(), Flush: c[flushClass].export(), Other: c[otherClass].export(),
	}
	if s.Ready {
		s.Fault = v.medium.fault()
	}
	return s
}

func (c *counters) export() Counters {
	buckets := make([]Bucket, bounds)
	var sum uint64
	for i := range buckets {
		sum += c.latency[i]
		buckets[i] = Bucket{UpTo: firstBound << i, Commands: sum}
	}
	return Counters{Commands: c.commands, Bytes: c.bytes, Errors: c.errors, Time: c.time, Latency: buckets}
}
