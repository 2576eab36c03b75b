package rbd

// #cgo LDFLAGS: -ldl
// #include "librbd.h"
import "C"

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"unsafe"
)

var load = sync.OnceValue(func() error {
	problem := C.ceph_load()
	if problem == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(problem))
	return fmt.Errorf("an rbd disk needs Ceph's library, version 16 or later: install the package librbd1, and restart srptd (%s)", C.GoString(problem))
})

// cString is for calls that do not keep the text.
func cString(text string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00"))) }

// check turns a negative result into an error.
func check(doing string, result C.int) error {
	if result >= 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, syscall.Errno(-result))
}

type setting struct{ value, otherwise string }

// settings override ceph.conf. An image or a pool can override them in turn, and is then refused.
var settings = map[string]setting{
	"rbd_cache":                    {"false", "acknowledged writes could be lost with this gateway"},
	"rbd_persistent_cache_mode":    {"disabled", "acknowledged writes could be lost with this gateway"},
	"rbd_blocklist_on_break_lock":  {"true", "Ceph would not fence the lock's last holder"},
	"rbd_non_blocking_aio":         {"true", "a slow Ceph would hold up a host's other disks"},
	"rbd_disable_zero_copy_writes": {"true", "Ceph could use a buffer after its write has ended"},
	"rbd_read_from_replica_policy": {"default", "a read could come from a replica that is behind"},
	"rados_osd_op_timeout":         {"0", "a write that has failed could land later"},
}

// client is a connection to a cluster, and to one pool.
type client struct {
	cluster unsafe.Pointer
	images  unsafe.Pointer
	records unsafe.Pointer // apart from images, since an object's version is read from the context
}

func connect(o Options, name Name) (*client, error) {
	if err := load(); err != nil {
		return nil, err
	}
	c := &client{}
	if err := check("making a Ceph client", C.dl_rados_create(&c.cluster, cString(o.User))); err != nil {
		return nil, err
	}
	if err := c.join(o, name); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) join(o Options, name Name) error {
	if err := check("reading "+o.Config, C.dl_rados_conf_read_file(c.cluster, cString(o.Config))); err != nil {
		return err
	}
	for key, s := range settings {
		if err := check("setting "+key, C.dl_rados_conf_set(c.cluster, cString(key), cString(s.value))); err != nil {
			return err
		}
	}
	if err := check("connecting to Ceph as client."+o.User, C.dl_rados_connect(c.cluster)); err != nil {
		return fmt.Errorf("%w; check %s and that user's keyring", err, o.Config)
	}
	for _, context := range []*unsafe.Pointer{&c.images, &c.records} {
		var opened unsafe.Pointer
		if err := check("opening the pool "+name.Pool, C.dl_rados_ioctx_create(c.cluster, cString(name.Pool), &opened)); err != nil {
			return err
		}
		C.dl_rados_ioctx_set_namespace(opened, cString(name.Namespace))
		C.dl_rados_set_pool_full_try(opened) // so that a full pool fails a write, and does not hold it
		*context = opened
	}
	return nil
}

// name is how Ceph lists this client as a lock's holder. A cluster never gives it out twice.
func (c *client) name() string {
	return fmt.Sprintf("client.%d", C.dl_rados_get_instance_id(c.cluster))
}

func (c *client) close() {
	for _, context := range []unsafe.Pointer{c.images, c.records} {
		if context != nil {
			C.dl_rados_ioctx_destroy(context)
		}
	}
	C.dl_rados_shutdown(c.cluster)
}

// open creates a missing image if size is not zero.
func (c *client) open(name Name, size int64) (image unsafe.Pointer, err error) {
	var snapshot *C.char
	if name.Snapshot != "" {
		snapshot = cString(name.Snapshot)
	}
	open := func() error {
		return check("opening it", C.dl_rbd_open(c.images, cString(name.Image), &image, snapshot))
	}
	err = open()
	switch {
	case !errors.Is(err, syscall.ENOENT):
		return image, err
	case size == 0 || snapshot != nil:
		return nil, ErrNoImage
	}
	var defaultOrder C.int
	if err := check("creating it", C.dl_rbd_create(c.images, cString(name.Image), C.uint64_t(size), &defaultOrder)); err != nil {
		return nil, err
	}
	err = open()
	return image, err
}

func checkSettings(image unsafe.Pointer) error {
	options := make([]C.rbd_option, 1024)
	count := C.int(len(options))
	if err := check("reading its settings", C.dl_rbd_config_image_list(image, &options[0], &count)); err != nil {
		return err
	}
	defer C.dl_rbd_config_image_list_cleanup(&options[0], count)
	effective := map[string]string{}
	for _, option := range options[:count] {
		effective[C.GoString(option.name)] = C.GoString(option.value)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if value, listed := effective[key]; listed && value != settings[key].value {
			return fmt.Errorf("it or its pool sets %s to %q, so %s: remove that with `rbd config`", key, value, settings[key].otherwise)
		}
	}
	return nil
}
