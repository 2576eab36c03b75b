package store

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
)

func TestKinds(t *testing.T) {
	for _, c := range []struct{ err, kind error }{
		{nil, nil},
		{syscall.EIO, ErrIOFailed},
		{fmt.Errorf("write: %w", syscall.EDQUOT), ErrNoSpace},
		{fmt.Errorf("pool: %w", ErrNoSpace), ErrNoSpace},
		{ErrRetry, ErrRetry},
		{ErrIOFailed, ErrIOFailed},
		{errors.Join(ErrRetry, ErrNotOwner), ErrNotOwner},
		{errors.Join(syscall.ENOSPC, ErrNotOwner, ErrDataLost), ErrDataLost},
	} {
		if kind := KindOf(c.err); kind != c.kind {
			t.Errorf("%v is %q, not %q", c.err, kind, c.kind)
		}
	}
}
