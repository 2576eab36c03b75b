package store

import (
	"errors"
	"syscall"
)

// The kinds of error. A store names one by wrapping it, and its disk acts as each says.
var (
	// ErrRetry is for a call that may succeed soon. The host is told BUSY, and sends the command again.
	ErrRetry = errors.New("try again")
	// ErrNoSpace is for a call that needs more space than there is. The host is told so, and the disk goes on.
	ErrNoSpace = errors.New("no space is left")
	// ErrIOFailed is for a call that failed and did no other harm. Only its command fails.
	ErrIOFailed = errors.New("the I/O failed")
	// ErrDataLost is for a store that no longer holds what was written to it.
	// Its disk then fails all I/O and reports the fault.
	ErrDataLost = errors.New("data is lost")
	// ErrNotOwner is for a store that another server has taken over. No data is lost.
	// Its disk then refuses all I/O in a way that makes hosts try another path.
	ErrNotOwner = errors.New("the store is no longer ours")
)

// KindOf returns the kind of a store's error, or nil for nil. Of several it returns the gravest.
//
// An error that names no kind is ErrNoSpace if it wraps syscall.ENOSPC or syscall.EDQUOT, and otherwise ErrIOFailed.
// If it comes from Flush, though, a disk takes it for ErrDataLost: a kernel drops the cached writes that it could not store.
func KindOf(err error) error {
	if err == nil {
		return nil
	}
	for _, kind := range [...]error{ErrDataLost, ErrNotOwner, ErrIOFailed, ErrNoSpace, ErrRetry} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return ErrNoSpace
	}
	return ErrIOFailed
}
