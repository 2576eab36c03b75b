package scsi

import "bytes"

// chunkBytes is how much a long command does between looks at whether it was aborted. It bounds its memory too.
const chunkBytes = 256 << 10

// scan reads t's blocks a chunk at a time, and passes each to visit with its offset in the command.
func (t *Task) scan(visit func(chunk []byte, at int) error) error {
	length := t.length()
	buffer := make([]byte, min(length, chunkBytes))
	for at := 0; at < length; at += len(buffer) {
		if t.aborted.Load() {
			return errAborted
		}
		chunk := buffer[:min(len(buffer), length-at)]
		if err := t.view.medium.read([][]byte{chunk}, t.offset()+int64(at)); err != nil {
			return err
		}
		if err := visit(chunk, at); err != nil {
			return err
		}
	}
	return nil
}

// dataOut returns the data-out from at on, up to limit bytes or the end of a buffer.
func (t *Task) dataOut(at, limit int) []byte {
	for _, b := range t.Out {
		if at < len(b) {
			return b[at:min(len(b), at+limit)]
		}
		at -= len(b)
	}
	return nil
}

// compare checks t's blocks against the first period bytes of data-out, repeated.
func (t *Task) compare(period int) error {
	return t.scan(func(chunk []byte, at int) error {
		for len(chunk) > 0 {
			want := t.dataOut(at%period, min(len(chunk), period-at%period))
			if !bytes.HasPrefix(chunk, want) {
				for i := range want { // which may have changed, and match by now
					if chunk[i] != want[i] {
						return miscompare.at(uint64(at + i))
					}
				}
			}
			chunk, at = chunk[len(want):], at+len(want)
		}
		return nil
	})
}

// readBack checks that t's blocks can be read.
func (t *Task) readBack() error { return t.scan(func([]byte, int) error { return nil }) }

// The values of the BYTCHK field.
const (
	checkMedium = iota
	checkAllBytes
	_
	checkAgainstOneBlock
)

func (t *Task) byteCheck() byte { return t.CDB[1] >> 1 & 0x03 }

func decodeVerify(t *Task) error {
	if err := decodeTransfer(t); err != nil {
		return err
	}
	switch t.byteCheck() {
	case checkMedium:
		return nil
	case checkAllBytes:
		return t.need(t.length())
	case checkAgainstOneBlock:
		return t.need(min(t.length(), t.blockSize()))
	}
	return badField(1)
}

func verify(t *Task) error {
	if err := t.view.medium.flush(); err != nil { // it is the medium that is to be verified, not the cache
		return err
	}
	if t.byteCheck() == checkMedium {
		return t.readBack()
	}
	return t.compare(t.Consumed)
}

func decodeWriteAndVerify(t *Task) error {
	if t.byteCheck() > checkAllBytes {
		return badField(1)
	}
	return decodeWrite(t)
}

func writeAndVerify(t *Task) error {
	if t.blocks.count == 0 {
		return nil
	}
	if err := t.view.medium.write(t.prefix(t.Out, t.length()), t.offset(), true); err != nil {
		return err
	}
	if t.byteCheck() == checkMedium {
		return t.readBack()
	}
	return t.compare(t.length())
}

func decodeCompareAndWrite(t *Task) error {
	e, countAt := t.cdbExtent()
	if err := t.claim(e, countAt, maxCompareAndWrite*t.blockSize()); err != nil {
		return err
	}
	return t.needExactly(2*t.length(), countAt)
}

// needExactly is for commands where more data than expected means that the host meant something else.
func (t *Task) needExactly(n, fieldAt int) error {
	if t.need(n) != nil || total(t.Out) != n {
		t.Consumed = 0
		return badField(fieldAt)
	}
	return nil
}

func compareAndWrite(t *Task) error {
	n := t.length()
	if err := t.compare(n); err != nil || n == 0 {
		return err
	}
	if t.aborted.Load() {
		return errAborted
	}
	var replacement [][]byte
	for at := n; at < 2*n; {
		b := t.dataOut(at, 2*n-at)
		replacement, at = append(replacement, b), at+len(b)
	}
	return t.view.medium.write(replacement, t.offset(), t.durable())
}

func orWrite(t *Task) error {
	err := t.scan(func(chunk []byte, at int) error {
		for done := 0; done < len(chunk); {
			for _, bits := range t.dataOut(at+done, len(chunk)-done) {
				chunk[done] |= bits
				done++
			}
		}
		return t.view.medium.write([][]byte{chunk}, t.offset()+int64(at), false)
	})
	if err != nil || !t.durable() {
		return err
	}
	return t.view.medium.flush()
}

// decodePrefetch takes as much of the range as one read could. GOOD promises no more than that.
func decodePrefetch(t *Task) error {
	e, _ := t.cdbExtent()
	if err := t.view.checkRange(e); err != nil {
		return err
	}
	if e.count == 0 {
		e.count = t.view.capacity - e.start
	}
	t.blocks = extent{e.start, min(e.count, uint64(MaxTransfer/t.blockSize()))}
	return nil
}
