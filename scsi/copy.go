package scsi

import (
	"cmp"
	"sync"
)

func extendedCopy(t *Task) error {
	length := be32(t.CDB[10:])
	if length == 0 {
		return nil
	}
	if length < copyHeaderLength || length > copyHeaderLength+maxCopyList {
		return parameterListLength
	}
	list, err := t.parameters(int(length))
	if err != nil {
		return err
	}
	segments, err := parseCopyList(t.nexus, list)
	progress := &copyStatus{listID: list[0]}
	if usage := listUsage(list); usage != noListID {
		err = cmp.Or(t.unit.replaceCopyStatus(progress, err == nil && usage == holdResults), err)
	}
	if err != nil {
		return err
	}
	defer t.announceAll(segments)()
	for _, s := range segments {
		progress.segments.Add(1)
		if err := t.copySegment(s); err != nil {
			progress.state.Store(copyFailed)
			return err
		}
		progress.bytes.Add(uint32(s.length))
	}
	progress.state.Store(copySucceeded)
	return nil
}

// announceAll claims what the segments will write until end is called, or t is aborted: one that hangs
// on its source must not hold its destination for ever.
func (t *Task) announceAll(segments []segment) (end func()) {
	var ends []func()
	for _, s := range segments {
		ends = append(ends, s.to.announce(s.toOffset, s.length))
	}
	end = sync.OnceFunc(func() {
		for _, end := range ends {
			end()
		}
	})
	d := t.unit.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if t.onAbort = end; t.aborted.Load() {
		go end()
	}
	return end
}

// copySegment holds blocks on one disk at a time, a chunk's worth. Each access meets
// the reservations and write protection that a READ or WRITE from the caller would.
func (t *Task) copySegment(s segment) error {
	reading := &command{flags: usesMedium, access: readers}
	// Being atomic, a write that is under way when t is aborted still keeps later commands behind it.
	writing := &command{flags: usesMedium | writes | atomicAccess}
	backwards := s.from.disk == s.to.disk && s.fromOffset < s.toOffset && s.toOffset < s.fromOffset+s.length

	buffer := make([]byte, min(s.length, chunkBytes))
	for done := int64(0); done < s.length; done += chunkBytes {
		chunk, at := buffer[:min(chunkBytes, s.length-done)], done
		if backwards {
			at = s.length - done - int64(len(chunk))
		}
		err := s.from.lease(reading, s.fromOffset+at, len(chunk), func(v *view) error {
			return v.medium.read([][]byte{chunk}, s.fromOffset+at)
		})
		if err == nil {
			err = s.to.lease(writing, s.toOffset+at, len(chunk), func(v *view) error {
				if t.aborted.Load() {
					return errAborted
				}
				return v.writeSparsely(chunk, s.toOffset+at)
			})
		}
		if err == notReady || err == noSuchUnit { //nolint:errorlint // outcomes are never wrapped
			return copyTargetNotReachable
		} else if err != nil {
			return err
		}
	}
	return nil
}

// writeSparsely keeps the copy of a thin disk thin.
func (v *view) writeSparsely(chunk []byte, offset int64) error {
	if v.unmappedReadsZero() && v.cachesWrites() && allZero(chunk) {
		return v.medium.discard(offset, int64(len(chunk)))
	}
	return v.medium.write([][]byte{chunk}, offset, !v.cachesWrites())
}
