package store

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

// A loop device that was attached before a file is opened must be in the listing that the opening gets.
func TestASharedListingIsNeverOlderThanItsCaller(t *testing.T) {
	var attached atomic.Int64
	shared := sharedListing{list: func() []string { return []string{strconv.FormatInt(attached.Load(), 10)} }}
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for range 1000 {
				want := attached.Add(1)
				if got, err := strconv.ParseInt(shared.get()[0], 10, 64); err != nil || got < want {
					t.Errorf("the listing has %d devices, but there were %d before the call; %v", got, want, err)
					return
				}
			}
		})
	}
	callers.Wait()
}
