package state

import (
	"cmp"

	"github.com/srptd/srptd/internal/state/db"
	"github.com/srptd/srptd/internal/state/hold"
	"github.com/srptd/srptd/internal/state/origin"
)

// Holds lists those of disks, and of the hosts that are logged in.
func (h *Dir) Holds() []hold.Hold {
	holds := h.Attachments.Holds()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, d := range h.disks {
		if r := d.hold(); r != nil {
			holds = append(holds, r.of(d))
		}
	}
	return hold.Sorted(holds)
}

// hold is nil if the disk has none.
func (d *disk) hold() *refusal {
	if d.refused == nil && d.Loss != "" && d.configured && d.accepted == nil {
		return &refusal{hold.LostData, lossDetail(d.Loss), finding{d.path, origin.Store{ID: d.Store.ID}}}
	}
	return d.refused
}

func (r *refusal) of(d *disk) hold.Hold {
	h := hold.Hold{Kind: r.kind, Disk: d.Name, Detail: r.detail}
	if r == d.refused && d.open {
		h.Detail = "a change was refused, and the disk is served as before: " + r.detail
	}
	return h
}

// consent is the operator's word that a disk may be opened from the very store that it was refused.
type consent struct {
	finding
	otherData bool // hosts' caches may not match that store
}

// Lift ends the holds that are chosen, and returns them.
// Nothing tells an exact copy of a store from last night's backup, so only the caller can say that another store is one.
func (h *Dir) Lift(chosen func(hold.Hold) bool, exactCopy bool) []hold.Hold {
	lifted := h.Attachments.Lift(chosen)
	h.change(func() (save *db.Save) {
		for _, d := range h.disks {
			r := d.hold()
			if r == nil || !chosen(r.of(d)) {
				continue
			}
			lifted = append(lifted, r.of(d))
			d.refused, d.accepted = nil, &consent{r.found, r.kind == hold.StaleStore || r.kind == hold.OtherStore && !exactCopy}
			if r.kind == hold.LostData {
				save = cmp.Or(h.acceptLossOf(r.found.ID), h.edit(d, func() { d.Loss = "" }), save)
			}
		}
		return save
	})
	return hold.Sorted(lifted)
}

// acceptLossOf forgets a store's loss, under whichever disks have had it. A disk that is still open keeps its own,
// since a clone of a file system has files with the same IDs. The lock is held.
func (h *Dir) acceptLossOf(id origin.ID) (save *db.Save) {
	if h.lossOf(origin.Store{ID: id}) == "" {
		return nil
	}
	for _, d := range h.disks {
		if d.Store.ID == id && !d.open {
			save = cmp.Or(h.edit(d, func() { d.Loss = "" }), save)
		}
	}
	return save
}

// EndRefusals follows a change of the whole configuration. It ends the holds that refused changes and promotions have left,
// and the consent to a path that the change has not given the disk, since that store grows staler while it waits.
func (h *Dir) EndRefusals(disks []Configured) {
	now := map[string]Configured{}
	for _, d := range disks {
		now[d.NAA] = d
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for naa, d := range h.disks {
		if d.accepted != nil && d.accepted.path != now[naa].Path {
			d.accepted = nil
		}
		if !now[naa].Held {
			d.refused = nil
		}
	}
}
