package state

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/state/db"
	"github.com/srptd/srptd/internal/state/hold"
	"github.com/srptd/srptd/internal/state/origin"
)

// A move is decided by the configuration's path. The record says which stores that path may lead to:
//
//	after          the source   the destination
//	BeginMove      the disk     stale
//	PrepareMove    the disk     the disk too, since both get every write. The next opening keeps the one that it finds
//	CommitMove     stale        the disk
//	UndoMove       the disk     stale
//
// Each step is on stable storage before any write relies on it.

// maxStale bounds the stale stores of one disk. An older one is still another store than the disk has.
const maxStale = 16

// moves is what a disk's moves have put on record. It is replaced, never changed.
type moves struct {
	Path  string       `json:"path"`           // of the disk's store
	Twin  *twin        `json:"twin,omitempty"` // a destination that is as good as that store
	Stale []staleStore `json:"stale,omitempty"`
}

type twin struct {
	Path  string       `json:"path"`
	Store origin.Store `json:"store"`
}

// staleStore looks like the disk, but lacks some of its writes.
type staleStore struct {
	Path string    `json:"path"`
	ID   origin.ID `json:"id,omitzero"`
	// Unfinished says that it has nothing but part of a copy, so that another move may overwrite it.
	Unfinished bool `json:"unfinished,omitempty"`
}

// isAt reports whether now is the store that had this path and ID. The path decides if the IDs cannot.
func (now finding) isAt(path string, id origin.ID) bool {
	match := id.Compare(now.ID)
	return match == origin.Same || match == origin.Unknown && path == now.path
}

// stale returns the index of a store in Stale, or -1. m may be nil.
func (m *moves) stale(now finding) int {
	if m == nil {
		return -1
	}
	return slices.IndexFunc(m.Stale, func(s staleStore) bool { return now.isAt(s.Path, s.ID) })
}

func (m *moves) isTwin(now finding) bool {
	return m != nil && m.Twin != nil && now.isAt(m.Twin.Path, m.Twin.Store.ID)
}

// without returns a copy in which a store is not stale. m may be nil.
func (m *moves) without(now finding) *moves {
	next := new(moves)
	if m != nil {
		*next = *m
	}
	next.Stale = slices.DeleteFunc(slices.Clone(next.Stale), func(s staleStore) bool { return now.isAt(s.Path, s.ID) })
	return next
}

// with returns a copy that has no twin, and in which a store is stale. m may be nil.
func (m *moves) with(s staleStore) *moves {
	next := m.without(finding{s.Path, origin.Store{ID: s.ID}})
	next.Twin, next.Stale = nil, append(next.Stale[max(len(next.Stale)+1-maxStale, 0):], s)
	return next
}

// keepTwin makes the destination the disk's store. Its Contents stay, and so do hosts' devices.
func (d *disk) keepTwin() {
	kept := d.Moves.Twin
	d.Moves = d.Moves.with(staleStore{Path: d.Moves.Path, ID: d.Store.ID})
	d.Moves.Path, d.Store = kept.Path, kept.Store
}

func (d *disk) dropTwin() {
	d.Moves = d.Moves.with(staleStore{Path: d.Moves.Twin.Path, ID: d.Moves.Twin.Store.ID, Unfinished: true})
}

// asFound returns d, or if now is its twin, a copy of d as it will be once it is opened from there.
func (d *disk) asFound(now finding) *disk {
	if !d.Moves.isTwin(now) {
		return d
	}
	moved := *d
	moved.keepTwin()
	return &moved
}

// settleMove ends a move that a crash has left undecided, in favour of the store that is being opened.
func (d *disk) settleMove(now finding) {
	switch {
	case d.Moves == nil:
		return
	case d.Moves.isTwin(now):
		d.keepTwin()
	case d.Moves.Twin != nil:
		d.dropTwin()
	}
	if d.Moves.stale(now) >= 0 && d.accepts(now) || d.Moves.Path != now.path {
		d.Moves = d.Moves.without(now)
		d.Moves.Path = now.path
	}
}

// noteUse keeps a move from overwriting an unfinished copy that has since been served as another disk. The lock is held.
func (h *Dir) noteUse(user *disk, now finding) {
	for _, d := range h.moved {
		if at := d.Moves.stale(now); d != user && at >= 0 && d.Moves.Stale[at].Unfinished {
			h.edit(d, func() {
				next := *d.Moves
				next.Stale = slices.Clone(next.Stale)
				next.Stale[at].Unfinished, d.Moves = false, &next
			})
		}
	}
}

