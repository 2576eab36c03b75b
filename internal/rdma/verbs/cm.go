//go:build cgo

package verbs

/*
#cgo LDFLAGS: -lrdmacm -libverbs
#include <rdma/rdma_cma.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

type cmID = *C.struct_rdma_cm_id

// cmEvent is a copy of an rdma_cm_event, so that the original is acknowledged at once.
type cmEvent struct {
	kind        C.enum_rdma_cm_event_type
	id          cmID
	status      int
	privateData []byte
	depths      readDepths
}

// readDepths is how many RDMA Reads we may have in flight, and how many the peer may.
type readDepths struct{ ours, theirs uint8 }

func (e cmEvent) String() string {
	return fmt.Sprintf("%s (status %d)", C.GoString(C.rdma_event_str(e.kind)), e.status)
}

// manager is a connection manager's event channel with the goroutine that reads it.
// A listener and its connections share one, and the last of them closes it.
type manager struct {
	channel *C.struct_rdma_event_channel
	file    *os.File
	stopped sync.WaitGroup

	// Held while an event is read, too: librdmacm may then modify the ID's queue pair.
	mu       sync.Mutex
	users    int
	handlers map[cmID]func(cmEvent) // called with mu held
	domains  map[domainKey]*domain
}

func newManager() (*manager, error) {
	if err := checkManagerDevice(); err != nil {
		return nil, err
	}
	channel, err := C.rdma_create_event_channel()
	if channel == nil {
		return nil, managerError(err)
	}
	m := &manager{channel: channel, users: 1, handlers: map[cmID]func(cmEvent){}, domains: map[domainKey]*domain{}}
	var raw syscall.RawConn
	if err = removals.start(); err == nil {
		m.file, raw, err = pollable(channel.fd)
	}
	if err != nil {
		C.rdma_destroy_event_channel(channel)
		return nil, err
	}
	m.stopped.Go(func() {
		_ = raw.Read(func(uintptr) bool { // ends when the file is closed
			for m.dispatch() {
			}
			return false
		})
	})
	return m, nil
}

// pollable returns a file on which Go's poller can wait for fd, which stays the library's.
func pollable(fd C.int) (*os.File, syscall.RawConn, error) {
	if err := unix.SetNonblock(int(fd), true); err != nil {
		return nil, nil, os.NewSyscallError("fcntl", err)
	}
	twin, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("dup", err)
	}
	file := os.NewFile(uintptr(twin), "rdma events")
	raw, err := file.SyscallConn()
	return file, raw, err
}

// dispatch handles one event, and reports whether there may be more.
func (m *manager) dispatch() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	var raw *C.struct_rdma_cm_event
	if failed, err := C.rdma_get_cm_event(m.channel, &raw); failed != 0 {
		return errors.Is(err, unix.EINTR)
	}
	param := (*C.struct_rdma_conn_param)(unsafe.Pointer(&raw.param))
	event := cmEvent{
		kind:   raw.event,
		id:     raw.id,
		status: int(raw.status),
		depths: readDepths{ours: uint8(param.initiator_depth), theirs: uint8(param.responder_resources)},
	}
	if param.private_data != nil {
		event.privateData = C.GoBytes(param.private_data, C.int(param.private_data_len))
	}
	owner := raw.id
	if raw.event == C.RDMA_CM_EVENT_CONNECT_REQUEST {
		owner = raw.listen_id
	}
	C.rdma_ack_cm_event(raw)
	if handle := m.handlers[owner]; handle != nil {
		handle(event)
	}
	return true
}

// newID returns an ID whose events go to handle.
func (m *manager) newID(space C.enum_rdma_port_space, handle func(cmEvent)) (cmID, error) {
	var id cmID
	if failed, err := C.rdma_create_id(m.channel, &id, nil, space); failed != 0 {
		return nil, os.NewSyscallError("rdma_create_id", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.adopt(id, handle)
	return id, nil
}

// adopt makes id a user of the manager. The caller holds mu.
func (m *manager) adopt(id cmID, handle func(cmEvent)) {
	m.users++
	m.handlers[id] = handle
}

func (m *manager) redirect(id cmID, handle func(cmEvent)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handlers[id] = handle
}

func (m *manager) destroyID(id cmID) {
	m.mu.Lock()
	delete(m.handlers, id)
	// With mu held, no request of a listening ID is read while it has no handler.
	C.rdma_destroy_id(id)
	m.mu.Unlock()
	m.release()
}

func (m *manager) release() {
	m.mu.Lock()
	m.users--
	last := m.users == 0
	m.mu.Unlock()
	if last {
		_ = m.file.Close()
		m.stopped.Wait()
		C.rdma_destroy_event_channel(m.channel)
	}
}
