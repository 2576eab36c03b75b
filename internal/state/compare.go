package state

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/state/hold"
	"github.com/srptd/srptd/internal/state/origin"
)

// ErrHeld is wrapped by the error for a disk that a hold keeps from opening.
var ErrHeld = errors.New("held")

// finding is what a disk's path has led to.
type finding struct {
	path string
	origin.Store
}

// refusal is a hold on a disk, and what it was refused.
type refusal struct {
	kind   hold.Kind
	detail string
	found  finding
}

func (r *refusal) Error() string { return fmt.Sprintf("%s (hold %s)", r.detail, r.kind) }
func (r *refusal) Unwrap() error { return ErrHeld }

// Describe finds out what a disk would be opened from. It calls the storage.
func Describe(c config.Disk) (origin.Store, error) {
	switch c.Type {
	case config.Memory:
		return origin.Store{ID: origin.ID{Kind: origin.Memory}, InMemory: true}, nil
	case config.Null:
		return origin.Store{ID: origin.ID{Kind: origin.Null}, InMemory: true}, nil
	}
	found, err := origin.Describe(c.Path, c.ReadOnly)
	if c.Failover {
		found.Format = "" // the other server's hosts may have written anything
	}
	return found, err
}

// Check says why a disk may not be opened from a store that exists. Unless it is a dry run, a hold stays in force.
func (h *Dir) Check(c config.Disk, found origin.Store, dryRun bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.check(c, found, dryRun)
}

func (h *Dir) check(c config.Disk, found origin.Store, dryRun bool) error {
	now := finding{c.Location(), found}
	d := h.lookUp(c.NAA).asFound(now)
	switch {
	case c.Type == config.RBD:
		return nil // an image has a record of its own, which all gateways share
	case found.Sector != 0 && found.Size == 0:
		return errcode.Unavailable.Errorf("%s is a device with no blocks", c.Path)
	}
	if r := cmp.Or(h.refuseStale(d, c.Name, now), h.compare(d, now)); r != nil {
		return h.refuse(c, r, dryRun)
	}
	if found.Format != "" && c.Format != config.Raw && !h.knownStore(d, found).isIn(found) && found.Format != d.Store.Format {
		return errcode.Invalid.Errorf("%s is a %s image, and hosts would get its raw bytes: convert it with `qemu-img convert -O raw`, "+
			`or, if a host wrote that, set format = "raw" or --format raw`, c.Path, found.Format)
	}
	return nil
}

// MayCreate says why a disk may not get a blank store. found is nothing, or a file that is too small to be a disk.
func (h *Dir) MayCreate(c config.Disk, found origin.Store, dryRun bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	d, now := h.lookUp(c.NAA), finding{c.Location(), found}
	if d.accepts(now) || (d.Contents == "" || h.mayBeReplaced(d, found)) && h.lossOf(found) == "" && !d.wasMovingTo(now.path) {
		return nil
	}
	return h.refuse(c, &refusal{hold.LostFile, fmt.Sprintf("%s is missing or empty, and no blank file is made in place of the one that was served. "+
		"Mend the path or restore the file, and reload; or accept the loss with `srptd lift`", now.path), now}, dryRun)
}

// BlockSize is that of a disk that is opened from found, which may be zero. A disk keeps the one that it has been served with.
func (h *Dir) BlockSize(c config.Disk, found origin.Store) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.lookUp(c.NAA).asFound(finding{c.Location(), found})
	switch known := h.knownStore(d, found); {
	case c.BlockSizeGiven || c.Type != config.File:
		return c.BlockSize
	case d.BlockSize != 0 && (found.Size == 0 || !h.isReplaced(d, found)):
		return d.BlockSize
	case known.isIn(found):
		return known.BlockSize
	case found.Sector == 4096:
		return found.Sector
	}
	return c.BlockSize
}

// The methods below need the lock.

// lookUp returns an empty record, and keeps none, if there is none.
func (h *Dir) lookUp(naa string) *disk { return cmp.Or(h.disks[naa], &disk{naa: naa}) }