// refuseStale goes by the name too, since a disk that is removed and added again gets a new identity. The lock is held.
func (h *Dir) refuseStale(opened *disk, name string, now finding) *refusal {
	if opened.accepts(now) || opened.Store.ID.Compare(now.ID) == origin.Same {
		return nil
	}
	for naa, d := range h.moved {
		at := d.Moves.stale(now)
		if at < 0 || naa != opened.naa && (d.Name != name || opened.Contents != "") {
			continue
		}
		what := "was left behind when this disk was moved, and lacks the writes since"
		if d.Moves.Stale[at].Unfinished {
			what = "is the destination of a move that did not finish, and has only part of this disk"
		}
		return &refusal{hold.StaleStore, fmt.Sprintf("%s %s. Set the path to %s and reload, or repeat `srptd disk move`; or accept the loss with `srptd lift`",
			now.path, what, d.Moves.Path), now}
	}
	return nil
}

// wasMovingTo reports whether a move that did not finish had this path as its destination.
func (d *disk) wasMovingTo(path string) bool {
	return d.Bound && d.Moves != nil && d.Moves.Path != path && slices.ContainsFunc(d.Moves.Stale, func(s staleStore) bool { return s.Unfinished && s.Path == path })
}

// CheckMove says why a disk may not move to what was found at path. unfinished reports that an earlier move of the disk has left its data there.
func (h *Dir) CheckMove(c config.Disk, path string, found origin.Store) (unfinished bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, d := range h.disks {
		whole := found.ID
		whole.Offset = 0 // the device or file of which it is a part
		if id := d.Store.ID; d.configured && id.Unique() && (id == found.ID || id == whole) {
			return false, errcode.InUse.Errorf("%s is the store of disk %q, under another name", path, d.Name)
		}
	}
	if loss := h.lossOf(found); loss != "" {
		return false, errcode.Held.Errorf("%s has lost data before: %s", path, loss)
	}
	m := h.lookUp(c.NAA).Moves
	at := m.stale(finding{path, found})
	// A path alone may have come to mean another store, with another's data.
	return at >= 0 && m.Stale[at].Unfinished && m.Stale[at].ID.Name != "" && found.ID.Name != "", nil
}

// BeginMove must succeed before anything is written to the destination.
func (h *Dir) BeginMove(c config.Disk, path string, found origin.Store) error {
	return h.editMove(c.NAA, func(d *disk) {
		d.Moves = d.Moves.with(staleStore{Path: path, ID: found.ID, Unfinished: true})
		d.Moves.Path = c.Path
	}).Wait(saveLimit)
}

// PrepareMove must succeed before the configuration names the destination. Whatever it returns, both stores must get every write until CommitMove or UndoMove is saved.
func (h *Dir) PrepareMove(c config.Disk, path string, found origin.Store) error {
	return h.editMove(c.NAA, func(d *disk) {
		d.Moves = d.Moves.without(finding{path, found})
		d.Moves.Path, d.Moves.Twin = c.Path, &twin{path, found}
	}).Wait(saveLimit)
}

// CommitMove follows PrepareMove. c has the destination's path. It does not wait.
func (h *Dir) CommitMove(c config.Disk) Saving {
	return Saving{h.editMove(c.NAA, func(d *disk) {
		d.keepTwin()
		h.setStore(d, c, d.Store)
	})}
}

// UndoMove follows PrepareMove. It does not wait.
func (h *Dir) UndoMove(naa string) Saving { return Saving{h.editMove(naa, (*disk).dropTwin)} }

func (h *Dir) editMove(naa string, change func(*disk)) *db.Save {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.disk(naa)
	return h.edit(d, func() { change(d) })
}

// Saving is a change to the record on its way to stable storage.
type Saving struct{ save *db.Save }

// Await reports whether it got there before ctx ended. It outlasts a state_dir that fails or hangs.
func (s Saving) Await(ctx context.Context) bool {
	for s.save.Await(); !s.save.Durable(); {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(db.Patience / 20):
		}
	}
	return true
}

// PathAfterMove returns the path of a disk's store if its block names a stale one instead, and is otherwise empty.
// It reads what a daemon has recorded in the state_dir, whether or not one runs.
func PathAfterMove(stateDir string, block config.Disk) string {
	tables, _ := recordIn(stateDir).Read() // a daemon says what is wrong with the record
	disks, _ := decodeDisks(tables)
	seed, _, _ := readSeed(stateDir)
	d := disks[seed.Identify(block).NAA]
	if d == nil || d.Moves == nil || d.Moves.Path == block.Path {
		return ""
	}
	named, errNamed := origin.Describe(block.Path, block.ReadOnly)
	kept, errKept := origin.Describe(d.Moves.Path, block.ReadOnly)
	if errNamed != nil || errKept != nil || kept.Size == 0 || d.Store.ID.Compare(kept.ID) == origin.Other || d.Moves.stale(finding{block.Path, named}) < 0 {
		return ""
	}
	return d.Moves.Path
}
