package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/config/files"
)

// server is a configuration file, and the daemon that runs from it.
type server struct {
	file    string // absolute, and as the daemon spells it
	running bool
	client  control.Client // this and status are set if running
	status  control.Status // the brief one, unless read has made the server
}

// findServer looks for the daemon that runs from file. An empty file means what it does in Options.
func findServer(ctx context.Context, file string) (s server, err error) {
	s.client, err = control.Find(ctx, file)
	if errors.Is(err, control.ErrNotRunning) {
		s.file, err = filepath.Abs(cmp.Or(file, config.DefaultFile))
		return s, err
	}
	if err != nil {
		return s, err
	}
	s.status, err = s.client.BriefStatus(ctx)
	if err == nil && s.status.ConfigFile == "" {
		err = errcode.Invalid.Errorf("the daemon was started without a configuration file, so use `srptd status`, or name a file with -c")
	}
	s.file, s.running = s.status.ConfigFile, true
	return s, err
}

// lockedServer is a server whose configuration no other command can change.
type lockedServer struct {
	server
	store *files.Locked
}

// lockServer waits until no other change to the file is under way. It looks for the daemon only then, since one may start or stop meanwhile.
func lockServer(ctx context.Context, file string) (s lockedServer, err error) {
	if file == "" {
		if s.server, err = findServer(ctx, ""); err != nil {
			return s, err
		}
		file = s.file
	}
	if s.store, err = files.Open(file).Lock(ctx); err != nil {
		return s, err
	}
	if s.server, err = findServer(ctx, file); err == nil && s.file == file {
		return s, nil
	}
	s.store.Unlock()
	if err != nil {
		return s, err
	}
	return lockServer(ctx, s.file) // includes are relative to the path as the daemon spells it
}

// apply stores request's files if the configuration is still at the revision that was read, and completes r.
func (s lockedServer) apply(ctx context.Context, request control.Apply, read config.Revision, after *config.Config, r Result) (_ Result, err error) {
	r.Changed, r.DryRun, r.Running = len(request.Files) > 0, request.DryRun, s.running
	r.Files = convert(request.Files, func(file config.Source) string { return file.Path })
	stores := r.Changed && !request.DryRun
	if stores {
		if err := s.store.Stage(request.Files); err != nil {
			return Result{}, fmt.Errorf("nothing changed: %w", err)
		}
	}
	done := control.Reloaded{Changes: r.Changes, Warnings: after.Warnings.Strings()}
	if s.running {
		done, err = s.swapWithDaemon(ctx, request, read)
	} else if stores {
		r.Running, err = s.swapAlone(ctx, request.Files, read)
	}
	if err != nil && !s.store.Swapped() {
		return Result{DryRun: r.DryRun, Running: r.Running}, err
	}
	r.Changes = append([]string{}, done.Changes...)
	r.Warnings = append(append([]string{}, r.Warnings...), done.Warnings...)
	return r, err
}

func (s lockedServer) swapWithDaemon(ctx context.Context, request control.Apply, read config.Revision) (control.Reloaded, error) {
	var swapErr error
	done, err := s.client.Apply(ctx, request, func() {
		if len(request.Files) > 0 {
			swapErr = s.store.Swap(read, request.Files)
		}
	})
	switch {
	case err == nil && swapErr != nil:
		return done, fmt.Errorf("the daemon has the change, but it is not wholly stored, so repeat the command: %w", swapErr)
	case err == nil || swapErr != nil || !s.store.Swapped():
		return done, errors.Join(swapErr, err)
	case errors.Is(err, control.ErrNoAnswer):
		return done, fmt.Errorf("the file has the change, which the daemon applies if it goes on or starts again: %w", err)
	}
	return done, errors.Join(err, s.store.Undo())
}

// swapAlone reports whether a daemon has started meanwhile. That daemon may have read the old file, so it is told to reload.
func (s lockedServer) swapAlone(ctx context.Context, edits []config.Source, read config.Revision) (running bool, err error) {
	if err := s.store.Swap(read, edits); err != nil {
		return false, err
	}
	client, err := control.Find(ctx, s.file)
	if errors.Is(err, control.ErrNotRunning) {
		return false, nil
	}
	if err == nil {
		_, err = client.Reload(ctx, control.Reload{})
	}
	if err != nil {
		return true, errors.Join(err, s.store.Undo())
	}
	return true, nil
}
