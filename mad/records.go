package mad

import (
	"bytes"
	"encoding/binary"
)

// PortRecord is part of the SA's PortInfoRecord.
type PortRecord struct {
	LID uint16
}

const (
	attrPortRecord = 0x12

	portLID          = 0
	portCapabilities = 24
	portRecordSize   = 68

	portHasCapabilities = 1 << 7
)

func parsePortRecord(b []byte) (p PortRecord, capabilities uint32) {
	return PortRecord{LID: binary.BigEndian.Uint16(b[portLID:])}, binary.BigEndian.Uint32(b[portCapabilities:])
}

// NodeRecord is part of the SA's NodeRecord.
type NodeRecord struct {
	Description string // whatever bytes the node chose
}

const (
	attrNodeRecord = 0x11

	nodeLID         = 0
	nodeDescription = 44
	nodeRecordSize  = 108

	nodeHasLID = 1 << 0
)

func parseNodeRecord(b []byte) NodeRecord {
	description, _, _ := bytes.Cut(b[nodeDescription:nodeRecordSize], []byte{0})
	return NodeRecord{Description: string(description)}
}

// PathRecord is part of the SA's PathRecord. GID and LID are the destination's.
type PathRecord struct {
	GID, SourceGID [16]byte
	LID, SourceLID uint16
	PKey           uint16
	SL             uint8
	HopLimit       uint8
	TrafficClass   uint8
	FlowLabel      uint32
}

// Address returns the route along p, which is global if p leaves the subnet.
// The caller fills in what depends on the local port: PKeyIndex, GIDIndex and PathBits.
func (p PathRecord) Address() Address {
	return Address{
		LID: p.LID, QP: generalServicesQP, SL: p.SL,
		Global: p.HopLimit > 1, GID: p.GID, HopLimit: p.HopLimit, TrafficClass: p.TrafficClass, FlowLabel: p.FlowLabel,
	}
}

const (
	attrPathRecord = 0x35

	pathGID          = 8
	pathSourceGID    = 24
	pathLID          = 40
	pathSourceLID    = 42
	pathFlowAndHops  = 44
	pathTrafficClass = 48
	pathCount        = 49 // the top bit says reversible
	pathPKey         = 50
	pathSL           = 53
	pathRecordSize   = 64

	pathHasGID        = 1 << 2
	pathHasSourceGID  = 1 << 3
	pathHasLID        = 1 << 4
	pathHasReversible = 1 << 11
	pathHasCount      = 1 << 12
	pathHasPKey       = 1 << 13

	oneReversiblePath = 0x80 | 1
)

func (p PathRecord) query() query {
	b := make([]byte, pathRecordSize)
	copy(b[pathGID:], p.GID[:])
	copy(b[pathSourceGID:], p.SourceGID[:])
	binary.BigEndian.PutUint16(b[pathLID:], p.LID)
	binary.BigEndian.PutUint16(b[pathPKey:], p.PKey)
	b[pathCount] = oneReversiblePath

	q := query{attribute: attrPathRecord, components: pathHasSourceGID | pathHasReversible | pathHasCount, record: b}
	if p.GID != [16]byte{} {
		q.components |= pathHasGID
	}
	if p.LID != 0 {
		q.components |= pathHasLID
	}
	if p.PKey != 0 {
		q.components |= pathHasPKey
	}
	return q
}

func parsePathRecord(b []byte) PathRecord {
	flowAndHops := binary.BigEndian.Uint32(b[pathFlowAndHops:])
	return PathRecord{
		GID:          [16]byte(b[pathGID:]),
		SourceGID:    [16]byte(b[pathSourceGID:]),
		LID:          binary.BigEndian.Uint16(b[pathLID:]),
		SourceLID:    binary.BigEndian.Uint16(b[pathSourceLID:]),
		PKey:         binary.BigEndian.Uint16(b[pathPKey:]),
		SL:           b[pathSL] & 0xf,
		HopLimit:     uint8(flowAndHops),
		TrafficClass: b[pathTrafficClass],
		FlowLabel:    flowAndHops >> 8 & 0xfffff,
	}
}
