package scsi

import "time"

// submit takes t through the checks that every command shares, and runs it here if that cannot block.
// refusal is what looking the command up said.
func (d *Disk) submit(t *Task, refusal error) (finished bool) {
	t.arrived = time.Since(d.epoch)
	d.mu.Lock()
	if err := d.admit(t, refusal); err != nil {
		t.conclude(err)
		d.count(t, err, 0)
		d.mu.Unlock()
		return true
	}
	d.add(t)
	if !d.mayStart(t) {
		d.mu.Unlock()
		return false
	}
	c := t.command
	if c.lane != noLane && c.try == nil {
		d.enqueue(t)
		d.mu.Unlock()
		return false
	}
	d.setState(t, running)
	d.mu.Unlock()

	var outcome error
	if c.lane == noLane {
		outcome = c.run(t)
	} else if !c.try(t) {
		if c.start == nil || !c.start(t) {
			d.handOver(t)
		}
		return false
	}
	now := time.Since(d.epoch)
	d.mu.Lock()
	d.retire(t, outcome, now)
	d.release()
	d.unlock()
	return true
}

// handOver gives a worker a task that could not finish without blocking.
func (d *Disk) handOver(t *Task) {
	d.mu.Lock()
	defer d.unlock()
	if t.aborted.Load() {
		d.finish(t, errAborted)
		d.release()
	} else {
		d.enqueue(t)
	}
}

// admit makes the checks of a new task, in the order of precedence that SAM gives their outcomes. The lock is held.
func (d *Disk) admit(t *Task, refusal error) error {
	t.view = d.view
	if t.unit.detached {
		return noSuchUnit
	}
	if t.purges != t.unit.purges.Load() {
		return errAborted
	}
	if t.command == nil || !t.command.has(informs) {
		if attention := t.unit.takeAttention(); attention != noSense {
			return attention
		}
	}
	if refusal != nil {
		return refusal
	}
	if t.Attribute == ACA {
		return invalidMessage // there is never an ACA condition
	}
	if err := d.permit(t); err != nil || t.command.decode == nil {
		return err
	}
	return t.command.decode(t)
}

// permit checks what can change while a task waits, so it runs again just before the task does. The lock is held.
func (d *Disk) permit(t *Task) error {
	c, v := t.command, d.view
	t.view = v
	switch {
	case d.conflicts(t):
		return errConflict
	case c.has(thinOnly) && v.medium != nil && !v.thin():
		return c.unsupported()
	case c.has(needsReady|usesMedium) && v.medium == nil:
		return notReady
	case c.has(writes) && v.ReadOnly, c.has(writes|arbitrates) && t.unit.readOnly.Load():
		return writeProtected
	case c.has(writes) && v.softwareProtect:
		return softwareWriteProtected
	case c.has(usesMedium) && v.medium.lost.Load() != nil:
		if c.has(writes) || c.class == flushClass {
			return writeError
		}
		return readError
	}
	return nil
}
