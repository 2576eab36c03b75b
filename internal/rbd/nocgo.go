//go:build !cgo

package rbd

import (
	"errors"

	"github.com/srptd/srptd/store"
)

// Image cannot be opened in this build.
type Image interface {
	store.Store
	Grow(size int64) error
}

// Open always fails.
func Open(Options) (Image, error) {
	return nil, errors.New("this srptd was built without cgo, so it cannot load Ceph's library: install the srptd package, or build with CGO_ENABLED=1")
}
