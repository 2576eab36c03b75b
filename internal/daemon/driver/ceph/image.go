package ceph

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/admin/errcode"
	"github.com/srptd/srptd/internal/ceph/gateway"
	"github.com/srptd/srptd/internal/ceph/rbd"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/daemon/disk"
	"github.com/srptd/srptd/internal/daemon/storage"
	"github.com/srptd/srptd/internal/target/scsi"
	"github.com/srptd/srptd/internal/target/scsi/alua"
)

// image is a disk whose identity is known. Once its export has joined, only that promotes and demotes it.
type image struct {
	*disk.Disk
	granted
	driver  *Driver
	found   gateway.Image
	export  *gateway.Export
	release func() // its gateway

	block  atomic.Pointer[config.Disk] // as it was last loaded
	hiding atomic.Bool                 // a proposal to hide it is under way
}

func (d *Driver) newImage(c config.Disk, found gateway.Image) (_ *image, err error) {
	g, release := d.gateways.use(c)
	i := &image{driver: d, found: found, release: release}
	i.export = g.NewExport(found, exported{i}, d.Logger.With("disk", c.Name))
	failover := &scsi.Failover{Server: c.Server, Size: found.Size - found.Size%int64(c.BlockSize), Cluster: i.export}
	if i.Disk, err = disk.New(d.Env.Env, c, disk.Options{Failover: failover}); err != nil {
		release()
	}
	return i, err
}

func placeOf(c config.Disk) storage.Place { return storage.Remote(c.Ceph.Config) }

func (i *image) Status() disk.Status {
	s, export := i.Disk.Status(), i.export.Status()
	s.Owner, s.Problem = &export.Owner, cmp.Or(export.Problem, s.Problem)
	if s.Problem == nil && s.AccessState == alua.Unavailable.String() {
		s.Problem = errors.New("it is still unavailable to hosts") // the disk follows its gateway's recovery by a moment
	}
	s.Degraded, s.Notes, s.Hold = export.Degraded, export.Notes, disk.Hold(export.Hold)
	return s
}

// Move implements [driver.Mover].
func (i *image) Move(request control.Move) (warning, err error) {
	if !request.Promote {
		return nil, i.run("no other gateway has taken it yet", i.export.Demote)
	}
	i.export.SetHosts(i.driver.Hosts()[i.Config().Name]) // A host may have just logged in.
	i.driver.hostsSet.Store(true)
	err = i.run("its owner has not handed it over yet", func(ctx context.Context) error { return i.export.Promote(ctx, request.Force) })
	if err == nil && i.export.WillLeave() {
		warning = errors.New("more of its hosts are logged in to another gateway, so it will go there until they are logged in here")
	}
	return warning, err
}

// Lift implements [driver.Lifter].
func (i *image) Lift(kind string) error {
	return i.run("Ceph has not answered", func(ctx context.Context) error { return i.export.Lift(ctx, kind) })
}

// run gives up on an operator's command even if Ceph hangs.
func (i *image) run(ifLate string, command func(context.Context) error) error {
	d := i.driver
	return d.Wait(d.Pool.Go(storage.Unqueued, func() error {
		ctx, cancel := context.WithTimeoutCause(d.Stopping, d.StoreTimeout*9/10, errcode.Unavailable.Errorf("%s", ifLate))
		defer cancel()
		return command(ctx)
	}))
}

func (i *image) Close() *storage.Call {
	i.driver.images.CompareAndDelete(i.Config().Ceph, i)
	return i.driver.Pool.Go(storage.Unqueued, func() error {
		defer i.release()
		i.export.Leave()
		return i.Disk.Close().Result(context.Background())
	})
}

// exported implements [gateway.Disk].
type exported struct{ *image }

func (e exported) Serve(open func() (rbd.Store, error)) error {
	if block := e.block.Load(); block.InCluster {
		ctx, cancel := context.WithTimeout(e.driver.Stopping, e.driver.StoreTimeout)
		defer cancel()
		if err := e.driver.MayServe(ctx, block.Ceph.Image); err != nil {
			return err
		}
	}
	call, err := e.Promote(placeOf(e.Config()), func(config.Disk, int64) (storage.Backing, error) { return open() })
	return cmp.Or(err, call.Result(context.Background()))
}

func (e exported) Release() {
	_ = e.Demote().Result(context.Background()) // it is logged, and an image has no cache to lose
}

func (e exported) Grow(size int64) error {
	open := e.Store()
	if open == nil {
		return e.Unit().GrowFailover(size)
	}
	if err := open.Grow(size).Result(context.Background()); err != nil {
		return err
	}
	return e.Resize().Result(context.Background())
}

func (e exported) Fault() error          { return e.Unit().Fault() }
func (e exported) SetDoubt(d alua.Doubt) { e.Unit().SetDoubt(d) }
func (e exported) Size() int64           { return e.Unit().Size() }
func (e exported) Follow(saved []byte)   { e.Unit().Follow(saved) }

func (e exported) RolledBack(count uint64) {
	e.driver.State.NoteImage(e.Config().NAA, e.found.ID, count)
}

func (e exported) Answer(ctx context.Context, request []byte) ([]byte, error) {
	return e.Unit().Answer(ctx, request)
}
