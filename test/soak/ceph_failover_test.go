//go:build ceph

package soak

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/srptd/srptd/internal/client/initiator"
)

var (
	failoverRounds = flag.Int("ceph.rounds", 4, "how many times TestCephFailover kills, freezes, restarts or relieves a gateway")
	osdStall       = flag.Duration("ceph.stall", 16*time.Second, "how long TestCephStoppedOSD stops it; the gateways' watches lapse after 15 s, and librbd's after 30")
)

// busyCluster has hosts that write and count on vm0 all the time, and two that reserve vm1 through the first gateway.
type busyCluster struct {
	*cluster
	paths     paths
	idle      [3]*initiator.Channel // multipath keeps a session with each gateway
	hosts     []*multipathHost
	counter   counter
	reserver  *reserver
	lingerer  *host // writes to a frozen gateway
	takeovers []time.Duration
}

// makeBusy needs three gateways that run, and two images.
func makeBusy(started *cluster) *busyCluster {
	c, t := &busyCluster{cluster: started}, started.t
	for i := range c.gateways {
		c.joined(i)
	}
	for i := range 4 {
		m := &multipathHost{host: newHost(c.gateways[0], i), paths: &c.paths}
		m.step = m.exercise
		if i >= 2 {
			m.step = func() error { return c.counter.add(m.host, i-2) }
		}
		c.hosts = append(c.hosts, m)
	}
	c.lingerer, c.reserver = newHost(c.gateways[0], 4), newReserver(c.gateways[0], 5)
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	for _, m := range c.hosts {
		working.Go(func() {
			if err := m.work(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	t.Cleanup(func() {
		cancel()
		working.Wait()
		for _, idle := range c.idle {
			idle.Close()
		}
	})
	return c
}

func (c *busyCluster) joined(i int) {
	c.paths[i].Store(new(c.gateways[i].login))
	if c.idle[i] != nil {
		c.idle[i].Close()
	}
	var err error
	c.idle[i], err = c.gateways[i].connect(c.t.Context(), 1)
	check(c.t, err)
}

// awaitProgress waits until each host has begun and finished a step, in which it checks all that it knows.
func (c *busyCluster) awaitProgress() {
	c.t.Helper()
	for _, m := range c.hosts {
		before := m.steps.Load()
		waitFor(c.t, "a host to go on", func() bool { return m.steps.Load() >= before+2 || c.t.Failed() })
	}
	if c.t.Failed() {
		c.t.FailNow()
	}
}

func (c *busyCluster) changeReservations() {
	check(c.t, c.reserver.logIn(c.t.Context()))
	defer c.reserver.disconnect()
	for range 3 {
		check(c.t, c.reserver.step())
	}
}

func (c *busyCluster) checkReservations(gateways []*daemon) {
	for _, d := range gateways {
		// One that has just reached Ceph again needs a moment.
		waitFor(c.t, "a gateway's disks to be available", func() bool {
			return d.disk("vm0").ALUAState != "unavailable" && d.disk("vm1").ALUAState != "unavailable"
		})
		r := newReserver(d, 8)
		r.acked, r.attempts = c.reserver.acked, c.reserver.acked
		check(c.t, r.logIn(c.t.Context()))
		check(c.t, r.verifyAll())
		r.disconnect()
	}
}

// awaitTakeover returns the new owner of vm0.
func (c *busyCluster) awaitTakeover(from *daemon) *daemon {
	began, others := time.Now(), c.without(from)
	c.awaitAllServed(others)
	c.takeovers = append(c.takeovers, time.Since(began))
	c.awaitProgress()
	c.checkReservations(others)
	return others[slices.IndexFunc(others, func(d *daemon) bool { return d.disk("vm0").ALUAState == "active" })]
}

// freeze leaves writes in the frozen gateway's socket, and has the new owner overwrite their blocks before the thaw.
func (c *busyCluster) freeze(d *daemon) {
	t, h := c.t, c.lingerer
	wholeLanes := func(count int) (batch []*transfer) {
		for lane := range lanes {
			batch = append(batch, h.newWrite(lane*laneBlocks, count))
		}
		return batch
	}
	h.moveTo(d)
	check(t, h.verifyAll())
	d.suspend()
	defer d.signal(syscall.SIGCONT)
	h.submit(wholeLanes(2))
	check(t, h.Flush())
	stale := h.Channel
	defer stale.Close()
	h.Channel = nil

	h.moveTo(c.awaitTakeover(d))
	check(t, h.run(wholeLanes(laneBlocks)))
	d.signal(syscall.SIGCONT)
	for range lanes {
		command, err := stale.Next()
		if err != nil {
			break // the gateway has dropped the connection
		}
		if command.Err() == nil {
			t.Fatal("a fenced gateway answered GOOD")
		}
	}
	waitFor(t, "the thawed gateway to be a standby", func() bool {
		disk := d.disk("vm0")
		return disk.ALUAState == "standby" && disk.Ready && *disk.Owner != 0
	})
	check(t, h.verifyAll())
	h.disconnect()
}

func stopOSD(t *testing.T, number int) (resume func()) {
	text, err := os.ReadFile(filepath.Join(filepath.Dir(os.Getenv("CEPH_CONF")), fmt.Sprintf("osd.%d.pid", number)))
	check(t, err)
	osd, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(t, err)
	check(t, syscall.Kill(osd, syscall.SIGSTOP))
	resume = sync.OnceFunc(func() { check(t, syscall.Kill(osd, syscall.SIGCONT)) })
	t.Cleanup(resume)
	waitFor(t, "the OSD to stop", func() bool { return hasStopped(osd) })
	return resume
}

func TestCephFailover(t *testing.T) {
	t.Parallel()
	c, random := makeBusy(newCluster(t, 3, 2)), rand.New(rand.NewPCG(*seed, 0))
	for round := range *failoverRounds {
		i := random.IntN(len(c.gateways))
		d := c.gateways[i]
		check(t, d.promote("vm0", "vm1"))
		c.changeReservations()
		c.awaitProgress()
		switch round % 4 {
		case 0:
			d.kill()
			c.awaitTakeover(d)
			d.start()
		case 1:
			c.freeze(d)
		case 2:
			d.stop()
			if !slices.ContainsFunc(c.without(d), func(heir *daemon) bool { return *heir.disk("vm0").Owner == uint8(slices.Index(c.gateways, heir)+1) }) {
				t.Fatal("it stopped before another gateway had the disk")
			}
			c.awaitProgress()
			d.start()
		case 3:
			check(t, c.without(d)[random.IntN(2)].promote("vm0", "vm1"))
		}
		c.joined(i)
		c.awaitProgress()
		c.checkReservations(c.gateways)
	}
	t.Logf("%d rounds: takeovers took %.1f to %.1f s", *failoverRounds, slices.Min(c.takeovers).Seconds(), slices.Max(c.takeovers).Seconds())
	c.sumUp()
}

func (c *busyCluster) sumUp() {
	c.counter.mu.Lock()
	defer c.counter.mu.Unlock()
	c.t.Logf("%d increments, %d changes of reservations, %d passes of writing and checking",
		c.counter.acked[0]+c.counter.acked[1], c.reserver.changes, c.hosts[0].steps.Load()+c.hosts[1].steps.Load())
	if slices.Contains(c.counter.acked[:], 0) {
		c.t.Error("a host never counted")
	}
}

func TestCephStoppedOSD(t *testing.T) {
	c := makeBusy(newCluster(t, 3, 2))
	owner := c.gateways[1]
	check(t, owner.promote("vm0", "vm1"))
	c.changeReservations()
	c.awaitProgress()
	holder := func() string {
		return regexp.MustCompile(`client\.\d+`).FindString(cephTool(t, "rbd lock ls "+c.images[0]))
	}
	lock, blank := holder(), openImage(t, newImageName(t))

	resume := stopOSD(t, 0)
	answered := make(chan error, len(fromMemory))
	for _, use := range fromMemory {
		go func() { answered <- use(blank) }()
	}
	time.Sleep(*osdStall)
	if count := len(answered); count > 0 {
		t.Errorf("%d requests were answered without Ceph", count)
	}
	for _, d := range c.gateways {
		waitFor(t, "the silence to be reported", func() bool { return strings.Contains(d.disk("vm0").Problem, "no answer has come from Ceph") })
	}
	resume()

	for range fromMemory {
		check(t, <-answered)
	}
	c.awaitProgress()
	c.checkReservations(c.gateways)
	if now := holder(); now != lock || strings.Count(owner.log(), "no longer owns") != 0 {
		t.Errorf("the lock went from %s to %s", lock, now)
	}
}

func TestCephReplacedGatewayThaws(t *testing.T) {
	t.Parallel()
	image := newImageName(t)
	old, replacement := newGateway(t, image, `size = "16M"`), newGateway(t, image, "")
	old.start()
	old.suspend()
	defer old.signal(syscall.SIGCONT)
	replacement.start()
	waitFor(t, "the takeover", func() bool { return replacement.disk("vm").ALUAState == "active" })
	old.signal(syscall.SIGCONT)
	waitFor(t, "the twin to hide its disk", func() bool { return old.shown() == "" })
	old.wantProblem("a server_id of its own")
	replacement.stop()
	waitFor(t, "it to serve again", func() bool { return old.disk("vm").ALUAState == "active" })
}
