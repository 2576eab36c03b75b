package store

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
)

func TestKinds(t *testing.T) {
	for _, c := range []struct{ err, kind, ofFlush error }{
		{nil, nil, nil},
		{syscall.EIO, ErrIOFailed, ErrDataLost},
		{fmt.Errorf("write: %w", syscall.EDQUOT), ErrNoSpace, ErrDataLost},
		{fmt.Errorf("pool: %w", ErrNoSpace), ErrNoSpace, ErrNoSpace},
		{ErrRetry, ErrRetry, ErrRetry},
		{ErrIOFailed, ErrIOFailed, ErrIOFailed},
		{errors.Join(ErrRetry, ErrNotOwner), ErrNotOwner, ErrNotOwner},
		{errors.Join(syscall.ENOSPC, ErrNotOwner, ErrDataLost), ErrDataLost, ErrDataLost},
	} {
		if kind, ofFlush := KindOf(c.err), KindOfFlush(c.err); kind != c.kind || ofFlush != c.ofFlush {
			t.Errorf("%v is %q, and from a flush %q; want %q and %q", c.err, kind, ofFlush, c.kind, c.ofFlush)
		}
	}
}
