package scsi

import (
	"slices"
	"time"

	"github.com/srptd/srptd/internal/target/wait"
)

// lastWrites returns when each nexus last changed the disk's blocks. It leaves out those that have not, or have logged out.
// Of those that were cut off or lost the disk, it knows the last 64.
func (d *Disk) lastWrites() map[NexusID]time.Time {
	writes := map[NexusID]time.Time{}
	d.tasks.locked(func() {
		for _, w := range d.formerWriters {
			writes[w.nexus] = wait.TimeOf(w.lastWrite)
		}
		for m := range d.mappings {
			if at := wait.TimeOf(m.lastWrite); m.wrote && at.After(writes[m.nexus.id]) {
				writes[m.nexus.id] = at
			}
		}
	})
	return writes
}

const maxFormerWriters = 64

// formerWriters are the nexuses that wrote to a disk and then were cut off or lost it, in the order of their leaving.
type formerWriters []formerWriter

type formerWriter struct {
	nexus     NexusID
	lastWrite time.Duration // by the scheduler's clock
}

func (f *formerWriters) add(nexus NexusID, lastWrite time.Duration) {
	if at := slices.IndexFunc(*f, func(w formerWriter) bool { return w.nexus == nexus }); at >= 0 {
		lastWrite = max(lastWrite, (*f)[at].lastWrite)
		*f = slices.Delete(*f, at, at+1)
	} else if len(*f) == maxFormerWriters {
		*f = slices.Delete(*f, 0, 1)
	}
	*f = append(*f, formerWriter{nexus, lastWrite})
}

func (f *formerWriters) forget(nexus NexusID) {
	*f = slices.DeleteFunc(*f, func(w formerWriter) bool { return w.nexus == nexus })
}
