package rbd

// #include "librbd.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"unsafe"
)

const (
	featureExclusiveLock = 1 << 2
	lockModeExclusive    = 0
	fenceSeconds         = 10 * 365 * 24 * 60 * 60 // a client can write again once its entry expires
)

// locked has the lockKey of each image that this process holds, lest it take its own lock for one that a crash has left.
var locked sync.Map

type lockKey struct{ record, client string }

// lock takes the exclusive lock until the image is closed.
func (i *Image) lock(o Options) error {
	var features C.uint64_t
	if err := check("reading its features", C.dl_rbd_get_features(i.handle, &features)); err != nil {
		return err
	}
	if features&featureExclusiveLock == 0 {
		return fmt.Errorf("without exclusive-lock Ceph would not fence: run `rbd feature enable %s exclusive-lock`", o.Image)
	}
	var id [256]C.char
	if err := check("reading its ID", C.dl_rbd_get_id(i.handle, &id[0], C.size_t(len(id)))); err != nil {
		return err
	}
	i.id = C.GoString(&id[0])
	object := "srptd." + i.id
	last, version, err := i.client.readRecord(object)
	if err != nil {
		return err
	}
	if version != 0 {
		if err := last.checkIdentity(o.Identity); err != nil {
			return err
		}
	}
	if err := i.breakOwnLock(object, last, o.Gateway); err != nil {
		return err
	}
	// The record comes first, so that a crash never leaves a lock that it does not name.
	i.key = lockKey{object, i.client.name()}
	locked.Store(i.key, nil)
	if err := i.client.swapRecord(object, version, record{recordFormat, o.Identity, o.Gateway, i.key.client}); err != nil {
		return err
	}
	if err := check("taking its lock", C.dl_rbd_lock_acquire(i.handle, lockModeExclusive)); err != nil {
		return err
	}
	return i.client.awaitLatestMap()
}

// breakOwnLock fails if another has the lock. Asked for it, librbd would take it from a program that is still using the image.
func (i *Image) breakOwnLock(object string, last record, gateway string) error {
	const room = 4096
	var tag, clients, cookies, addresses [room]C.char
	var exclusive C.int
	sizes := [...]C.size_t{room, room, room, room}
	count := C.dl_rbd_list_lockers(i.handle, &exclusive, &tag[0], &sizes[0], &clients[0], &sizes[1], &cookies[0], &sizes[2], &addresses[0], &sizes[3])
	if count <= 0 {
		return check("listing its locks", C.int(count))
	}
	h := holder{C.GoString(&clients[0]), C.GoString(&cookies[0]), C.GoString(&addresses[0])}
	if _, ours := locked.Load(lockKey{object, h.client}); ours {
		return fmt.Errorf("another disk of this daemon has it open: %w", syscall.EBUSY)
	}
	if err := last.checkBreak(h, gateway); err != nil {
		return err
	}
	return i.fence(h)
}

// fence cuts a holder off from the cluster, and then removes its lock.
// rbd_lock_break would blocklist it for only an hour, and Ceph 16 fails that call if it is set to any other time.
func (i *Image) fence(h holder) error {
	if err := check("blocklisting "+h.address, C.dl_rados_blocklist_add(i.client.cluster, cString(h.address), fenceSeconds)); err != nil {
		return err
	}
	if err := i.client.awaitLatestMap(); err != nil {
		return err
	}
	return check("breaking the lock of "+h.client,
		C.dl_rados_break_lock(i.client.images, cString("rbd_header."+i.id), cString("rbd_lock"), cString(h.client), cString(h.cookie)))
}

// awaitLatestMap makes every fence so far hold against this client's I/O: an OSD serves a request only once it has the sender's map.
func (c *client) awaitLatestMap() error {
	return check("waiting for the cluster's map", C.dl_rados_wait_for_latest_osdmap(c.cluster))
}

// readRecord returns the object's version, which is zero if there is none.
func (c *client) readRecord(object string) (r record, version uint64, err error) {
	data := make([]byte, 1<<20) // room for later formats, so that they are reported as such
	count := C.dl_rados_read(c.records, cString(object), unsafe.Pointer(&data[0]), C.size_t(len(data)), 0)
	if err := check("reading its record", count); errors.Is(err, syscall.ENOENT) {
		return r, 0, nil
	} else if err != nil {
		return r, 0, err
	}
	if r, err = decodeRecord(data[:count]); err != nil {
		return r, 0, fmt.Errorf("its record, the object %s, %w", object, err)
	}
	return r, uint64(C.dl_rados_get_last_version(c.records)), nil
}

// swapRecord fails if the object has changed since it had that version.
func (c *client) swapRecord(object string, version uint64, r record) error {
	op := C.dl_rados_create_write_op()
	defer C.dl_rados_release_write_op(op)
	if version == 0 {
		const exclusive = 1
		C.dl_rados_write_op_create(op, exclusive, nil)
	} else {
		C.dl_rados_write_op_assert_version(op, C.uint64_t(version))
	}
	data := C.CBytes(r.encode())
	defer C.free(data)
	C.dl_rados_write_op_write_full(op, data, recordSize)
	err := check("writing its record", C.dl_rados_write_op_operate(op, c.records, cString(object), nil, 0))
	if errors.Is(err, syscall.ERANGE) || errors.Is(err, syscall.EEXIST) {
		return fmt.Errorf("another srptd gateway is opening it: %w", syscall.EBUSY)
	}
	return err
}
