package dm

import (
	"bytes"
	"encoding/binary"

	"github.com/srptd/srptd/ioc"
)

// ClassPortInfo is what an agent says of itself.
type ClassPortInfo struct {
	BaseVersion  uint8
	ClassVersion uint8
	Capabilities uint16
	ResponseTime uint8 // the agent answers within 4.096 µs × 2^ResponseTime
}

const (
	infoBaseVersion   = 0
	infoClassVersion  = 1
	infoCapabilities  = 2
	infoResponseTime  = 7
	infoRedirectGID   = 8
	infoRedirectRoute = 24 // traffic class, SL and flow label
	infoRedirectLID   = 28
	infoRedirectPKey  = 30
	infoRedirectQP    = 32
)

func (a *attribute) putClassPortInfo(info ClassPortInfo) {
	a[infoBaseVersion] = info.BaseVersion
	a[infoClassVersion] = info.ClassVersion
	binary.BigEndian.PutUint16(a[infoCapabilities:], info.Capabilities)
	a[infoResponseTime] = info.ResponseTime
}

func (a *attribute) classPortInfo() ClassPortInfo {
	return ClassPortInfo{
		BaseVersion:  a[infoBaseVersion],
		ClassVersion: a[infoClassVersion],
		Capabilities: binary.BigEndian.Uint16(a[infoCapabilities:]),
		ResponseTime: a[infoResponseTime] & 0x1f,
	}
}

// UnitInfo is the IOUnitInfo attribute.
type UnitInfo struct {
	ChangeID  uint16
	Slots     int   // how many the unit has
	Occupied  []int // the slots that hold a controller, from 1
	OptionROM bool
	DiagCodes bool // each controller has a DiagCode of its own
}

const (
	unitChangeID = 0
	unitSlots    = 2
	unitFlags    = 3
	unitList     = 4 // four bits for each slot

	flagOptionROM = 0x01
	flagDiagCodes = 0x02

	slotOccupied = 0x1
	slotMissing  = 0xf
	listLength   = 256
	usualSlots   = 16 // as other agents have
)

// slotNibble locates a slot in the list: odd slots take the high half of a byte.
func slotNibble(slot int) (offset, shift int) { return unitList + (slot-1)/2, 4 * (slot % 2) }

// putUnitInfo announces no more slots than it must, since Windows OFED loops for ever on a unit that has 255.
func (a *attribute) putUnitInfo(changeID uint16, occupied []int) {
	binary.BigEndian.PutUint16(a[unitChangeID:], changeID)
	slots := usualSlots
	for _, slot := range occupied {
		slots = max(slots, slot)
		offset, shift := slotNibble(slot)
		a[offset] |= slotOccupied << shift
	}
	a[unitSlots] = byte(slots)
	for slot := slots + 1; slot <= listLength; slot++ {
		offset, shift := slotNibble(slot)
		a[offset] |= slotMissing << shift
	}
}

func (a *attribute) unitInfo() UnitInfo {
	info := UnitInfo{
		ChangeID:  binary.BigEndian.Uint16(a[unitChangeID:]),
		Slots:     int(a[unitSlots]),
		OptionROM: a[unitFlags]&flagOptionROM != 0,
		DiagCodes: a[unitFlags]&flagDiagCodes != 0,
	}
	for slot := 1; slot <= info.Slots; slot++ {
		if offset, shift := slotNibble(slot); a[offset]>>shift&0xf == slotOccupied {
			info.Occupied = append(info.Occupied, slot)
		}
	}
	return info
}

const (
	profileGUID            = 0
	profileVendor          = 8
	profileDevice          = 12
	profileDeviceVersion   = 16
	profileSubsystemVendor = 20
	profileSubsystem       = 24
	profileClass           = 28
	profileSubclass        = 30
	profileProtocol        = 32
	profileProtocolVersion = 34
	profileSendQueueDepth  = 40
	profileRDMAReadDepth   = 43
	profileSendSize        = 44
	profileRDMASize        = 48
	profileOperations      = 52
	profileServices        = 54
	profileID              = 64
	profileSize            = 128
)

