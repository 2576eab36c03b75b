package store_test

import (
	"path/filepath"
	"testing"

	"github.com/srptd/srptd/store"
	"github.com/srptd/srptd/store/storetest"
)

// The lab runs the same checks on block devices and on other file systems.
func TestEveryStorePassesTheSuite(t *testing.T) {
	const size = storetest.MinSize + 12288
	file := func(options store.FileOptions) func() (store.Store, error) {
		path := filepath.Join(t.TempDir(), "disk.img")
		return func() (store.Store, error) { return store.Open(path, options) }
	}
	for name, c := range map[string]struct {
		open    func() (store.Store, error)
		options storetest.Options
	}{
		"buffered": {open: file(store.FileOptions{Size: size})},
		"odd size": {open: file(store.FileOptions{Size: size + 1500})},
		"direct":   {open: file(store.FileOptions{Size: size, Direct: true})},
		"memory":   {func() (store.Store, error) { return store.NewMemory(size) }, storetest.Options{Volatile: true}},
		"null":     {func() (store.Store, error) { return store.NewNull(size), nil }, storetest.Options{DropsWrites: true}},
	} {
		t.Run(name, func(t *testing.T) {
			if err := storetest.Check(c.open, c.options); err != nil {
				t.Error(err)
			}
		})
	}
}
