// Package ioc models an InfiniBand I/O unit: numbered slots that hold I/O
// controllers, each with a profile and a list of services. It does no I/O;
// package dm shows a Unit to the fabric.
package ioc

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits that the wire format sets.
const (
	MaxSlots       = 255
	MaxIDLength    = 63 // bytes; the 64th is a NUL, because hosts print the field as a C string
	MaxServiceName = 40 // bytes

	maxServices = 255
	maxOUI      = 1<<24 - 1
)

// Controller is what one slot holds.
type Controller struct {
	Profile
	Services []Service // 1 to 255
}

// Profile describes a controller, as the IOControllerProfile attribute does.
type Profile struct {
	GUID              uint64 // not zero
	VendorID          uint32 // a 24-bit OUI
	DeviceID          uint32
	DeviceVersion     uint16
	SubsystemVendorID uint32 // a 24-bit OUI
	SubsystemID       uint32
	Class             uint16
	Subclass          uint16
	Protocol          uint16
	ProtocolVersion   uint16
	SendQueueDepth    uint16
	RDMAReadDepth     uint8
	SendSize          uint32 // the largest message that the controller accepts
	RDMASize          uint32 // the largest transfer
	Operations        uint8  // the operations capability mask
	ID                string // for people to read; at most MaxIDLength bytes of UTF-8
}

// Service names something that a host can connect to.
type Service struct {
	Name string // at most MaxServiceName bytes of UTF-8
	ID   uint64
}

func (c Controller) check() error {
	switch {
	case c.GUID == 0:
		return errors.New("its GUID is zero")
	case c.VendorID > maxOUI || c.SubsystemVendorID > maxOUI:
		return errors.New("a vendor ID is longer than 24 bits")
	case len(c.Services) == 0 || len(c.Services) > maxServices:
		return fmt.Errorf("it has %d services, and needs 1 to %d", len(c.Services), maxServices)
	}
	if err := checkText("ID string", c.ID, MaxIDLength); err != nil {
		return err
	}
	for _, s := range c.Services {
		if err := checkText("service name", s.Name, MaxServiceName); err != nil {
			return err
		}
	}
	return nil
}

func checkText(what, text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("%s %q is longer than %d bytes", what, text, limit)
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s %q is not UTF-8 text", what, text)
	}
	return nil
}
