package medium

import "sync"

// sharedFlush runs one flush at a time, and lets it answer all who were waiting when it began.
//
// Two at once would be unsafe: a kernel reports lost data to only one of them, which need not be the one whose data it was.
type sharedFlush struct {
	call func() error

	mu           sync.Mutex // guards the rest, and is not held during call
	changed      sync.Cond
	begun, ended uint64
	err          error // of the last one that ended
}

func (f *sharedFlush) init(call func() error) { f.call, f.changed.L = call, &f.mu }

func (f *sharedFlush) flush() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	ticket := f.begun + 1 // one that is under way may have missed the caller's writes
	for f.ended < ticket {
		if f.begun > f.ended {
			f.changed.Wait()
			continue
		}
		f.begun++
		f.mu.Unlock()
		err := f.call()
		f.mu.Lock()
		f.ended, f.err = f.begun, err
		f.changed.Broadcast()
	}
	return f.err
}
