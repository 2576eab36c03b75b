package scsi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
)

// The saved state is a stateHeader, then each registration as a stateRecord and its peer, then the CRC-32 of all that.
const (
	stateMagic     = "SRPTD-PR"
	stateVersion   = 1
	maxStateLength = 1 << 20

	statePersist         = 0x01
	stateCacheDisabled   = 0x02
	stateSoftwareProtect = 0x04
	stateDescriptorSense = 0x08
	stateFlags           = 0x0f

	recordAllPorts = 0x01
	recordHolder   = 0x02
)

type stateHeader struct {
	Magic         [len(stateMagic)]byte
	Version       uint16
	Flags         uint8
	Type          reservationType
	Registrations uint16
}

type stateRecord struct {
	Key               uint64
	Initiator, Target [16]byte
	PortNumber        uint16
	Flags, PeerLength uint8
}

// encode returns the state to save. With APTPL off it has only the modes.
func (r *reservations) encode(m modes) ([]byte, error) {
	if !r.persist {
		r = new(reservations)
	}
	flags := bit(r.persist, statePersist) | bit(m.cacheDisabled, stateCacheDisabled) |
		bit(m.softwareProtect, stateSoftwareProtect) | bit(m.descriptorSense, stateDescriptorSense)
	header := stateHeader{[len(stateMagic)]byte([]byte(stateMagic)), stateVersion, flags, r.kind, uint16(len(r.registrations))}
	state, _ := binary.Append(nil, binary.BigEndian, header) // fails only for a type of no fixed size
	for _, g := range r.registrations {
		if len(g.id.Peer) > math.MaxUint8 {
			return nil, fmt.Errorf("the peer name %q is longer than %d bytes", g.id.Peer, math.MaxUint8)
		}
		flags := bit(g.allPorts, recordAllPorts) | bit(g.holder, recordHolder)
		state, _ = binary.Append(state, binary.BigEndian, stateRecord{g.key, g.id.Initiator, g.id.Port.ID, g.id.Port.Number, flags, uint8(len(g.id.Peer))})
		state = append(state, g.id.Peer...)
	}
	return binary.BigEndian.AppendUint32(state, crc32.ChecksumIEEE(state)), nil
}

func decodeState(state []byte) (*reservations, modes, error) {
	body := state[:max(len(state)-crc32.Size, 0)]
	in := bytes.NewReader(body)
	var header stateHeader
	switch err := binary.Read(in, binary.BigEndian, &header); {
	case err != nil || string(header.Magic[:]) != stateMagic:
		return nil, modes{}, errors.New("the header is damaged")
	case header.Version != stateVersion:
		return nil, modes{}, fmt.Errorf("the format has version %d, and this srptd knows only %d", header.Version, stateVersion)
	case crc32.ChecksumIEEE(body) != be32(state[len(body):]):
		return nil, modes{}, errors.New("the checksum shows damage")
	case header.Flags&^stateFlags != 0 || header.Registrations > maxRegistrations:
		return nil, modes{}, errInconsistent
	}

	r := &reservations{persist: header.Flags&statePersist != 0, kind: header.Type}
	for range header.Registrations {
		var record stateRecord
		if binary.Read(in, binary.BigEndian, &record) != nil || record.Flags&^(recordAllPorts|recordHolder) != 0 {
			return nil, modes{}, errInconsistent
		}
		peer := make([]byte, record.PeerLength)
		if _, err := io.ReadFull(in, peer); err != nil {
			return nil, modes{}, errInconsistent
		}
		r.registrations = append(r.registrations, registration{
			id:  NexusID{record.Initiator, string(peer), Port{record.Target, record.PortNumber}},
			key: record.Key, allPorts: record.Flags&recordAllPorts != 0, holder: record.Flags&recordHolder != 0,
		})
	}
	if in.Len() > 0 || !r.consistent() || (!r.persist && len(r.registrations) > 0) {
		return nil, modes{}, errInconsistent
	}
	return r, modes{
		cacheDisabled:   header.Flags&stateCacheDisabled != 0,
		softwareProtect: header.Flags&stateSoftwareProtect != 0,
		descriptorSense: header.Flags&stateDescriptorSense != 0,
	}, nil
}

var errInconsistent = errors.New("the contents contradict each other")

func (r *reservations) consistent() bool {
	holders := 0
	for _, g := range r.registrations {
		if g.key == 0 {
			return false
		}
		holders += int(bit(g.holder, 1))
	}
	if r.kind == 0 {
		return holders == 0
	}
	return r.kind.valid() && len(r.registrations) > 0 && holders == int(bit(!r.kind.heldByAll(), 1))
}
