package scsi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"syscall"
)

const maxSense = 32

const (
	statusGood           = 0x00
	statusCheckCondition = 0x02
)

// condition is a sense key, an additional sense code and its qualifier, a byte each.
type condition uint32

const (
	noSense condition = 0

	notReady condition = 0x02_04_03 // manual intervention required

	writeError condition = 0x03_0c_00
	readError  condition = 0x03_11_00

	internalFailure condition = 0x04_44_00

	operationInProgress    condition = 0x05_00_16
	shortDataOut           condition = 0x05_0e_03 // invalid field in command information unit
	parameterListLength    condition = 0x05_1a_00
	invalidOpcode          condition = 0x05_20_00
	outOfRange             condition = 0x05_21_00
	invalidFieldInCDB      condition = 0x05_24_00
	noSuchUnit             condition = 0x05_25_00
	invalidParameter       condition = 0x05_26_00
	invalidRelease         condition = 0x05_26_04
	tooManyCopyTargets     condition = 0x05_26_06
	unsupportedCopyTarget  condition = 0x05_26_07
	tooManySegments        condition = 0x05_26_08
	unsupportedSegment     condition = 0x05_26_09
	inexactSegment         condition = 0x05_26_0a
	savingNotSupported     condition = 0x05_39_00
	invalidMessage         condition = 0x05_49_00
	noRoomForRegistrations condition = 0x05_55_04

	poweredOn              condition = 0x06_29_00
	unitWasReset           condition = 0x06_29_03
	modeChanged            condition = 0x06_2a_01
	reservationsPreempted  condition = 0x06_2a_03
	reservationsReleased   condition = 0x06_2a_04
	registrationsPreempted condition = 0x06_2a_05
	capacityChanged        condition = 0x06_2a_09
	becameReady            condition = 0x06_28_00
	inquiryChanged         condition = 0x06_3f_03
	lunsChanged            condition = 0x06_3f_0e

	writeProtected         condition = 0x07_27_00
	softwareWriteProtected condition = 0x07_27_02
	outOfSpace             condition = 0x07_27_07

	copyAborted            condition = 0x0a_00_00
	unreachableCopyTarget  condition = 0x0a_08_04
	copyTargetNotReachable condition = 0x0a_0d_02

	miscompare condition = 0x0e_1d_00
)

const keyUnitAttention = 0x06

func (c condition) key() byte { return byte(c >> 16) }

func (c condition) Error() string {
	return fmt.Sprintf("sense %02x/%02x/%02x", c.key(), byte(c>>8), byte(c))
}

// sense is a condition with details.
type sense struct {
	condition
	information    uint64
	hasInformation bool
	specific       [3]byte // the sense-key specific field
}

func (c condition) at(information uint64) sense {
	return sense{condition: c, information: information, hasInformation: true}
}

// badField points at the byte of the CDB that is wrong.
func badField(offset int) sense {
	return sense{condition: invalidFieldInCDB, specific: [3]byte{0xc0, 0, byte(offset)}}
}

// badParameter points at the byte of the parameter list that is wrong.
func badParameter(offset int) sense {
	return sense{condition: invalidParameter, specific: [3]byte{0x80, byte(offset >> 8), byte(offset)}}
}

// append adds s to b in descriptor or fixed format.
func (s sense) append(b []byte, descriptor bool) []byte {
	code, qualifier := byte(s.condition>>8), byte(s.condition)
	if !descriptor {
		var fixed [18]byte
		fixed[0], fixed[2], fixed[7], fixed[12], fixed[13] = 0x70, s.key(), 10, code, qualifier
		if s.hasInformation && s.information <= math.MaxUint32 {
			fixed[0] |= 0x80
			binary.BigEndian.PutUint32(fixed[3:], uint32(s.information))
		}
		copy(fixed[15:], s.specific[:])
		return append(b, fixed[:]...)
	}
	start := len(b)
	b = append(b, 0x72, s.key(), code, qualifier, 0, 0, 0, 0)
	if s.hasInformation {
		b = binary.BigEndian.AppendUint64(append(b, 0x00, 10, 0x80, 0), s.information)
	}
	if s.specific[0] != 0 {
		b = append(b, 0x02, 6, 0, 0, s.specific[0], s.specific[1], s.specific[2], 0)
	}
	b[start+7] = byte(len(b) - start - 8)
	return b
}

// status is an outcome that has no sense data.
type status byte

const (
	errConflict status = 0x18
	errAborted  status = 0x40
)

func (s status) Error() string { return fmt.Sprintf("status %#02x", byte(s)) }

// conclude sets t's status and sense from what its command returned, which is never wrapped.
func (t *Task) conclude(outcome error) {
	if outcome == nil {
		return
	}
	t.Produced, t.InOverflow = 0, 0
	s := sense{condition: internalFailure}
	switch outcome := outcome.(type) {
	case status:
		t.Status = byte(outcome)
		return
	case condition:
		s.condition = outcome
	case sense:
		s = outcome
	}
	// SPC has the unit attentions for a reset or a mode change in fixed format, as the host cannot know the format then.
	descriptor := t.view != nil && t.view.descriptorSense && s.condition>>8 != poweredOn>>8 && s.condition != modeChanged
	t.Status = statusCheckCondition
	t.senseLength = len(s.append(t.sense[:0], descriptor))
}

// storeCondition tells a host about a store's error.
func storeCondition(err error, otherwise condition) condition {
	if otherwise == writeError && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) {
		return outOfSpace
	}
	return otherwise
}
