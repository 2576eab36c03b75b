// Package rbd is a store on a Ceph RBD image. It loads librbd when the first image is opened, so the program starts without it.
//
// An open image holds Ceph's exclusive lock, and has a client of its own, so that fencing it stops no other image.
package rbd

import (
	"errors"
	"regexp"
)

// Options say which image to open, and for whom.
type Options struct {
	Image  string // POOL/[NAMESPACE/]IMAGE[@SNAPSHOT]
	Config string // the path of ceph.conf
	User   string // without "client."
	Size   int64  // if not zero, a missing image is created with this size

	Gateway  string // the same each time that this gateway starts, and different on every other
	Identity Identity
}

// ErrNoImage means that the cluster has answered, and the pool has no such image.
var ErrNoImage = errors.New("it does not exist")

// Identity is what hosts know a disk by.
type Identity struct {
	Serial    string `json:"serial"`
	NAA       string `json:"naa"`
	BlockSize int    `json:"block_size"`
}

// Name is the parts of an image's name. Namespace and Snapshot may be empty.
type Name struct{ Pool, Namespace, Image, Snapshot string }

const namePart = `([^/@\s\pC](?:[^/@\pC]*[^/@\s\pC])?)`

var namePattern = regexp.MustCompile(`^` + namePart + `/(?:` + namePart + `/)?` + namePart + `(?:@` + namePart + `)?$`)

// ParseName reads a name as Ceph's tools write it.
func ParseName(text string) (Name, error) {
	parts := namePattern.FindStringSubmatch(text)
	if parts == nil {
		return Name{}, errors.New(`write POOL/[NAMESPACE/]IMAGE[@SNAPSHOT], like "rbd/vm1"`)
	}
	return Name{parts[1], parts[2], parts[3], parts[4]}, nil
}
