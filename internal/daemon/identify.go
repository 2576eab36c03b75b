package daemon

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/srptd/srptd/internal/config"
)

// Identify returns c's disks with the serials and IDs that a daemon gives them, and writes nothing.
// If it cannot read the seed, it says why, and leaves as they are the disks that have no serial of their own.
func Identify(c *config.Config) ([]config.Disk, error) {
	var s seed
	text, err := os.ReadFile(filepath.Join(c.StateDir, config.SeedName))
	if err == nil {
		s, err = parseSeed(string(text))
	}
	disks := slices.Clone(c.Disks)
	for i, disk := range disks {
		if err == nil || disk.Serial != "" {
			disks[i] = s.identify(disk)
		}
	}
	return disks, err
}
