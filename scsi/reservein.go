package scsi

import "encoding/binary"

// reserveIn makes a PERSISTENT RESERVE IN command of a function that returns what follows the header.
func reserveIn(list func(*reservations) []byte) func(*Task) error {
	return func(t *Task) error {
		r := t.unit.disk.currentReservations()
		header, body := make([]byte, 8), list(r)
		put32(header, r.generation)
		put32(header[4:], uint32(len(body)))
		return t.reply(append(header, body...), be16(t.CDB[7:]))
	}
}

func listKeys(r *reservations) (keys []byte) {
	for _, g := range r.registrations {
		keys = binary.BigEndian.AppendUint64(keys, g.key)
	}
	return keys
}

func listReservation(r *reservations) []byte {
	if r.kind == 0 {
		return nil
	}
	data := []byte{13: byte(r.kind), 15: 0}
	put64(data, r.holderKey())
	return data
}

func listFullStatus(r *reservations) (data []byte) {
	const transportIDAt, length = 24, 48
	for _, g := range r.registrations {
		holds := g.holder || r.kind.heldByAll()
		descriptor := make([]byte, length)
		put64(descriptor, g.key)
		descriptor[12] = bit(g.allPorts, 0x02) | bit(holds, 0x01)
		descriptor[13] = bit(holds, byte(r.kind))
		put16(descriptor[18:], int(g.id.Port.Number))
		put32(descriptor[20:], length-transportIDAt)
		descriptor[transportIDAt] = protocolSRP
		copy(descriptor[transportIDAt+8:], g.id.Initiator[:])
		data = append(data, descriptor...)
	}
	return data
}

func reportCapabilities(t *Task) error {
	d := t.unit.disk
	return t.reply([]byte{
		0, 8,
		0x14 | bit(d.saved != nil, 0x01),                  // RESERVE yields; ALL_TG_PT; APTPL
		0xb0 | bit(d.currentReservations().persist, 0x01), // the types follow; queries pass a Write Exclusive reservation
		0xea, 0x01, // all six
		0, 0,
	}, be16(t.CDB[7:]))
}
