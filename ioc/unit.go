package ioc

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
)

// Unit is an I/O unit. It is safe for concurrent use.
type Unit struct {
	mu       sync.Mutex
	changeID uint16
	slots    [MaxSlots]*Controller
}

// NewUnit returns an empty unit. Its ChangeID starts at random, because some
// hosts skip a unit whose ChangeID they saw before it restarted.
func NewUnit() *Unit {
	return &Unit{changeID: uint16(rand.Uint32())}
}

// Set replaces the unit's controllers all at once, or fails and changes nothing. A controller keeps
// its slot for as long as its GUID stays, and a new one takes the lowest free slot.
// ChangeID moves only if something differs.
func (u *Unit) Set(controllers []Controller) error {
	if len(controllers) > MaxSlots {
		return fmt.Errorf("there are %d controllers, and an I/O unit has %d slots", len(controllers), MaxSlots)
	}
	unplaced := map[uint64]*Controller{}
	for _, c := range controllers {
		if err := c.check(); err != nil {
			return fmt.Errorf("controller %016x: %w", c.GUID, err)
		}
		if unplaced[c.GUID] != nil {
			return fmt.Errorf("two controllers have the GUID %016x", c.GUID)
		}
		unplaced[c.GUID] = c.clone()
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	var slots [MaxSlots]*Controller
	for i, old := range u.slots {
		if old != nil {
			slots[i] = unplaced[old.GUID]
			delete(unplaced, old.GUID)
		}
	}
	for _, c := range controllers {
		if added := unplaced[c.GUID]; added != nil {
			slots[slices.Index(slots[:], nil)] = added
		}
	}
	if !reflect.DeepEqual(slots, u.slots) {
		u.slots = slots
		u.changeID++
	}
	return nil
}

// Slots returns the ChangeID and, from the same instant, the occupied slots in rising order, from 1.
func (u *Unit) Slots() (changeID uint16, occupied []int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for i, c := range u.slots {
		if c != nil {
			occupied = append(occupied, i+1)
		}
	}
	return u.changeID, occupied
}

// Controller returns a copy of what the slot holds, if it holds anything.
func (u *Unit) Controller(slot int) (Controller, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if slot < 1 || slot > MaxSlots || u.slots[slot-1] == nil {
		return Controller{}, false
	}
	return *u.slots[slot-1].clone(), true
}

func (c Controller) clone() *Controller {
	c.Services = slices.Clone(c.Services)
	return &c
}
