// Package provision changes a server from a script: it edits the configuration's files, and has the
// daemon, if one runs, apply the result all or nothing.
//
// Renaming the new file into place decides a change. Before that the daemon prepares all that can fail,
// and afterwards it commits or undoes according to what the file holds. So whichever process dies, and
// whenever, the daemon that goes on or starts next serves what the file says.
package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/config/edit"
	"github.com/srptd/srptd/internal/control"
)

// Options are those of every change.
type Options struct {
	File   string // empty: that of this user's daemon, or else the default
	DryRun bool
	Force  bool // go ahead though hosts use what they would lose
}

// Result says what a change did, or in a dry run would do. No list is ever null.
type Result struct {
	Changed  bool     `json:"changed"`
	DryRun   bool     `json:"dry_run"`
	Running  bool     `json:"running"` // whether a daemon runs from the file
	Files    []string `json:"files"`
	Changes  []string `json:"changes"`
	Warnings []string `json:"warnings"`

	// These are of the disk that was added, grown or mapped.
	Serial string  `json:"serial,omitempty"`
	WWID   string  `json:"wwid,omitempty"`
	LUN    *uint16 `json:"lun,omitempty"`
}

// Change is one of this package's edits. It leaves alone a file that already is as it asks.
type Change interface {
	edit(d *draft) error
}

// draft is what a Change works on.
type draft struct {
	*edit.Editor
	config *config.Config // before the change
	result Result
	disk   string // the one whose identity the result should have, if any
}

func (d *draft) didf(format string, args ...any) {
	d.result.Changes = append(d.result.Changes, fmt.Sprintf(format, args...))
}

func (d *draft) warnf(format string, args ...any) {
	d.result.Warnings = append(d.result.Warnings, fmt.Sprintf(format, args...))
}

// server is a configuration file, and the daemon that runs from it.
type server struct {
	file    string // absolute, and as the daemon spells it
	running bool
	client  control.Client // this and status are set if running
	status  control.Status
}

// findServer takes a file as Options has it.
func findServer(ctx context.Context, file string) (s server, err error) {
	s.client, err = control.Find(ctx, file)
	if errors.Is(err, control.ErrNotRunning) {
		s.file, err = filepath.Abs(cmp.Or(file, config.DefaultFile))
		return s, err
	}
	if err != nil {
		return s, err
	}
	s.status, err = s.client.Status(ctx)
	if err == nil && s.status.ConfigFile == "" {
		err = errors.New("the daemon was started without a configuration file: name one with -c")
	}
	s.file, s.running = s.status.ConfigFile, true
	return s, err
}

// lockServer waits until no other change to the file is under way.
func lockServer(ctx context.Context, file string) (s server, unlock func(), err error) {
	if file == "" {
		if s, err = findServer(ctx, ""); err != nil {
			return s, nil, err
		}
		file = s.file
	}
	if unlock, err = lockFolderOf(ctx, file); err != nil {
		return s, nil, err
	}
	if s, err = findServer(ctx, file); err != nil {
		unlock()
	}
	return s, unlock, err
}

// load reads a configuration, with replaced in place of the stored files.
func load(file string, replaced []config.Source) (*config.Config, []config.Source, error) {
	decoded, err := config.Decode(file, replaced)
	if err != nil {
		return nil, nil, err
	}
	c, err := decoded.Check()
	return c, decoded.Sources, err
}

func (s server) open() (*draft, []config.Source, error) {
	c, sources, err := load(s.file, nil)
	if err != nil {
		return nil, nil, err
	}
	editor, err := edit.Open(sources)
	return &draft{Editor: editor, config: c}, sources, err
}

// Run makes a change.
func Run(ctx context.Context, o Options, change Change) (none Result, err error) {
	s, unlock, err := lockServer(ctx, o.File)
	if err != nil {
		return none, err
	}
	defer unlock()
	d, before, err := s.open()
	if err != nil {
		return none, err
	}
	if err := change.edit(d); err != nil {
		return none, err
	}
	files, err := d.Changed()
	if err != nil {
		return none, err
	}
	after, _, err := load(s.file, files)
	if err != nil {
		return none, fmt.Errorf("nothing changed, since with this edit %w", err)
	}
	isImage := slices.ContainsFunc(after.Disks, func(disk config.Disk) bool { return disk.Name == d.disk && disk.Type == config.RBD })
	if d.disk != "" && !isImage {
		d.identify(after)
	}
	result, err := s.apply(ctx, control.Apply{Files: files, DryRun: o.DryRun, EvenIfBusy: o.Force}, before, after, d.result)
	result.Warnings = withoutOldWarnings(result.Warnings, d.config, after)
	if isImage && err == nil {
		s.identifyImage(ctx, d.disk, &result)
	}
	return result, err
}

// withoutOldWarnings keeps each command from repeating what the file was warned of before it.
func withoutOldWarnings(warnings []string, before, after *config.Config) []string {
	messages, old := map[string]bool{}, map[string]bool{}
	for _, warning := range before.Warnings {
		messages[warning.Message] = true
	}
	for _, warning := range after.Warnings {
		old[warning.String()] = messages[warning.Message]
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return old[warning] })
}

// apply installs request's files in place of those in before, and completes r.
func (s server) apply(ctx context.Context, request control.Apply, before []config.Source, after *config.Config, r Result) (Result, error) {
	r.Changed, r.DryRun, r.Running = len(request.Files) > 0, request.DryRun, s.running
	staged := &staging{}
	defer staged.discard()
	for _, file := range request.Files {
		r.Files = append(r.Files, file.Path)
		if request.DryRun {
			continue
		}
		if err := staged.add(file, before); err != nil {
			return r, fmt.Errorf("nothing changed: %w", err)
		}
	}

	var err error
	done := control.Reloaded{Changes: r.Changes, Warnings: after.Warnings.Strings()}
	if s.running {
		done, err = s.installWithDaemon(ctx, request, staged)
	} else if r.Changed && !request.DryRun {
		r.Running, err = s.installAlone(ctx, staged)
	}
	r.Files, r.Changes = append([]string{}, r.Files...), append([]string{}, done.Changes...)
	r.Warnings = append(append([]string{}, r.Warnings...), done.Warnings...)
	return r, err
}

func (s server) installWithDaemon(ctx context.Context, request control.Apply, staged *staging) (control.Reloaded, error) {
	var installErr error
	done, err := s.client.Apply(ctx, request, func() { installErr = staged.install() })
	switch {
	case err == nil && installErr != nil:
		return done, fmt.Errorf("the daemon has the change, but it is not wholly stored, so repeat the command: %w", installErr)
	case err == nil || staged.installed == 0:
		return done, errors.Join(installErr, err)
	case errors.Is(err, control.ErrNoAnswer):
		return done, fmt.Errorf("the file has the change, which the daemon applies if it goes on or starts again: %w", err)
	}
	return done, errors.Join(installErr, err, staged.restore())
}

// installAlone reports whether a daemon has started meanwhile. That may have read the old file, so it is told to reload.
func (s server) installAlone(ctx context.Context, staged *staging) (running bool, err error) {
	if err := staged.install(); err != nil {
		return false, errors.Join(err, staged.restore())
	}
	client, err := control.Find(ctx, s.file)
	if errors.Is(err, control.ErrNotRunning) {
		return false, nil
	}
	if err == nil {
		_, err = client.Reload(ctx, control.Reload{})
	}
	if err != nil {
		return true, errors.Join(err, staged.restore())
	}
	return true, nil
}
