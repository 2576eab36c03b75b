package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/driver"
	"github.com/srptd/srptd/internal/daemon/served"
	"github.com/srptd/srptd/internal/daemon/storage"
)

// Relocate implements [control.Relocator]. It holds up no reload.
func (d *Daemon) Relocate(ctx context.Context, request control.Relocate, progress func(control.Copied), prepared func()) (none control.Relocated, err error) {
	now := d.reconciler.State()
	found, err := now.Disk(request.Disk)
	if err != nil {
		return none, err
	}
	if err := found.Config().CheckMovable(); err != nil {
		return none, errcode.Invalid.Errorf("disk %q cannot be moved: %w", request.Disk, err)
	}
	if !filepath.IsAbs(request.Path) {
		return none, errcode.Invalid.Errorf("%q is not an absolute path", request.Path)
	}
	if request.Path != found.Config().Path {
		if err := d.checkNoDiskHas(now, request.Path); err != nil {
			return none, err
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(d.env.Stopping, func() { cancel(driver.ErrStopping) })()
	result, err := found.(driver.Relocator).Relocate(ctx, now.Given, request, progress, prepared)
	if err != nil {
		err = fmt.Errorf("disk %q stays on %s: %w", request.Disk, found.Config().Path, err)
	}
	return result, err
}

// checkNoDiskHas refuses the store of any disk, under whatever name. A disk in standby or NOT READY has no lock on its own.
func (d *Daemon) checkNoDiskHas(now *served.State, path string) error {
	idOf := func(path string) storage.ID {
		id, _ := storage.Ask(d.env.Stopping, d.env.Pool, d.env.Pool.PlaceOf(path), d.env.BriefTimeout, func() (storage.ID, error) {
			info, err := os.Stat(path)
			if err != nil {
				return storage.ID{}, err
			}
			return storage.IDOf(info), nil
		})
		return id // what cannot be seen is no other name of what can
	}
	wanted := idOf(path)
	return driver.SideBySide(now.Config.Disks, func(_ int, c config.Disk) error {
		s := now.Disks[c.Name].Store()
		if wanted != (storage.ID{}) && (s != nil && s.ID() == wanted || s == nil && c.Path != "" && idOf(c.Path) == wanted) {
			return errcode.InUse.Errorf("%s is the store of disk %q already", path, c.Name)
		}
		return nil
	})
}
