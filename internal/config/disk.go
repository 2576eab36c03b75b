package config

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

const maxSerial, maxVendor, maxProduct = 64, 8, 16

func (d *decoder) disks(top *section) {
	names, sections := top.named("disk")
	taken, paths, naas, serials := firstLines[string]{}, firstLines[string]{}, firstLines[string]{}, firstLines[string]{}
	for i, s := range sections {
		s.checkName(names[i], taken)
		disk := d.disk(s, names[i])
		unique := func(key, value string, seen firstLines[string]) {
			if first := seen.repeats(value, s.lineOf(key)); first != 0 && value != "" {
				d.errorf(s.lineOf(key), "another disk has the %s %s, on line %d", key, value, first)
			}
		}
		unique("path", disk.Path, paths)
		unique("naa", disk.NAA, naas)
		unique("serial", disk.Serial, serials)
		d.config.Disks = append(d.config.Disks, disk)
	}
}

func (d *decoder) disk(s *section, name string) Disk {
	disk := newDisk(name)
	typeKnown := quotedValue(oneOf(File, Memory, Null)).read(s, "type", &disk.Type) || !s.has("type")
	quotedValue(d.parsePath).read(s, "path", &disk.Path)
	bareOrQuoted(ParseSize).read(s, "size", &disk.Size)
	bareOrQuoted(parseBlockSize).read(s, "block_size", &disk.BlockSize)
	s.readBool("read_only", &disk.ReadOnly)
	s.readBool("direct", &disk.Direct)
	s.readBool("write_cache", &disk.WriteCache)
	s.readBool("unmap", &disk.Unmap)
	quotedValue(asciiUpTo(maxSerial)).read(s, "serial", &disk.Serial)
	quotedValue(parseNAA).read(s, "naa", &disk.NAA)
	quotedValue(asciiUpTo(maxVendor)).read(s, "vendor", &disk.Vendor)
	quotedValue(asciiUpTo(maxProduct)).read(s, "product", &disk.Product)
	s.finish()

	switch {
	case !typeKnown:
	case disk.Type == File && !s.has("path"):
		d.errorf(s.line, `%s needs a path, or type = "memory" or "null"`, s.title)
	case disk.Type == File:
	case s.has("path"):
		d.errorf(s.lineOf("path"), "a %s disk has no path", disk.Type)
	case !s.has("size"):
		d.errorf(s.line, "a %s disk needs a size", disk.Type)
	case disk.Direct:
		d.errorf(s.lineOf("direct"), "direct is for files and block devices, not a %s disk", disk.Type)
	}
	if err := d.config.CheckDiskPath(disk.Path); err != nil {
		d.errorf(s.lineOf("path"), "path: %v", err)
	}
	if err := disk.checkSize(); err != nil {
		d.errorf(s.lineOf("size"), "size: %v", err)
	}
	if warning := disk.pathWarning(); warning != "" {
		d.warnf(s.lineOf("path"), "%s", warning)
	}
	return disk
}

// CheckDiskPath refuses one of the daemon's own files, which hosts would overwrite. It goes by the names alone.
func (c *Config) CheckDiskPath(path string) error {
	for _, name := range []string{SeedName, LockName, ReservationsName} {
		if c.StateDir != "" && strings.HasPrefix(path+"/", filepath.Join(c.StateDir, name)+"/") {
			return fmt.Errorf("%s is the daemon's own state, so it cannot be a disk", path)
		}
	}
	if path != "" && path == c.File {
		return fmt.Errorf("%s is the configuration file, so it cannot be a disk", path)
	}
	return nil
}

func parseBlockSize(text string) (int, error) {
	size, err := ParseSize(text)
	if err != nil || size != 512 && size != 4096 {
		return 0, fmt.Errorf("%q is neither 512 nor 4096", text)
	}
	return int(size), nil
}

func (d Disk) checkSize() error {
	if d.Size%int64(d.BlockSize) != 0 {
		return fmt.Errorf(`%d bytes is not a whole number of %d-byte blocks; give a whole number and a unit, like "1100M"`, d.Size, d.BlockSize)
	}
	return nil
}

var kernelNamed = regexp.MustCompile(`^/dev/(?:(?:sd|vd|xvd)[a-z]+[0-9]*|nvme[0-9]+n[0-9]+(?:p[0-9]+)?|dm-[0-9]+)$`)

func (d Disk) pathWarning() string {
	if !kernelNamed.MatchString(d.Path) {
		return ""
	}
	return d.Path + " can be another device after a reboot: use its name under /dev/disk/by-id"
}
