package scsi

import (
	"slices"
	"time"
)

const maxFormerWriters = 64

// formerWriters are the nexuses that wrote to a disk and then logged out or lost it, in the order of their leaving.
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