func (a *attribute) putProfile(p ioc.Profile, services int) {
	binary.BigEndian.PutUint64(a[profileGUID:], p.GUID)
	binary.BigEndian.PutUint32(a[profileVendor:], p.VendorID<<8)
	binary.BigEndian.PutUint32(a[profileDevice:], p.DeviceID)
	binary.BigEndian.PutUint16(a[profileDeviceVersion:], p.DeviceVersion)
	binary.BigEndian.PutUint32(a[profileSubsystemVendor:], p.SubsystemVendorID<<8)
	binary.BigEndian.PutUint32(a[profileSubsystem:], p.SubsystemID)
	binary.BigEndian.PutUint16(a[profileClass:], p.Class)
	binary.BigEndian.PutUint16(a[profileSubclass:], p.Subclass)
	binary.BigEndian.PutUint16(a[profileProtocol:], p.Protocol)
	binary.BigEndian.PutUint16(a[profileProtocolVersion:], p.ProtocolVersion)
	binary.BigEndian.PutUint16(a[profileSendQueueDepth:], p.SendQueueDepth)
	a[profileRDMAReadDepth] = p.RDMAReadDepth
	binary.BigEndian.PutUint32(a[profileSendSize:], p.SendSize)
	binary.BigEndian.PutUint32(a[profileRDMASize:], p.RDMASize)
	a[profileOperations] = p.Operations
	a[profileServices] = uint8(services)
	copy(a[profileID:profileSize], p.ID)
}

func (a *attribute) profile() (p ioc.Profile, services int) {
	return ioc.Profile{
		GUID:              binary.BigEndian.Uint64(a[profileGUID:]),
		VendorID:          vendorID(a[profileVendor:]),
		DeviceID:          binary.BigEndian.Uint32(a[profileDevice:]),
		DeviceVersion:     binary.BigEndian.Uint16(a[profileDeviceVersion:]),
		SubsystemVendorID: vendorID(a[profileSubsystemVendor:]),
		SubsystemID:       binary.BigEndian.Uint32(a[profileSubsystem:]),
		Class:             binary.BigEndian.Uint16(a[profileClass:]),
		Subclass:          binary.BigEndian.Uint16(a[profileSubclass:]),
		Protocol:          binary.BigEndian.Uint16(a[profileProtocol:]),
		ProtocolVersion:   binary.BigEndian.Uint16(a[profileProtocolVersion:]),
		SendQueueDepth:    binary.BigEndian.Uint16(a[profileSendQueueDepth:]),
		RDMAReadDepth:     a[profileRDMAReadDepth],
		SendSize:          binary.BigEndian.Uint32(a[profileSendSize:]),
		RDMASize:          binary.BigEndian.Uint32(a[profileRDMASize:]),
		Operations:        a[profileOperations],
		ID:                cString(a[profileID:profileSize]),
	}, int(a[profileServices])
}

// vendorID reads an OUI, which belongs in the top three of four bytes. Linux
// and SCST put it in the bottom three, which shows in the reserved last byte.
func vendorID(b []byte) uint32 {
	field := binary.BigEndian.Uint32(b)
	if b[0] == 0 && b[3] != 0 {
		return field
	}
	return field >> 8
}

const (
	entryID       = ioc.MaxServiceName
	entrySize     = entryID + 8
	entriesPerMAD = 4
)

// entryRange is the modifier of ServiceEntries. It includes both ends.
type entryRange struct{ slot, first, last int }

func parseEntryRange(modifier uint32) entryRange {
	return entryRange{slot: int(modifier >> 16), last: int(modifier >> 8 & 0xff), first: int(modifier & 0xff)}
}

func (r entryRange) modifier() uint32 { return uint32(r.slot<<16 | r.last<<8 | r.first) }
func (r entryRange) count() int       { return r.last - r.first + 1 }

func (a *attribute) putServices(services []ioc.Service) {
	for i, s := range services {
		entry := a[i*entrySize:]
		copy(entry[:entryID], s.Name)
		binary.BigEndian.PutUint64(entry[entryID:], s.ID)
	}
}

func (a *attribute) services(count int) []ioc.Service {
	services := make([]ioc.Service, count)
	for i := range services {
		entry := a[i*entrySize:]
		services[i] = ioc.Service{Name: cString(entry[:entryID]), ID: binary.BigEndian.Uint64(entry[entryID:])}
	}
	return services
}

func cString(field []byte) string {
	text, _, _ := bytes.Cut(field, []byte{0})
	return string(text)
}
