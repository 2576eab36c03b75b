//go:build cgo

package verbs

/*
#include <rdma/rdma_cma.h>

static int is_infiniband(struct rdma_cm_id *id)
{
	struct ibv_port_attr port;

	return ibv_query_port(id->verbs, id->port_num, &port) == 0 && port.link_layer != IBV_LINK_LAYER_ETHERNET;
}
*/
import "C"

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/srptd/srptd/internal/rdma"
)

// adapterName asks the kernel, since udev renames adapters and libibverbs keeps the first name that it saw.
func adapterName(id cmID) string {
	device := id.verbs.device
	now, _ := os.ReadFile(filepath.Join(C.GoString(&device.dev_path[0]), "ibdev")) // missing once the adapter is removed
	return cmp.Or(strings.TrimSpace(string(now)), C.GoString(C.ibv_get_device_name(device)))
}

func isIWARP(id cmID) bool      { return id.verbs.device.transport_type == C.IBV_TRANSPORT_IWARP }
func isInfiniBand(id cmID) bool { return C.is_infiniband(id) != 0 }

// limits is what an adapter allows one connection.
type limits struct {
	queueDepth  int
	completions int
	vectors     int
	reads       readDepths
}

func adapterLimits(id cmID) (limits, error) {
	var attr C.struct_ibv_device_attr
	if failed, err := C.ibv_query_device(id.verbs, &attr); failed != 0 {
		return limits{}, os.NewSyscallError("ibv_query_device", err)
	}
	return limits{
		queueDepth:  int(attr.max_qp_wr),
		completions: int(attr.max_cqe),
		vectors:     max(1, int(id.verbs.num_comp_vectors)),
		reads: readDepths{
			ours:   uint8(min(attr.max_qp_init_rd_atom, rdma.ReadDepth)),
			theirs: uint8(min(attr.max_qp_rd_atom, rdma.ReadDepth)),
		},
	}, nil
}
