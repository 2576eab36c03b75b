package scsi

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/srptd/srptd/internal/durable"
)

// ReservationStore keeps one disk's persistent reservations and mode parameters, as bytes that carry their own version and checksum.
// A disk makes one call at a time. The interface will gain no methods.
type ReservationStore interface {
	// Load returns what was last saved. If nothing ever was, its error wraps fs.ErrNotExist.
	Load() ([]byte, error)
	// Save replaces the state, wholly or not at all, and returns once that is on stable storage.
	Save(state []byte) error
}

// ReservationFile keeps the reservations of the disk with this NAA ID in a file in folder.
// Both are made when first needed.
func ReservationFile(folder string, naa []byte) ReservationStore {
	return reservationFile(filepath.Join(folder, fmt.Sprintf("%x.reservations", naa)))
}

type reservationFile string

func (path reservationFile) Load() ([]byte, error) {
	file, err := os.Open(string(path))
	if err != nil {
		return nil, err
	}
	state, err := io.ReadAll(io.LimitReader(file, maxStateLength+1))
	return state, errors.Join(err, file.Close())
}

func (path reservationFile) Save(state []byte) error {
	folder, temporary := filepath.Dir(string(path)), string(path)+".new"
	if err := makeFolder(folder); err != nil {
		return err
	}
	if err := os.WriteFile(temporary, state, 0o600); err != nil {
		return err
	}
	if err := durable.Sync(temporary); err != nil {
		return err
	}
	if err := os.Rename(temporary, string(path)); err != nil {
		return err
	}
	return durable.Sync(folder)
}

// makeFolder is os.MkdirAll, but durable.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(path))
}

// save puts m on stable storage, with r if APTPL is on.
func (d *Disk) save(r *reservations, m modes) error {
	if d.saved == nil {
		return nil
	}
	d.stateSaved = true
	state, err := r.encode(m)
	if err == nil {
		err = d.saved.Save(state)
	}
	if err != nil {
		d.log.error("a change of reservations or mode pages was refused because it could not be saved", err)
		return internalFailure
	}
	d.stateSaved = r.persist
	return nil
}

func loadState(saved ReservationStore) (*reservations, modes, error) {
	if saved == nil {
		return new(reservations), modes{}, nil
	}
	state, err := saved.Load()
	if errors.Is(err, fs.ErrNotExist) {
		return new(reservations), modes{}, nil
	} else if err != nil {
		return nil, modes{}, fmt.Errorf("loading the saved reservations: %w", err)
	}
	r, m, err := decodeState(state)
	if path, ok := saved.(reservationFile); ok && err != nil {
		return nil, modes{}, fmt.Errorf("the reservations in %s cannot be used: %w; restore that file, or remove it to drop every reservation and saved mode page", path, err)
	} else if err != nil {
		return nil, modes{}, fmt.Errorf("the saved reservations cannot be used: %w", err)
	}
	return r, m, nil
}
