//go:build cgo

package verbs

/*
#include <infiniband/verbs.h>

static struct ibv_mr *register_memory(struct ibv_pd *pd, void *start, size_t size, unsigned int access)
{
	// The adapter may then reorder its writes on the bus. That is safe, as memory is read only after its completion,
	// which stays behind them. The flag is optional: a kernel or an adapter without it leaves it out.
#ifdef IBV_ACCESS_OPTIONAL_RANGE
	access |= IBV_ACCESS_RELAXED_ORDERING;
#endif
	return ibv_reg_mr(pd, start, size, access);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

type domainKey struct {
	adapter *C.struct_ibv_context
	host    netip.Addr // on iWARP only
}

// domain is a protection domain, shared by the connections with its key.
type domain struct {
	key         domainKey
	pd          *C.struct_ibv_pd
	access      C.uint
	users       int
	connections int // ever made, to spread them over the completion vectors
}

// joinDomain returns the domain for a connection from host, and the connection's number in it.
func (m *manager) joinDomain(id cmID, host netip.Addr) (*domain, int, error) {
	key, access := domainKey{adapter: id.verbs}, C.uint(C.IBV_ACCESS_LOCAL_WRITE)
	if isIWARP(id) {
		// A Read's sink must be remotely writable there, so hosts must not share buffers.
		key.host, access = host, access|C.IBV_ACCESS_REMOTE_WRITE
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	d := m.domains[key]
	if d == nil {
		pd, err := C.ibv_alloc_pd(id.verbs)
		if pd == nil {
			return nil, 0, resourceError("allocating a protection domain", err)
		}
		d = &domain{key: key, pd: pd, access: access}
		m.domains[key] = d
		removals.countDomains(key.adapter, +1)
	}
	d.users++
	d.connections++
	return d, d.connections, nil
}

func (m *manager) leaveDomain(d *domain) {
	m.mu.Lock()
	defer m.mu.Unlock()
	d.users--
	if d.users == 0 {
		C.ibv_dealloc_pd(d.pd)
		delete(m.domains, d.key)
		removals.countDomains(d.key.adapter, -1)
	}
}

func (d *domain) Register(mem []byte) (uint32, func(), error) {
	mr, err := d.register(mem, d.access)
	if err != nil {
		return 0, nil, err
	}
	return uint32(mr.lkey), func() { C.ibv_dereg_mr(mr) }, nil
}

func (d *domain) register(mem []byte, access C.uint) (*C.struct_ibv_mr, error) {
	mr, err := C.register_memory(d.pd, unsafe.Pointer(&mem[0]), C.size_t(len(mem)), access)
	if mr == nil {
		return nil, resourceError(fmt.Sprintf("registering %d KiB with the adapter", len(mem)>>10), err)
	}
	return mr, nil
}

// resourceError names the limit on locked memory where it is the likely cause.
func resourceError(doing string, err error) error {
	if err == nil {
		err = unix.EIO // a provider that left errno alone
	}
	var limit unix.Rlimit
	if (errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EPERM)) &&
		unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		return fmt.Errorf("%s: %w; RLIMIT_MEMLOCK is %d KiB: raise it with `ulimit -l unlimited` or systemd's LimitMEMLOCK=infinity",
			doing, err, limit.Cur>>10)
	}
	return fmt.Errorf("%s: %w", doing, err)
}
