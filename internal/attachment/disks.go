package attachment

import (
	"cmp"
	"errors"
	"fmt"
)

// diskRecord is what is known of the disk with one NAA ID.
type diskRecord struct {
	NAA  string `json:"naa"`
	Name string `json:"name,omitempty"`
	incarnation
	// Earlier is the last incarnation before this one that hosts used. Its file may yet return.
	Earlier incarnation `json:"earlier,omitzero"`
	// Retired is not zero if the disk has left the configuration since it was last opened. The higher, the later.
	Retired uint64 `json:"retired,omitempty"`

	save       *save // that has Used
	configured bool
	writeCache bool
	lostPath   string // where its file was last found missing, if that is a hold
	lossLifted bool
}

// incarnation tells apart the files that have been served under one NAA ID. A copy of a file is the same
// incarnation, since nothing shows otherwise. A file that the daemon creates is a new one.
type incarnation struct {
	Incarnation uint64 `json:"incarnation,omitempty"`
	Used        bool   `json:"used,omitempty"` // by any host
	File
}

// File describes what a disk was last opened from.
type File struct {
	ID      string `json:"file,omitempty"` // no other file has had it; empty if there is no such thing
	OnTmpfs bool   `json:"tmpfs,omitempty"`
}

// Disk is a disk of the configuration.
type Disk struct {
	NAA, Name  string
	WriteCache bool
	FileLost   bool // it is NOT READY with ErrFileLost
}

// ErrFileLost means that creating a disk's file would hide the loss of its data.
var ErrFileLost = errors.New("hosts have used this disk, so no blank file is made in its place")

// disk makes a record if there is none. The lock is held.
func (r *Registry) disk(naa string) *diskRecord {
	if r.disks[naa] == nil {
		r.disks[naa] = &diskRecord{NAA: naa}
	}
	return r.disks[naa]
}

func (r *Registry) nameOf(naa string) string {
	if disk := r.disks[naa]; disk != nil {
		return cmp.Or(disk.Name, naa)
	}
	return naa
}

// Configure lists all the disks that are now in the configuration. Any other is retired. It waits for the save.
func (r *Registry) Configure(disks []Disk) {
	r.change(func() (changed bool) {
		for _, record := range r.disks {
			record.configured = false
		}
		for _, disk := range disks {
			record := r.disk(disk.NAA)
			changed = changed || record.Name != disk.Name && record.worthSaving()
			record.Name, record.configured, record.writeCache, record.lossLifted = disk.Name, true, disk.WriteCache, false
			if !disk.FileLost {
				record.lostPath = ""
			}
		}
		for naa, record := range r.disks {
			switch {
			case record.configured:
			case !record.worthSaving():
				delete(r.disks, naa)
			case record.Retired == 0:
				record.Retired, record.lostPath, changed = r.sequence+1, "", true
			}
		}
		r.forgetOldDisks()
		return changed
	})
}

// worthSaving is false while no host can have learned anything of the disk, and nothing else is known.
func (d *diskRecord) worthSaving() bool { return d.Used || d.Incarnation != 0 || d.Retired != 0 }

// Adopt notes disks that hosts used before there was a record. Those that the next Configure lacks are thus retired.
func (r *Registry) Adopt(naas []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, naa := range naas {
		if r.disks[naa] == nil {
			r.disk(naa).Used = true
		}
	}
}

// MayCreate says whether a disk whose file is not at path may get a new one there. If not, that is a hold,
// and the error wraps ErrFileLost. A dry run leaves no hold.
func (r *Registry) MayCreate(naa, path string, dryRun bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	disk := r.disks[naa]
	if disk == nil || !disk.Used || disk.Retired != 0 || disk.OnTmpfs || disk.lossLifted {
		return nil
	}
	if !dryRun {
		disk.lostPath = path
	}
	return fmt.Errorf("%s is missing or empty, and %w. %s", path, ErrFileLost, lostCure)
}

// Retired reports whether the disk has left the configuration since it was last opened.
func (r *Registry) Retired(naa string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.disks[naa] != nil && r.disks[naa].Retired != 0
}

// Creating must come before a disk's file is created, which makes it another disk. It waits for the save.
func (r *Registry) Creating(naa string) {
	r.change(func() (changed bool) {
		disk := r.disk(naa)
		if disk.Used {
			disk.Earlier = disk.incarnation
		}
		disk.incarnation = incarnation{Incarnation: r.sequence + 1}
		r.judgeDevicesOf(naa)
		return true
	})
}

// Opened must come before hosts can reach a disk's file or device. It waits for the save.
func (r *Registry) Opened(naa, name string, file File) {
	r.change(func() (changed bool) {
		disk := r.disk(naa)
		before := *disk
		if file.ID != "" && file.ID == disk.Earlier.ID && file.ID != disk.ID {
			disk.incarnation, disk.Earlier = disk.Earlier, disk.incarnation
			r.judgeDevicesOf(naa)
		}
		disk.Name, disk.File, disk.Retired, disk.lostPath, disk.lossLifted = name, file, 0, "", false
		return before.worthSaving() && (disk.incarnation != before.incarnation || name != before.Name || before.Retired != 0)
	})
}

func (r *Registry) judgeDevicesOf(naa string) {
	for d := range r.devices {
		if d.naa == naa {
			d.judge()
		}
	}
}

// change runs edit under the lock and, if that changed the record, waits for the save.
func (r *Registry) change(edit func() (changed bool)) {
	var s *save
	r.mu.Lock()
	changed := edit()
	if changed {
		s = r.changed()
	}
	r.mu.Unlock()
	if saved := s.pending(); saved != nil {
		<-saved
	}
}
