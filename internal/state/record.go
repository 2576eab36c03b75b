package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/state/attachment"
	"github.com/srptd/srptd/internal/state/db"
	"github.com/srptd/srptd/internal/state/origin"
)

const disksTable = "disks"

// maxFormerDisks bounds the records of disks that are not in the configuration.
const maxFormerDisks = 4096

// record is what is kept of the disk with one NAA ID.
type record struct {
	Name      string       `json:"name,omitempty"`
	BlockSize int          `json:"block_size,omitempty"` // zero until this release or an earlier one has served it
	Store     origin.Store `json:"store,omitzero"`       // as it was last opened or grown
	Contents  string       `json:"contents,omitempty"`   // see attachment.Disk
	Loss      string       `json:"loss,omitempty"`       // how Store has lost data, if it has

	// These tell the contents of a Ceph image apart.
	Image     string `json:"image,omitempty"` // its ID
	Rollbacks uint64 `json:"rollbacks,omitempty"`

	Place ImagePlace `json:"place,omitzero"`
	Moves *moves     `json:"moves,omitempty"` // nil unless a move has been begun

	// Bound says that it must keep its store, since it has been in a configuration file ever since it was last opened.
	Bound bool `json:"bound,omitempty"`
	// Creating says that a blank store has been made for it, or is about to be.
	Creating bool  `json:"creating,omitempty"`
	Changed  int64 `json:"changed,omitempty"` // in seconds since 1970

	// LoopBoot is the boot in which it was opened from a loop device on tmpfs. Within that boot, another file there is a mistake.
	LoopBoot string `json:"loop_boot,omitempty"`
}

// disk is a record, and what this daemon knows besides.
type disk struct {
	record
	naa          string
	configured   bool
	open         bool
	path         string // of the store that is or was open
	hasCache     bool   // that goes with this server's power
	uncachedPair bool   // it has failover, and no write cache

	refused  *refusal // its last opening
	accepted *consent // what the operator has lifted a hold for
}

func (r record) encode() []byte {
	value, _ := json.Marshal(r) // it has nothing that can fail
	return value
}

func decodeDisks(tables db.Tables) (map[string]*disk, error) {
	disks := map[string]*disk{}
	for naa, value := range tables[disksTable] {
		disks[naa] = &disk{naa: naa}
		if err := json.Unmarshal(value, &disks[naa].record); err != nil {
			return nil, fmt.Errorf("%w: disk %s: %w", db.ErrDamaged, naa, err)
		}
	}
	return disks, nil
}

// disk makes an empty record if there is none. The lock is held.
func (h *Dir) disk(naa string) *disk {
	if h.disks[naa] == nil {
		h.disks[naa] = &disk{naa: naa}
	}
	return h.disks[naa]
}

// edit has a disk's record saved if change alters it. The lock is held.
func (h *Dir) edit(d *disk, change func()) (save *db.Save) {
	before := d.record
	change()
	if h.byStore[before.Store.ID] == d {
		delete(h.byStore, before.Store.ID)
	}
	if d.record != before {
		d.Changed = time.Now().Unix()
		save = h.queue.Put(disksTable, d.naa, d.encode())
	}
	h.publish(d)
	return save
}

// publish tells the index and the registry of a disk's record. The lock is held.
func (h *Dir) publish(d *disk) {
	// Of the disks that have had a store, the index keeps the one that knows of a loss, or else the latest.
	if other := h.byStore[d.Store.ID]; d.Store.ID.Unique() && (other == nil || d.Loss != "" || other.Loss == "" && other.Changed <= d.Changed) {
		h.byStore[d.Store.ID] = d
	}
	if d.Moves != nil {
		h.moved[d.naa] = d
	}
	h.Attachments.SetDisk(d.naa, attachment.Disk{Name: d.Name, Contents: d.Contents, CanLoseWrites: d.hasCache, Faulted: d.open && d.Loss != ""})
}

// change runs work under the lock, and then waits for the save, within its patience.
func (h *Dir) change(work func() *db.Save) {
	h.mu.Lock()
	save := work()
	h.mu.Unlock()
	save.Await()
}

// Configured is a disk of the configuration.
type Configured struct {
	NAA, Name, Path string
	Held            bool // it is NOT READY with ErrHeld
}

// Configure notes the resolved configuration that is now in force, and lists its disks.
func (h *Dir) Configure(c *config.Config, disks []Configured) {
	h.change(func() (save *db.Save) {
		h.hostOf = hostsOf(c)
		now := map[string]Configured{}
		for _, d := range disks {
			now[d.NAA] = d
			h.disk(d.NAA)
		}
		for naa, d := range h.disks {
			_, stays := now[naa]
			if d.configured && !stays {
				d.refused = nil
			}
			if d.configured = stays; !stays && c.LacksShared() {
				continue // it may be one of the cluster's
			}
			save = cmp.Or(h.edit(d, func() {
				d.Name = cmp.Or(now[naa].Name, d.Name)
				if h.hasFile { // a daemon with no file may share the record, and binds no disk
					d.Bound = d.configured && (d.Bound || d.open)
				}
			}), save)
		}
		h.forgetOldDisks()
		return save
	})
}

// forgetOldDisks keeps the records of the disks that left last, and of every loss. The lock is held.
func (h *Dir) forgetOldDisks() {
	var former []*disk
	for _, d := range h.disks {
		if !d.configured && !d.Bound && !d.open && d.Loss == "" {
			former = append(former, d)
		}
	}
	slices.SortFunc(former, func(a, b *disk) int { return cmp.Compare(a.Changed, b.Changed) })
	for _, d := range former[:max(len(former)-maxFormerDisks, 0)] {
		delete(h.disks, d.naa)
		delete(h.moved, d.naa)
		if h.byStore[d.Store.ID] == d {
			delete(h.byStore, d.Store.ID)
		}
		h.Attachments.DropDisk(d.naa)
		h.queue.Put(disksTable, d.naa, nil)
	}
}

// NAAOf is empty unless the disk of that name has been in the configuration ever since it was last opened.
func (h *Dir) NAAOf(name string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	for naa, d := range h.disks {
		if d.Name == name && d.Bound {
			return naa
		}
	}
	return ""
}
