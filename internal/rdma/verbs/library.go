//go:build cgo

package verbs

/*
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

// After an adapter's reset the kernel has freed its objects, and answers each destroy call with EIO. Without this
// variable libibverbs then keeps its own half of them. It is set before main, while no other thread reads the environment.
__attribute__((constructor)) static void allow_destroy_after_reset(void)
{
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
}

// Asking where the connection manager's device is makes the kernel load rdma_ucm, before send returns.
static void request_rdma_ucm(void)
{
	struct {
		struct nlmsghdr header;
		struct nlattr attribute;
		char name[8];
	} request = {
		{ .nlmsg_len = sizeof(request), .nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET_CHARDEV), .nlmsg_flags = NLM_F_REQUEST },
		{ .nla_len = sizeof(request.attribute) + sizeof(request.name), .nla_type = RDMA_NLDEV_ATTR_CHARDEV_TYPE },
		"rdma_cm",
	};
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);

	if (fd >= 0) {
		send(fd, &request, sizeof(request), 0);
		close(fd);
	}
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const managerDevice = "/dev/infiniband/rdma_cm"

// checkManagerDevice must pass before any call to librdmacm. The library tests for native InfiniBand
// addresses only once, and if it cannot open the device then, it refuses them for the life of the process.
func checkManagerDevice() error {
	if _, err := os.Stat(managerDevice); err != nil {
		C.request_rdma_ucm()
	}
	fd, err := unix.Open(managerDevice, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return managerError(err)
	}
	return unix.Close(fd)
}

func managerError(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("opening %s: %w", managerDevice, err)
	}
	return fmt.Errorf("%w, or the modules ib_uverbs and rdma_ucm are not loaded: %w", ErrNoAdapter, err)
}