// compare returns nil if hosts may have what was found as that disk.
func (h *Dir) compare(d *disk, now finding) *refusal {
	kept := d.Contents != "" && !h.isReplaced(d, now.Store)
	loss := h.lossOf(now.Store)
	if kept {
		loss = cmp.Or(d.Loss, loss)
	}
	switch {
	case d.accepts(now):
		return nil
	case kept && d.Store.ID.Compare(now.ID) == origin.Other:
		return &refusal{hold.OtherStore, h.otherStoreDetail(d, now, loss), now}
	case kept && now.Size < d.Store.Size:
		return &refusal{hold.SmallerStore, fmt.Sprintf("%s has shrunk from %s to %s. Restore it, or accept the loss; then use `srptd lift`",
			now.path, config.FormatSize(d.Store.Size), config.FormatSize(now.Size)), now}
	case loss != "":
		return &refusal{hold.LostData, lossDetail(loss), now}
	}
	return nil
}

// otherStoreDetail names all that a lift would accept.
func (h *Dir) otherStoreDetail(d *disk, now finding, loss string) string {
	detail := fmt.Sprintf("%s is another store than this disk had: %v, and not %v. ", now.path, now.ID, d.Store.ID)
	if owner := h.byStore[now.ID]; owner != nil && owner.Name != "" {
		detail += fmt.Sprintf("It was last the store of disk %q. ", owner.Name)
	}
	if loss != "" {
		detail += fmt.Sprintf("Data has been lost too: %s. ", loss)
	}
	return detail + "Mend the path and reload; or accept it with `srptd lift`, after which hosts must attach it afresh unless you add --exact-copy"
}

// lossOf says how a store has lost data, as whatever disk, or is empty.
func (h *Dir) lossOf(found origin.Store) string {
	if owner := h.byStore[found.ID]; owner != nil {
		return owner.Loss
	}
	return ""
}

func lossDetail(loss string) string {
	return loss + ". Restore the store, or accept the loss; then use `srptd lift`, and check the file system on the disk"
}

// refuse puts a hold in force.
func (h *Dir) refuse(c config.Disk, r *refusal, dryRun bool) error {
	if dryRun {
		return errcode.Held.Wrap(r)
	}
	d := h.disk(c.NAA)
	d.refused = r
	h.edit(d, func() {
		d.Name = c.Name
		// Growing the store again would not bring back what was cut off.
		if d.Loss == "" && d.Store.ID.Compare(r.found.ID) == origin.Same && r.found.Size < d.Store.Size {
			d.Loss = fmt.Sprintf("%s was cut from %s to %s", r.found.path, config.FormatSize(d.Store.Size), config.FormatSize(r.found.Size))
		}
	})
	return errcode.Held.Wrap(r)
}

func (d *disk) accepts(now finding) bool {
	return d.accepted != nil && d.accepted.path == now.path && d.accepted.ID == now.ID && d.accepted.Size <= now.Size
}

// mayBeReplaced reports whether a disk may take found as a new store, with no hold. One in memory may,
// since that goes with each reboot, but not the store of another disk.
func (h *Dir) mayBeReplaced(d *disk, found origin.Store) bool {
	owner := h.byStore[found.ID]
	return !d.Bound || d.Store.InMemory && (d.LoopBoot == "" || d.LoopBoot != h.bootID) && (owner == nil || owner == d || !owner.Bound)
}

// isReplaced reports whether found is a new store for the disk, with other data than hosts have known.
func (h *Dir) isReplaced(d *disk, found origin.Store) bool {
	switch match := d.Store.ID.Compare(found.ID); {
	case d.Contents == "" || match == origin.Same:
		return false
	case d.Creating, found.ID.Kind == origin.Memory:
		return true
	case found.ID.Kind == origin.Null:
		return match == origin.Other || !d.Store.InMemory
	default:
		return h.mayBeReplaced(d, found) && (match == origin.Other || found.Size < d.Store.Size)
	}
}

// knownStore returns the record under which found has been served, as this disk or another, or nil.
func (h *Dir) knownStore(d *disk, found origin.Store) *disk {
	if d.BlockSize != 0 && !h.isReplaced(d, found) && d.Store.ID.Compare(found.ID) != origin.Other {
		return d
	}
	return h.byStore[found.ID]
}

// isIn reports whether found may still hold what the record's hosts wrote. It does not if another program has cut it short to write it anew.
func (d *disk) isIn(found origin.Store) bool { return d != nil && found.Size >= d.Store.Size }
