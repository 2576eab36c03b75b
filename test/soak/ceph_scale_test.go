//go:build ceph

package soak

import (
	"flag"
	"slices"
	"testing"
	"time"
)

var scaleImages = flag.Int("ceph.images", 20, "how many images TestCephScale compares with a tenth as many")

// cost is what one gateway takes with all the images.
type cost struct {
	start, failover time.Duration
	threads, memory int64
}

func measureGateway(t *testing.T, images int) (cost cost) {
	c := plannedCluster(t, 2, images)
	first, second := c.gateways[0], c.gateways[1]
	first.start() // creates the images
	first.stop()

	began := time.Now()
	first.start()
	c.awaitAllServed(c.gateways[:1])
	cost.start = time.Since(began)
	usage, err := first.meter.Now()
	check(t, err)
	cost.threads, cost.memory = usage["Threads"], usage["VmRSS"]

	second.start()
	if counts, _ := loads(c.gateways); !slices.Equal(counts, []int{images, 0}) {
		t.Logf("%d disks have spread already", counts[1])
	}
	first.kill()
	began = time.Now()
	c.awaitAllServed(c.gateways[1:])
	cost.failover = time.Since(began)
	second.stop()
	t.Logf("%d images: start %.1f s, failover %.1f s, %d threads, %d MiB", images, cost.start.Seconds(), cost.failover.Seconds(), cost.threads, cost.memory>>20)
	return cost
}

// The times are only logged, since they depend on the machine's load.
func TestCephScale(t *testing.T) {
	t.Parallel()
	few, many := measureGateway(t, *scaleImages/10), measureGateway(t, *scaleImages)
	if many.threads > few.threads+100 || many.memory > 10*few.memory {
		t.Errorf("ten times the images take %+v, against %+v", many, few)
	}
}
