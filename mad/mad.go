// Package mad sends and receives InfiniBand management datagrams (MADs) through
// Linux's umad devices, and queries the subnet administrator (SA).
package mad

import (
	"encoding/binary"
	"fmt"
)

// Size is the length of a MAD. Only a reply from the SA can differ.
const Size = 256

// Method says what a MAD asks for.
type Method uint8

// The methods that every class shares.
const (
	Get Method = 0x01
	Set Method = 0x02

	send        Method = 0x03
	trap        Method = 0x05
	trapRepress Method = 0x07
	responseBit Method = 0x80
)

// Response returns the method that answers m, or false if m gets no answer.
func (m Method) Response() (Method, bool) {
	switch {
	case m == Set:
		return Get | responseBit, true
	case m == send, m == trap, m == trapRepress, m&responseBit != 0:
		return 0, false
	}
	return m | responseBit, true
}

// Status is the outcome of a request. Zero is success; any other value can be
// used as an error. The high byte's meaning depends on the class.
type Status uint16

// The statuses that every class shares.
const (
	StatusBusy         Status = 0x0001
	StatusRedirect     Status = 0x0002
	StatusBadVersion   Status = 0x0004
	StatusBadMethod    Status = 0x0008
	StatusBadAttribute Status = 0x000c
	StatusInvalidField Status = 0x001c
)

// Error gives the number, and its meaning if every class shares it.
func (s Status) Error() string {
	var meaning string
	switch s {
	case StatusBusy:
		meaning = " (busy)"
	case StatusRedirect:
		meaning = " (redirected)"
	case StatusBadVersion:
		meaning = " (version not supported)"
	case StatusBadMethod:
		meaning = " (method not supported)"
	case StatusBadAttribute:
		meaning = " (attribute not supported)"
	case StatusInvalidField:
		meaning = " (invalid field)"
	}
	return fmt.Sprintf("status 0x%04x%s", uint16(s), meaning)
}

// Class names a management class and a version of it.
type Class struct {
	ID      uint8
	Version uint8
}

// Header is the start of every MAD.
type Header struct {
	Class       Class
	Method      Method
	Status      Status
	Transaction uint64 // pairs a response with its request
	Attribute   uint16
	Modifier    uint32 // its meaning depends on the attribute
}

const (
	headerBaseVersion  = 0
	headerClass        = 1
	headerClassVersion = 2
	headerMethod       = 3
	headerStatus       = 4
	headerTransaction  = 8
	headerAttribute    = 16
	headerModifier     = 20
	headerSize         = 24

	baseVersion = 1
)

// ParseHeader reads the header of the MAD in b.
func ParseHeader(b []byte) (Header, error) {
	if len(b) < headerSize {
		return Header{}, fmt.Errorf("a MAD of %d bytes is shorter than its header", len(b))
	}
	if b[headerBaseVersion] != baseVersion {
		return Header{}, fmt.Errorf("unknown MAD base version %d", b[headerBaseVersion])
	}
	return Header{
		Class:       Class{ID: b[headerClass], Version: b[headerClassVersion]},
		Method:      Method(b[headerMethod]),
		Status:      Status(binary.BigEndian.Uint16(b[headerStatus:])),
		Transaction: binary.BigEndian.Uint64(b[headerTransaction:]),
		Attribute:   binary.BigEndian.Uint16(b[headerAttribute:]),
		Modifier:    binary.BigEndian.Uint32(b[headerModifier:]),
	}, nil
}

// Marshal returns a MAD of Size bytes: h, then as much of payload as fits, then zeros.
func (h Header) Marshal(payload []byte) []byte {
	b := make([]byte, Size)
	b[headerBaseVersion] = baseVersion
	b[headerClass] = h.Class.ID
	b[headerClassVersion] = h.Class.Version
	b[headerMethod] = byte(h.Method)
	binary.BigEndian.PutUint16(b[headerStatus:], uint16(h.Status))
	binary.BigEndian.PutUint64(b[headerTransaction:], h.Transaction)
	binary.BigEndian.PutUint16(b[headerAttribute:], h.Attribute)
	binary.BigEndian.PutUint32(b[headerModifier:], h.Modifier)
	copy(b[headerSize:], payload)
	return b
}
