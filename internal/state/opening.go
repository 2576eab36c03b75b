package state

import (
	"cmp"
	"crypto/rand"
	"errors"
	"syscall"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/state/db"
	"github.com/srptd/srptd/internal/state/origin"
)

// Creating must come before a blank file or image is made for a disk, so that even after a crash that does not pass for the old one.
// It fails as MayCreate does.
func (h *Dir) Creating(c config.Disk, found origin.Store) error {
	if err := h.MayCreate(c, found, false); err != nil {
		return err
	}
	h.change(func() *db.Save {
		d := h.disk(c.NAA)
		if d.Contents == "" && h.reservations[c.NAA] == nil {
			return nil // nothing is known that the blank one could inherit
		}
		return h.edit(d, func() {
			d.Creating = true
			if d.Store.ID.Compare(found.ID) == origin.Same {
				d.Store.ID.Birth = "" // it was emptied, so its ID must no longer prove that it has the old data
			}
		})
	})
	return nil
}

// Opening must come between opening a disk's store and attaching it. It fails as Check does, or else records the store.
// flush is called first if the store has a size that is not on record, since a power cut could otherwise take that back.
func (h *Dir) Opening(c config.Disk, found origin.Store, flush func() error) error {
	h.mu.Lock()
	now := finding{c.Location(), found}
	err, last := h.check(c, found, false), h.lookUp(c.NAA).asFound(now)
	was := last.Store
	hadStore := last.Contents != "" && !h.isReplaced(last, found) && was.ID.Compare(found.ID) != origin.Other
	h.mu.Unlock()
	if err != nil {
		return err
	}
	if c.Failover {
		found.Size = 0 // it is served with the size in its block, and refused if it is smaller
	}
	if found.Size > 0 && !found.InMemory && (found.Size != was.Size || found.ID != was.ID) {
		if err := flush(); err != nil {
			if hadStore {
				h.Lost(c.NAA, err) // the kernel tells of it only once
			}
			return err
		}
	}
	h.change(func() *db.Save {
		d := h.disk(c.NAA)
		var dropped *db.Save
		if d.startsAnew(found) {
			dropped = h.setReservations(d.naa, nil)
		}
		h.acceptLossOf(found.ID) // only a lift gets such a store this far
		if d.Loss != "" && d.Store.ID.Unique() && d.Store.ID.Compare(found.ID) == origin.Other {
			left := h.disk(d.Store.ID.String()) // so that the loss is known if that store returns, as any disk
			h.edit(left, func() { left.record = record{BlockSize: d.BlockSize, Store: d.Store, Loss: d.Loss} })
		}
		saved := h.edit(d, func() {
			otherData := d.accepts(now) && d.accepted.otherData
			d.settleMove(now)
			if h.take(d, c, found); otherData {
				d.Contents = rand.Text() // it may lack what hosts have written, so their devices must not go on
			}
		})
		h.noteUse(d, now)
		h.Attachments.LoseWrites(d.naa, false, h.hostOf)
		return cmp.Or(saved, dropped)
	})
	return nil
}

// startsAnew reports whether the disk has left the configuration and returns blank, so that its reservations were another's.
func (d *disk) startsAnew(found origin.Store) bool {
	blank := d.Creating && d.Store.ID.Compare(found.ID) != origin.Same || found.ID.Kind == origin.Memory
	inherited := d.Contents == "" && d.BlockSize != 0 // from a release, and not opened since
	return blank && !d.Bound && !inherited
}

// take makes found the disk's store. The lock is held.
func (h *Dir) take(d *disk, c config.Disk, found origin.Store) {
	if d.Contents == "" || h.isReplaced(d, found) {
		d.Contents = d.newContents(found.ID)
	}
	d.record = record{
		Name: c.Name, BlockSize: c.BlockSize, Contents: d.Contents, Image: d.Image, Rollbacks: d.Rollbacks, Place: d.Place, Moves: d.Moves,
		Bound: d.Bound || d.configured && h.hasFile, Changed: d.Changed,
	}
	h.setStore(d, c, found)
}

// setStore notes the store that a disk now has open. The lock is held.
func (h *Dir) setStore(d *disk, c config.Disk, found origin.Store) {
	isLoop := found.InMemory && found.Sector != 0
	found.Sector = 0
	d.Store, d.LoopBoot = found, ""
	if isLoop {
		d.LoopBoot = h.bootID
	}
	d.open, d.path = c.Type != config.RBD, c.Location() // an image is recorded whether or not this gateway opens it
	// Servers that take turns with a store have either no cache, or one that they share.
	d.hasCache, d.uncachedPair = !found.InMemory && !c.Failover && c.Type != config.RBD, c.Failover && !c.WriteCache
	d.refused, d.accepted = nil, nil
}

// newContents names a new store's data by its ID where that is safe. Hosts' devices are then good again if an earlier store returns.
func (d *disk) newContents(id origin.ID) string {
	emptied := id.Name == d.Store.ID.Name && d.Store.ID.Birth == ""
	if id.Unique() && !emptied && id.String() != d.Contents {
		return id.String()
	}
	return rand.Text()
}

// Grown records the size of a disk's open store, once flush has made that lasting.
func (h *Dir) Grown(naa string, size int64, flush func() error) error {
	h.mu.Lock()
	recorded := h.lookUp(naa).Store.Size
	h.mu.Unlock()
	if recorded == 0 || size <= recorded {
		return nil
	}
	if err := flush(); err != nil {
		return err
	}
	h.change(func() *db.Save {
		d := h.disk(naa)
		return h.edit(d, func() { d.Store.Size = size })
	})
	return nil
}

// Lost records that a disk's open store has lost data. It never blocks.
func (h *Dir) Lost(naa string, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.disk(naa)
	// A server of a pair may lose its way to the store. With no cache that costs no write, and must not keep the disk from moving back.
	if _, ioFailed := errors.AsType[syscall.Errno](cause); ioFailed && d.uncachedPair {
		return
	}
	h.edit(d, func() { d.Loss = cmp.Or(d.Loss, cause.Error()) })
	h.Attachments.LoseWrites(naa, true, h.hostOf)
}

// Closed follows the closing of a store that Opening has recorded. flushed says that all its writes are on stable storage.
func (h *Dir) Closed(naa string, flushed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.disk(naa)
	d.open = false
	h.publish(d)
	if flushed {
		h.Attachments.Closed(naa)
	}
}
