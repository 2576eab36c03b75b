package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/config"
)

// ErrStateInUse means that another daemon has the state_dir.
var ErrStateInUse = errors.New("another srptd is using it")

// lockState keeps two daemons from sharing a state_dir, where disks and targets of the same name would get the same
// identities and reservations. A daemon with no file needs no lock: its disks are named by their paths, and stores lock themselves.
func lockState(c *config.Config) (unlock func(), err error) {
	if c.File == "" {
		return func() {}, nil
	}
	lock, err := os.OpenFile(filepath.Join(c.StateDir, config.LockName), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	unlock = func() { _ = lock.Close() }
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		unlock()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrStateInUse
		}
		return nil, fmt.Errorf("state_dir %s: %w", c.StateDir, err)
	}
	return unlock, nil
}
