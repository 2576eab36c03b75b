package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/config/edit"
	"github.com/srptd/srptd/internal/config/files"
	"github.com/srptd/srptd/internal/state"
)

// Move gives a local disk another file or device, while hosts use it.
type Move struct {
	Name, Path     string
	BytesPerSecond int64 // zero for no limit
	Overwrite      bool  // the destination may hold data

	Starting func(warnings []string) // is called before the copy, with what the operator may want to stop it for
	Progress func(control.Copied)
}

// setPath is the edit that commits a move.
type setPath struct{ name, from, to string }

func (s setPath) edit(d *document) error {
	d.disk = s.name
	disk, err := d.findDisk(s.name)
	switch {
	case err != nil || disk.Path == s.to:
		return err
	case disk.Path != s.from:
		return errcode.InUse.Errorf("another command has set the path of disk %q to %s", s.name, disk.Path)
	}
	d.Set(edit.Disk(s.name), "path", edit.String(s.to))
	d.didf("disk %q: path changed from %s to %s", s.name, s.from, s.to)
	return nil
}

// MoveDisk has the daemon copy the disk, and then stores its new path. It locks the configuration only for that.
func MoveDisk(ctx context.Context, o Options, m Move) (none Result, err error) {
	if m.Path, err = filepath.Abs(m.Path); err != nil {
		return none, err
	}
	s, err := findServer(ctx, o.File)
	if err != nil {
		return none, err
	}
	o.File = s.file
	mended, disk, err := mendPath(ctx, o, s, m.Name)
	if err != nil || mended.Changed && (o.DryRun || disk.Path == m.Path) {
		return mended, err
	}
	// Edits that were never applied would refuse the last step, so an empty change looks for them before the copy.
	if result, err := runLocked(ctx, Options{File: o.File, DryRun: o.DryRun}, setPath{m.Name, disk.Path, disk.Path}); err != nil || disk.Path == m.Path {
		if err == nil && s.running { // only the daemon knows whether the disk's file is still there
			_, err = s.client.Relocate(ctx, control.Relocate{Disk: m.Name, Path: m.Path, DryRun: true}, nil, nil)
		}
		return result, err
	}
	commit := setPath{m.Name, disk.Path, m.Path}
	planned, err := editStore(files.Open(s.file), o, commit)
	if err != nil {
		return none, err
	}
	if !s.running {
		return none, errcode.Unavailable.Errorf("it is the daemon that moves a disk, and none runs from %s: start it first", s.file)
	}
	warnings, err := m.check(ctx, s.client)
	if err != nil {
		return none, err
	}
	if o.DryRun {
		r := planned.result
		r.Changed, r.DryRun, r.Running, r.Files = true, true, true, convert(planned.files, func(file config.Source) string { return file.Path })
		r.Warnings = append(withoutOldWarnings(append([]string{}, planned.after.Warnings.Strings()...), planned.config, planned.after), warnings...)
		return r, nil
	}
	m.Starting(warnings)
	result, err := m.run(ctx, o, s, commit)
	if result.Changed {
		result.Warnings = append(result.Warnings, warnings...)
	}
	return result, err
}

// check changes nothing.
func (m Move) check(ctx context.Context, daemon control.Client) (warnings []string, err error) {
	foreseen, err := daemon.Relocate(ctx, control.Relocate{Disk: m.Name, Path: m.Path, DryRun: true}, nil, nil)
	if err != nil || m.Overwrite || foreseen.Unfinished {
		return foreseen.Warnings, err
	}
	if err := checkBlankPath(ctx, config.Disk{Path: m.Path, Size: math.MaxInt64}); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, errcode.Exists.Errorf("%s may not be blank: %w; to destroy whatever it holds, give --overwrite", m.Path, err)
	}
	return foreseen.Warnings, nil
}

func (m Move) run(ctx context.Context, o Options, s server, commit setPath) (result Result, err error) {
	var commitErr error
	request := control.Relocate{Disk: m.Name, Path: m.Path, BytesPerSecond: m.BytesPerSecond}
	outcome, err := s.client.Relocate(ctx, request, m.Progress, func() {
		result, commitErr = runLocked(context.WithoutCancel(ctx), o, commit)
	})
	if outcome.Moved || commitErr == nil && result.Changed {
		result.Changed, result.Warnings = true, append(result.Warnings, outcome.Warnings...)
		if !outcome.SourceGone {
			result.Changes = append(result.Changes, fmt.Sprintf("%s is out of use, and has not been deleted", commit.from))
		}
		return result, commitErr
	}
	if result.Changed { // the file has the new path, and the daemon has not said that it took it
		if s, err := findServer(ctx, o.File); err == nil {
			if mended, _, _ := mendPath(context.WithoutCancel(ctx), o, s, m.Name); mended.Changed {
				return Result{Running: true}, errcode.Unavailable.Errorf("disk %q stays on %s, since the daemon gave up the move: repeat the command", m.Name, commit.from)
			}
		}
		return result, commitErr
	}
	if err == nil || errors.Is(err, control.ErrNoAnswer) { // the daemon's own errors say where the disk is
		err = fmt.Errorf("disk %q stays on %s: %w", m.Name, commit.from, cmp.Or(err, commitErr, context.Cause(ctx), errors.New("the daemon gave up the move")))
	}
	return Result{Running: true}, err
}

// mendPath returns the block of a disk that can be moved. If an earlier move has left that with the path of a stale store, it first puts that right.
// It takes two faults to bring that about, such as a command that stalls past its daemon's patience and is then killed.
func mendPath(ctx context.Context, o Options, s server, name string) (mended Result, disk config.Disk, err error) {
	d, err := openDocument(files.Open(s.file))
	if err != nil {
		return mended, disk, err
	}
	if disk, err = d.findDisk(name); err != nil && d.config.Cluster.Given() {
		return mended, disk, fmt.Errorf("%w on this gateway itself, and the cluster's disks are Ceph images, which cannot be moved", err)
	} else if err != nil {
		return mended, disk, err
	}
	if err := disk.CheckMovable(); err != nil {
		return mended, disk, errcode.Invalid.Errorf("disk %q cannot be moved: %w", name, err)
	}
	change := setPath{name, disk.Path, state.PathAfterMove(d.config.StateDir, disk)}
	if change.to == "" {
		return mended, disk, nil
	}
	disk.Path = change.to
	locked, err := lockServer(ctx, s.file)
	if err != nil {
		return mended, disk, err
	}
	defer locked.store.Unlock()
	e, err := editStore(locked.store, o, change)
	if err != nil {
		return mended, disk, err
	}
	request := control.Apply{Files: e.files, DryRun: o.DryRun}
	// If the daemon serves that path, the edit is only taken back. The daemon would refuse to build on one that it has not applied.
	if locked.running && !o.DryRun {
		if _, err := locked.client.Apply(ctx, control.Apply{}, func() {}); errcode.Of(err) == errcode.InUse {
			e.result.Changed, e.result.Running, e.result.Warnings = true, true, []string{}
			e.result.Files = convert(e.files, func(file config.Source) string { return file.Path })
			return e.result, disk, locked.store.Swap(e.revision, e.files)
		}
	}
	mended, err = locked.apply(ctx, request, e.revision, e.after, e.result)
	return mended, disk, err
}
