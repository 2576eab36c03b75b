package scsi

import (
	"slices"
	"sync"
	"time"
)

type taskState byte

const (
	idle    taskState = iota // not in the task set
	held                     // by an earlier task, or by a fence
	queued                   // for a worker
	running                  // perhaps inside the store, where it cannot be stopped
)

// taskSet orders the tasks of every nexus on one disk. The disk's lock guards it, and is held
// for every method in this file that does not say otherwise.
//
// A task is held while:
//   - an earlier task's attribute, or its own, demands it;
//   - it overlaps an earlier or a started task, and either of the two is atomic;
//   - it overlaps an earlier or a started task of another nexus, and both change the medium;
//   - it uses the medium and the disk is fenced: an aborted write is still inside the store.
type taskSet struct {
	tasks    taskList // by arrival, but with HEAD OF QUEUE tasks and leases in front
	finished taskList // whose Done is called when the lock is released
	lanes    [lanes]lane

	arrivals int64
	held     int
	barriers int     // tasks whose attribute holds later ones
	atomics  []*Task // in no order
	fences   int     // aborted writes that are running
	writing  writeIndex
	retired  sync.Cond
}

func (d *Disk) initTaskSet() {
	d.finished.links = queueLinks
	d.writing.init()
	d.retired.L = &d.mu
	for id, limit := range map[laneID]int{ioLane: ioWorkers, copyLane: copyWorkers, reservationLane: 1} {
		l := &d.lanes[id]
		*l = lane{queue: taskList{links: queueLinks}, limit: limit, work: func() { d.work(l) }}
	}
}

// unlock releases the lock, and then calls Done for the tasks that finished under it.
func (d *Disk) unlock() {
	t := d.finished.first
	if t != nil {
		d.finished = taskList{links: queueLinks}
	}
	d.mu.Unlock()
	for t != nil {
		next := t.links[queueLinks].next
		t.Done()
		t = next
	}
}

func (d *Disk) setState(t *Task, state taskState) {
	if t.state == held {
		d.held--
	}
	if t.state = state; state == held {
		d.held++
	}
}

func (t *Task) jumpsQueue() bool { return t.Attribute == HeadOfQueue || t.granted != nil }

// add puts t in the task set, held.
func (d *Disk) add(t *Task) {
	d.arrivals++
	if t.jumpsQueue() {
		t.order = -d.arrivals
		d.tasks.pushFront(t)
	} else {
		t.order = d.arrivals
		d.tasks.pushBack(t)
	}
	if t.Attribute != Simple {
		d.barriers++
	}
	if t.command.has(atomicAccess) {
		d.atomics = append(d.atomics, t)
	}
	if t.indexed() {
		d.writing.add(t)
	}
	d.setState(t, held)
}

// mayStart reports whether a task that has just been added is free to start.
func (d *Disk) mayStart(t *Task) bool {
	switch {
	case t.Attribute == Simple && d.barriers > 0:
		return false
	case t.Attribute != Simple && d.tasks.first != t:
		return false
	}
	return !d.obstructed(t)
}

// obstructed reports whether a fence, an atomic command or another nexus's write keeps t from the medium.
func (d *Disk) obstructed(t *Task) bool {
	if !t.command.has(usesMedium) {
		return false
	}
	if d.fences > 0 || (t.command.has(writes) && d.writing.holds(t)) {
		return true
	}
	if t.command.has(atomicAccess) {
		for other := d.tasks.first; other != nil; other = d.tasks.after(other) {
			if other.precedes(t) {
				return true
			}
		}
		return false
	}
	for _, other := range d.atomics {
		if other.precedes(t) {
			return true
		}
	}
	return false
}

// precedes reports whether t has the prior claim on blocks that a held task also wants.
func (t *Task) precedes(waiter *Task) bool {
	return (t.order < waiter.order || t.state != held) && t.blocks.overlaps(waiter.blocks)
}

// release starts the held tasks that have become free. It follows every change that can free one.
func (d *Disk) release() {
	left, behindBarrier := d.held, false
	for t := d.tasks.first; left > 0; t = d.tasks.after(t) {
		if behindBarrier && !t.jumpsQueue() {
			return
		}
		if t.state == held {
			left--
			inTurn := t.jumpsQueue() || t.Attribute == Simple || t == d.tasks.first
			if inTurn && !d.obstructed(t) {
				d.start(t)
			}
		}
		behindBarrier = behindBarrier || t.Attribute != Simple
	}
}

