package scsi

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/srptd/srptd/scsi/internal/field"
	"github.com/srptd/srptd/scsi/internal/sense"
)

const portGroup = 1 // the only one

// reportPortGroups puts every port in one group, which is always active and optimized.
func reportPortGroups(t *Task) error {
	const lengthOnly, extended = 0, 1
	var (
		dataFormat = field.Bits(1, 7, 5) // in the CDB
		formatType = field.Bits(4, 6, 4) // in the extended header

		aoSup     = field.Bit(1, 0)
		group     = field.Bytes(2, 2)
		portCount = field.Byte(7)
	)
	var header []byte
	switch dataFormat.Get(t.CDB) {
	case lengthOnly:
		header = make([]byte, 4)
	case extended:
		header = make([]byte, 8)
		formatType.Put(header, extended)
	default:
		return sense.BadField(dataFormat)
	}

	ports := listedPorts(t.view.ports, t.nexus.id.Port)
	descriptor := make([]byte, 8)
	aoSup.Set(descriptor, true)
	group.Put(descriptor, portGroup)
	portCount.PutInt(descriptor, len(ports))
	data := append(header, descriptor...)
	for _, port := range ports {
		data = binary.BigEndian.AppendUint32(data, uint32(port.Number))
	}
	listLength.PutLength(data)
	return t.reply(data, allocationLength12)
}

// listedPorts returns as many ports as the count's one byte allows, the caller's own among them.
func listedPorts(all []Port, own Port) []Port {
	listed := all[:min(len(all), math.MaxUint8)]
	if slices.Contains(listed, own) {
		return listed
	}
	return append(slices.Clone(listed[:min(len(listed), math.MaxUint8-1)]), own)
}
