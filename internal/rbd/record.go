package rbd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"
)

const (
	recordFormat = 1
	recordSize   = 4096 // always, so that a full pool can rewrite it
)

// record is what srptd keeps beside an image.
type record struct {
	Format int `json:"format"`
	Identity
	Gateway string `json:"gateway"` // the last that set out to take the lock
	Client  string `json:"client"`  // with which it did
}

func (r record) encode() []byte {
	text, _ := json.Marshal(r) // it has only strings and numbers
	return append(text, bytes.Repeat([]byte{'\n'}, recordSize-len(text))...)
}

func decodeRecord(data []byte) (r record, err error) {
	err = json.Unmarshal(data, &r)
	switch {
	case r.Format > recordFormat:
		return r, fmt.Errorf("has format %d, which this srptd does not know", r.Format)
	case err != nil || r.Format != recordFormat || r.Gateway == "" || r.Client == "":
		return r, errors.New("is damaged")
	}
	return r, nil
}

// checkIdentity keeps hosts from seeing one image as two disks, or with blocks of another size.
func (r record) checkIdentity(wanted Identity) error {
	if r.Identity == wanted {
		return nil
	}
	return fmt.Errorf("hosts know it by another identity: give the disk serial = %q, naa = %q and block_size = %d", r.Serial, r.NAA, r.BlockSize)
}

// holder has an image's lock.
type holder struct{ client, cookie, address string }

// checkBreak allows a gateway to break only a lock that it took itself, before it last started.
func (r record) checkBreak(h holder, gateway string) error {
	switch {
	case h.client != r.Client:
		return fmt.Errorf("%s at %s holds its lock, and is not an srptd gateway: %w", h.client, h.address, syscall.EBUSY)
	case r.Gateway != gateway:
		return fmt.Errorf("another srptd gateway holds its lock, as %s at %s: %w", h.client, h.address, syscall.EBUSY)
	}
	return nil
}
