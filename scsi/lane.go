package scsi

// laneID names a pool of workers. Commands that wait for other commands have pools of their own,
// so they can never take the workers that those need.
type laneID byte

const (
	noLane laneID = iota // the command never blocks
	ioLane
	copyLane
	reservationLane // one worker, for all that changes a reservation or the saved state
	lanes
)

const (
	ioWorkers   = 64
	copyWorkers = 8
)

// lane runs tasks on a bounded number of goroutines, each of which ends when it finds nothing to do.
type lane struct {
	queue          taskList
	workers, limit int
	work           func() // made once, so that starting a worker allocates nothing
}

func (d *Disk) laneOf(t *Task) *lane { return &d.lanes[max(t.command.lane, ioLane)] }

// enqueue passes a task that may start to its lane. The lock is held.
func (d *Disk) enqueue(t *Task) {
	d.setState(t, queued)
	l := d.laneOf(t)
	if t.Attribute == HeadOfQueue {
		l.queue.pushFront(t)
	} else {
		l.queue.pushBack(t)
	}
	l.addWorker()
}

func (l *lane) addWorker() {
	if l.workers < l.limit {
		l.workers++
		go l.work()
	}
}

// waitAside is waitUntil as the last act of a command in l, which meanwhile goes on without this worker.
func (d *Disk) waitAside(l *lane, done func() bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l.limit++
	l.addWorker()
	for !done() {
		d.retired.Wait()
	}
	l.limit--
}

func (d *Disk) work(l *lane) {
	for {
		d.mu.Lock()
		t := l.queue.first
		if t == nil || l.workers > l.limit {
			l.workers--
			d.mu.Unlock()
			return
		}
		l.queue.remove(t)
		d.setState(t, running)
		outcome := d.permit(t)
		d.mu.Unlock()

		if outcome == nil {
			outcome = t.command.run(t)
		}
		d.mu.Lock()
		d.finish(t, outcome)
		d.release()
		d.unlock()
	}
}
