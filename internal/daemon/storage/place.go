package storage

import (
	"path/filepath"
	"strings"
)

// Place is storage that tends to hang as one: a file system, or a block device.
type Place struct {
	name     string
	maxCalls int // at once, and so the most threads that it can hold
}

const callsPerFileSystem, callsPerDevice = 32, 2

// Unqueued is for a call that must begin at once. Its caller bounds how many there are.
var Unqueued = Place{}

// PlaceOf goes by the path's text alone, since asking the storage could hang.
func PlaceOf(path string) Place {
	if namesDevice(path) {
		return Place{path, callsPerDevice}
	}
	return Place{filepath.Dir(path), callsPerFileSystem}
}

func namesDevice(path string) bool {
	return strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/")
}
