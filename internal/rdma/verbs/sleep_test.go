//go:build cgo

package verbs

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A lost wake-up hangs this test. Quick rounds take the sleeper to its own thread, and silence takes it back.
func TestSleeperMissesNothingInEitherMode(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_NONBLOCK); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = unix.Close(pipe[0]), unix.Close(pipe[1]) }()
	var heard atomic.Bool
	s, err := newSleeper(pipe[0], func() bool {
		n, _ := unix.Read(pipe[0], make([]byte, 1))
		heard.Store(n > 0)
		return n > 0
	})
	if err != nil {
		t.Fatal(err)
	}
	sleepUntil := func(done func() bool) {
		for !done() {
			if err := s.Sleep(); err != nil {
				t.Fatal(err)
			}
		}
	}
	for range 5 {
		s.gap = time.Hour // or the time-out would stand in for a lost wake-up
		for round := 0; round < 200 || !s.hasThread; round++ {
			go s.Wake()
			sleepUntil(s.Woken)
			go func() { _, _ = unix.Write(pipe[1], []byte{1}) }()
			sleepUntil(func() bool { return heard.Swap(false) })
		}
		s.gap = busyGap
		sleepUntil(func() bool { return !s.hasThread })
	}
	s.Close()
	s.Wake()
	if n := threads.Load(); n != 0 {
		t.Errorf("%d threads are still counted", n)
	}
}

func TestOwnersThatNeverSleepGetHalfOfTheThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var stop atomic.Bool
	var owners sync.WaitGroup
	for range 3 {
		fd, err := unix.Eventfd(0, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = unix.Close(fd) }()
		s, err := newSleeper(fd, func() bool { return false })
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		owners.Go(func() {
			for !stop.Load() {
				if err := s.Yield(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for threads.Load() == 0 {
		runtime.Gosched()
	}
	stop.Store(true)
	owners.Wait()
	if n := threads.Load(); n != 1 {
		t.Errorf("%d owners kept a thread of two", n)
	}
}