func (d *Disk) start(t *Task) {
	if t.granted == nil {
		d.enqueue(t)
		return
	}
	d.setState(t, running)
	t.granted <- d.permit(t)
}

// retire takes t out of the task set and gives it its status.
func (d *Disk) retire(t *Task, outcome error, now time.Duration) {
	if t.aborted.Load() {
		outcome = errAborted
		if t.fences() {
			d.fences--
		}
	}
	if t.Attribute != Simple {
		d.barriers--
	}
	if t.command.has(atomicAccess) {
		i := slices.Index(d.atomics, t)
		d.atomics = slices.Delete(d.atomics, i, i+1)
	}
	if t.indexed() {
		d.writing.remove(t)
	}
	d.tasks.remove(t)
	t.onAbort = nil
	d.setState(t, idle)
	d.retired.Broadcast()
	if t.CDB != nil { // not one of the disk's own
		t.conclude(outcome)
		d.count(t, outcome, now-t.arrived)
	}
}

// finish retires a task whose submitter awaits Done.
func (d *Disk) finish(t *Task, outcome error) {
	d.retire(t, outcome, time.Since(d.epoch))
	d.finished.pushBack(t)
}

// fences reports whether t, once aborted, could still change the medium.
func (t *Task) fences() bool { return t.state == running && t.command.has(writes) }

func (d *Disk) abort(t *Task) {
	d.cancel(t)
	d.release()
}

// purge aborts the chosen units' tasks, also those that a transport has received and not yet submitted. It spares one.
func (d *Disk) purge(spared *Task, chosen func(*unit) bool) {
	for u := range d.units {
		if chosen(u) {
			u.purges.Add(1)
		}
	}
	d.abortIf(func(t *Task) bool { return t != spared && chosen(t.unit) })
}

// abortIf aborts the chosen tasks all at once, so that the end of one cannot start another.
func (d *Disk) abortIf(chosen func(*Task) bool) {
	for t := d.tasks.first; t != nil; {
		next := d.tasks.after(t)
		if t.nexus != nil && chosen(t) {
			d.cancel(t)
		}
		t = next
	}
	d.release()
}

func (d *Disk) cancel(t *Task) {
	if t.state == idle || t.aborted.Swap(true) {
		return
	}
	switch {
	case t.fences():
		d.fences++
	case t.state == running:
		d.retired.Broadcast() // it may be in waitAside
		if t.onAbort != nil {
			go t.onAbort() // it may need another disk's lock
		}
	case t.granted != nil:
		d.retire(t, errAborted, 0)
		t.granted <- errAborted
	case t.state == queued:
		d.laneOf(t).queue.remove(t)
		fallthrough
	default:
		d.finish(t, errAborted)
	}
}

// onlyCopiesLeft reports whether no task can be in the store. A copy gets there by its leases, which are tasks of their own.
func (d *Disk) onlyCopiesLeft() bool {
	for t := d.tasks.first; t != nil; t = d.tasks.after(t) {
		if t.command.lane != copyLane {
			return false
		}
	}
	return true
}

// waitUntil takes the lock, and tests done each time that a task retires.
func (d *Disk) waitUntil(done func() bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for !done() {
		d.retired.Wait()
	}
}

// lease takes the lock, and calls use as a task of this disk that touches a range, on behalf of a
// command that may be another disk's. A lease ignores task attributes, since its parent has had its turn.
// So it waits only for tasks that wait for nothing but the store, and copies between disks cannot deadlock.
func (u *unit) lease(c *command, offset int64, length int, use func(*view) error) error {
	d := u.disk
	blocks := extent{uint64(offset) / uint64(d.blockSize), uint64(length / d.blockSize)}
	t := &Task{nexus: u.nexus, unit: u, command: c, blocks: blocks, granted: make(chan error, 1)}
	d.mu.Lock()
	if u.detached {
		d.mu.Unlock()
		return noSuchUnit
	}
	d.add(t)
	d.release()
	d.unlock()

	err := <-t.granted
	if err == nil {
		err = use(t.view)
	}
	d.mu.Lock()
	defer d.unlock()
	if t.state != idle {
		d.retire(t, err, 0)
		d.release()
	}
	if t.aborted.Load() {
		return errAborted
	}
	return err
}
