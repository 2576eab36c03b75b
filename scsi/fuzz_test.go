package scsi

import (
	"bytes"
	"testing"

	"github.com/srptd/srptd/scsi/internal/sense"
)

// FuzzCommand sends any CDB and parameter list to a disk with registrations, beside one that the host may only read.
// The model store panics if it is called out of range.
func FuzzCommand(f *testing.F) {
	naas := [][]byte{NAAFromSerial("a"), NAAFromSerial("b")}
	targets := []*Disk{newDisk(f, nil, DiskOptions{NAA: naas[0]}), newDisk(f, nil, DiskOptions{NAA: naas[1]})}
	for _, c := range []call{
		read10(1, 2), writeOne, swap(0, blocksOf(0, 1), blocksOf(1, 1)), unmapping(1, 2), selectControl(0x06, 0x08), selectCaching(0),
		register(1, 2), reserving(1, 7), prOut(5, 3, 1, 2, 0), prOut(6, 0, 0, 3, 0x05), cmd("93 08 0000000000000000 00000002 00 00").sending(blocksOf(0, 1)),
		copying(targets, copySegment(1, 0, 0, 1, 2), copySegment(0, 0, 1, 1, 2)),
	} {
		f.Add(c.cdb, c.out, uint16(c.in), byte(Simple))
	}
	for _, family := range commands {
		for _, c := range family {
			f.Add(c.mask, []byte{}, uint16(100), byte(Ordered))
			f.Add([]byte{c.opcode(), byte(c.action()), 15: 0}, blocksOf(0xff, 1), uint16(0), byte(HeadOfQueue))
		}
	}
	f.Fuzz(func(t *testing.T, cdb, out []byte, in uint16, attribute byte) {
		protected, saved := newModel(64), new(savedState)
		protected.cached[0] = 1
		before := bytes.Clone(protected.cached)
		d := newDisk(t, newModel(64), DiskOptions{NAA: naas[0], Reservations: saved})
		h := connect(t, hostID(1), d, newDisk(t, protected, DiskOptions{NAA: naas[1], Settings: Settings{ReadOnly: true}}))
		connect(t, hostID(2), d).must(register(0, 2))
		h.must(prOut(0, 0, 0, 1, 0x01))

		for _, lun := range []uint64{0, 0, 1, 2} {
			r := h.at(lun).as(Attribute(attribute)).do(call{cdb, out, int(in)})
			if r.Produced > int(in) || r.Consumed > len(out) || (r.Status != byte(sense.Good) && r.Produced > 0) || (r.Status == byte(sense.CheckCondition)) != (len(r.Sense()) > 0) {
				t.Fatalf("LUN %d: %s, produced %d of %d, consumed %d of %d", lun, r, r.Produced, in, r.Consumed, len(out))
			}
		}
		if _, err := d.keeper.Load(); err != nil || !d.view.Load().Reservations.Consistent() {
			t.Fatalf("reservations %+v: %v", d.Reservations(), err)
		}
		if !bytes.Equal(protected.cached, before) {
			t.Fatal("a read-only disk changed")
		}
	})
}
