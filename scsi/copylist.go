package scsi

import (
	"bytes"
	"slices"
)

// Limits of EXTENDED COPY, which RECEIVE COPY RESULTS announces.
const (
	maxCopyTargets  = 8
	maxSegments     = 32
	maxSegmentBytes = 32 << 20
	maxCopyList     = maxCopyTargets*copyTargetLength + maxSegments*segmentLength
)

// The parameter list (LID1), with the one kind of target and of segment that it may hold.
const (
	copyHeaderLength = 16

	identificationTarget = 0xe4
	copyTargetLength     = 32
	blockToBlockSegment  = 0x02
	segmentLength        = 28

	holdResults = 0 // values of LIST ID USAGE
	reservedUse = 1
	noListID    = 3
)

// segment is one checked copy, in bytes.
type segment struct {
	from, to             *unit
	fromOffset, toOffset int64
	length               int64
}

func listUsage(list []byte) byte { return list[1] >> 3 & 0x03 }

// parseCopyList checks all of a list, so that a bad one copies nothing.
func parseCopyList(n *Nexus, list []byte) ([]segment, error) {
	targetBytes, segmentBytes, inlineBytes := uint64(be16(list[2:])), uint64(be32(list[8:])), uint64(be32(list[12:]))
	switch usage := listUsage(list); {
	case copyHeaderLength+targetBytes+segmentBytes+inlineBytes > uint64(len(list)):
		return nil, parameterListLength
	case usage == reservedUse, usage == noListID && list[0] != 0:
		return nil, badParameter(1)
	case inlineBytes != 0:
		return nil, badParameter(12)
	case targetBytes > maxCopyTargets*copyTargetLength:
		return nil, tooManyCopyTargets
	}

	var targets []*unit
	at, end := copyHeaderLength, copyHeaderLength+int(targetBytes)
	for ; at < end; at += copyTargetLength {
		target, err := parseCopyTarget(n, list[at:end], at)
		if err != nil {
			return nil, err
		}
		targets = append(targets, target)
	}
	if segmentBytes > maxSegments*segmentLength {
		return nil, tooManySegments
	}
	var segments []segment
	for end += int(segmentBytes); at < end; at += segmentLength {
		s, err := parseSegment(targets, list[at:end], at)
		if err != nil {
			return nil, err
		}
		segments = append(segments, s)
	}
	return segments, nil
}

// parseCopyTarget looks only among the caller's own LUNs. It returns nil for any other disk, which is an error once a segment uses it.
func parseCopyTarget(n *Nexus, b []byte, at int) (*unit, error) {
	const nullBit, deviceTypeMask, designatorAt, maxDesignator = 0x20, 0x1f, 4, 20
	switch {
	case b[0] != identificationTarget:
		return nil, unsupportedCopyTarget
	case len(b) < copyTargetLength:
		return nil, parameterListLength
	case b[1]&deviceTypeMask != 0: // SPC-4 has the LU ID TYPE beside it ignored
		return nil, badParameter(at + 1)
	case b[1]&nullBit != 0:
		return nil, nil
	case b[designatorAt+3] > maxDesignator:
		return nil, badParameter(at + designatorAt + 3)
	}
	wanted := designator(b[designatorAt]&0x0f, b[designatorAt+1]&0x3f, b[designatorAt+4:][:b[designatorAt+3]])
	var found *unit
	for _, u := range *n.units.Load() {
		named := slices.ContainsFunc(u.disk.unitDesignators(), func(d []byte) bool { return bytes.Equal(d, wanted) })
		if named && (found == nil || found.readOnly.Load()) {
			found = u
		}
	}
	if blockSize := int(be32(b[28:]) & 0xffffff); found != nil && blockSize != 0 && blockSize != found.disk.blockSize {
		return nil, badParameter(at + 29)
	}
	return found, nil
}

func parseSegment(targets []*unit, b []byte, at int) (segment, error) {
	const countsDestinationBit = 0x02
	switch {
	case b[0] != blockToBlockSegment:
		return segment{}, unsupportedSegment
	case len(b) < segmentLength:
		return segment{}, parameterListLength
	case be16(b[2:]) != segmentLength-4:
		return segment{}, badParameter(at + 2)
	}
	from, to := int(be16(b[4:])), int(be16(b[6:]))
	if max(from, to) >= len(targets) {
		return segment{}, unreachableCopyTarget
	}
	s := segment{from: targets[from], to: targets[to]}
	if s.from == nil || s.to == nil {
		return segment{}, copyTargetNotReachable
	}
	counted := s.from
	if b[1]&countsDestinationBit != 0 {
		counted = s.to
	}
	s.length = int64(be16(b[10:])) * int64(counted.disk.blockSize)
	if s.length > maxSegmentBytes {
		return segment{}, badParameter(at + 10)
	}
	var err error
	if s.fromOffset, err = s.from.disk.locate(be64(b[12:]), s.length); err != nil {
		return segment{}, err
	}
	s.toOffset, err = s.to.disk.locate(be64(b[20:]), s.length)
	return s, err
}

// locate checks one end of a segment, and returns its offset.
func (d *Disk) locate(lba uint64, length int64) (int64, error) {
	v, size := d.currentView(), int64(d.blockSize)
	switch {
	case v.medium == nil:
		return 0, copyTargetNotReachable
	case length%size != 0:
		return 0, inexactSegment
	case v.checkRange(extent{lba, uint64(length / size)}) != nil:
		return 0, copyAborted
	}
	return int64(lba) * size, nil
}
