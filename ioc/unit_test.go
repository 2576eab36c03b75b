package ioc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func controller(guid uint64) Controller {
	return Controller{Profile: Profile{GUID: guid}, Services: []Service{{Name: "a", ID: 1}}}
}

func controllers(guids ...uint64) (list []Controller) {
	for _, guid := range guids {
		list = append(list, controller(guid))
	}
	return list
}

func TestSlotsAreKeptAndReused(t *testing.T) {
	u := NewUnit()
	for _, c := range []struct {
		guids []uint64
		want  string
	}{
		{[]uint64{7, 6, 5, 4}, "[1=7 2=6 3=5 4=4]"},
		{[]uint64{4, 6}, "[2=6 4=4]"},
		{[]uint64{9, 4, 8, 1, 2}, "[1=9 2=8 3=1 4=4 5=2]"},
		{nil, "[]"},
	} {
		err := u.Set(controllers(c.guids...))
		var got []string
		_, occupied := u.Slots()
		for slot := -1; slot <= MaxSlots+1; slot++ {
			held, ok := u.Controller(slot)
			if ok != slices.Contains(occupied, slot) {
				t.Errorf("Controller and Slots disagree on slot %d", slot)
			}
			if ok {
				got = append(got, fmt.Sprintf("%d=%d", slot, held.GUID))
			}
		}
		if fmt.Sprint(got) != c.want || err != nil {
			t.Errorf("%v gave %v, %v; want %s", c.guids, got, err, c.want)
		}
	}
}

func TestFullUnit(t *testing.T) {
	var all []Controller
	for guid := range uint64(256) {
		all = append(all, controller(guid+1))
	}
	u := NewUnit()
	if err := errors.Join(u.Set(all[:255]), u.Set(all[1:])); err != nil {
		t.Fatal(err)
	}
	if c, _ := u.Controller(1); c.GUID != 256 {
		t.Errorf("the freed slot holds %d", c.GUID)
	}
	if err := u.Set(all); err == nil || !strings.Contains(err.Error(), "255 slots") {
		t.Errorf("256 controllers: %v", err)
	}
}

func TestChangeIDMovesOnlyOnChange(t *testing.T) {
	u := &Unit{changeID: 0xfffe}
	expect := func(what string, accepted bool, want uint16, list ...Controller) {
		t.Helper()
		err := u.Set(list)
		if got, _ := u.Slots(); got != want || (err == nil) != accepted {
			t.Errorf("%s: ChangeID %#x, %v; want %#x", what, got, err, want)
		}
	}
	a, b := controller(1), controller(2)
	expect("added", true, 0xffff, a, b)
	expect("one GUID twice", false, 0xffff, a, a)
	expect("reordered", true, 0xffff, b, a)
	a.Services[0].ID++ // not seen unless the unit kept a copy
	expect("new service", true, 0, a, b)
	a.ID = "new"
	expect("new profile", true, 1, a, b)
	expect("removed", true, 2, b)
}

func TestWhatDoesNotFitTheWireIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Controller){
		"GUID is zero":   func(c *Controller) { c.GUID = 0 },
		"24 bits":        func(c *Controller) { c.VendorID = 1 << 24 },
		"0 services":     func(c *Controller) { c.Services = nil },
		"256 services":   func(c *Controller) { c.Services = make([]Service, 256) },
		"than 63 bytes":  func(c *Controller) { c.ID = strings.Repeat("x", 64) },
		"than 40 bytes":  func(c *Controller) { c.Services[0].Name = strings.Repeat("x", 41) },
		"not UTF-8 text": func(c *Controller) { c.ID = "a\x00b" },
	} {
		c := controller(1)
		spoil(&c)
		if err := NewUnit().Set([]Controller{c}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
