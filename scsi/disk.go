// Package scsi makes a store into a SCSI disk, as SPC-4 and SBC-3 describe one. It knows no transport.
//
// To serve a store, make a [Disk] of it and give that to package srp as a [LUN].
// A transport, such as srp, makes a [Nexus] for each session, with the disks that the host may see, and submits a [Task] for each command.
package scsi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/srptd/srptd/store"
)

// DiskOptions describe a disk. The zero value gives a writable disk with a random identity.
type DiskOptions struct {
	Vendor    string // at most 8 characters; by default SRPTD
	Product   string // at most 16 characters; by default DISK
	Serial    string // by default the NAA ID in hex
	NAA       []byte // 8 or 16 bytes; by default NAAFromSerial(Serial)
	BlockSize int    // 512, the default, or 4096
	Settings

	// Reservations keeps persistent reservations and mode parameters through restarts. Without it, APTPL and saving pages are refused.
	Reservations ReservationStore
	// Logger hears of the store's errors, at most once a second.
	Logger hclog.Logger
}

// Settings are the options that may change while a disk is in use.
type Settings struct {
	ReadOnly     bool // for every host
	WriteThrough bool // every write is on stable storage before it is acknowledged
	NoUnmap      bool // do not offer thin provisioning, even if the store can discard
}

// Disk is one logical unit. Any number of nexuses may share it. Its methods may be called concurrently.
type Disk struct {
	identity
	blockSize int
	saved     ReservationStore
	log       errorLog
	epoch     time.Time
	commands  *commandTable // for the commands that list it, which cannot name it without a cycle

	stateSaved bool // d.saved may hold reservations; only the reservation lane uses it

	mu           sync.Mutex // never held across a call to a store or to Done
	view         *view
	units        map[*unit]struct{}
	ports        []Port
	reservations *reservations
	reservedBy   *unit // by RESERVE
	closed       bool
	measuring    int // calls of Resize that are inside the store
	counters     [classes]counters
	taskSet
}

// view is the state that commands read. It is replaced, never changed, so a command needs no lock for it.
type view struct {
	medium   *medium // nil while the disk is not ready
	capacity uint64  // in blocks
	geometry store.Geometry
	Settings
	modes
}

func (v *view) thin() bool {
	return v.medium != nil && v.medium.discarder != nil && !v.geometry.NoDiscard && !v.NoUnmap
}

func (v *view) unmappedReadsZero() bool { return v.thin() && !v.geometry.DiscardLeavesData }

func (v *view) cachesWrites() bool { return !v.WriteThrough && !v.cacheDisabled }

// NewDisk makes a disk of s, which it then owns; after an error s is still the caller's.
// If s is nil, the disk is NOT READY until [Disk.Attach].
func NewDisk(s store.Store, options DiskOptions) (*Disk, error) {
	id, err := newIdentity(options)
	if err != nil {
		return nil, err
	}
	d := &Disk{
		identity:     id,
		blockSize:    cmp.Or(options.BlockSize, 512),
		saved:        options.Reservations,
		log:          errorLog{logger: cmp.Or(options.Logger, hclog.NewNullLogger())},
		epoch:        time.Now(),
		commands:     commands,
		view:         &view{Settings: options.Settings},
		units:        map[*unit]struct{}{},
		reservations: new(reservations),
	}
	if d.blockSize != 512 && d.blockSize != 4096 {
		return nil, fmt.Errorf("the block size must be 512 or 4096, not %d", d.blockSize)
	}
	d.initTaskSet()
	if s != nil {
		if err := d.Attach(s); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Attach gives a NOT READY disk its store, and loads its saved reservations and modes. If those are damaged or
// the store does not suit, the disk stays NOT READY and s is still the caller's.
func (d *Disk) Attach(s store.Store) error {
	m := newMedium(s, &d.log)
	geometry := m.geometry()
	if geometry.Alignment > d.blockSize {
		return fmt.Errorf("the store needs I/O in multiples of %d bytes, but the block size is %d: raise it, or do without direct I/O",
			geometry.Alignment, d.blockSize)
	}
	capacity, err := d.measure(s)
	if err != nil {
		return err
	}
	restored, selected, err := loadState(d.saved)
	if err != nil {
		return err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed || d.view.medium != nil {
		return errors.New("the disk is closed or already has a store")
	}
	if d.view.capacity == 0 { // its first store
		d.reservations, d.stateSaved = restored, restored.persist
	}
	d.change(func(v *view) { v.medium, v.capacity, v.geometry = m, capacity, geometry })
	d.raise(becameReady, nil)
	d.raise(capacityChanged, nil)
	if selected != d.view.modes {
		d.change(func(v *view) { v.modes = selected })
		d.raise(modeChanged, nil)
	}
	return nil
}

func (d *Disk) measure(s store.Store) (blocks uint64, err error) {
	size, err := s.Size()
	if err != nil {
		return 0, err
	}
	if size < int64(d.blockSize) {
		return 0, fmt.Errorf("the store has %d bytes, less than one block of %d", size, d.blockSize)
	}
	return uint64(size) / uint64(d.blockSize), nil
}

// Resize asks the store for its size, and tells the hosts if it has grown. A disk never shrinks.
func (d *Disk) Resize() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.view
	if before.medium == nil {
		return nil
	}
	d.measuring++
	d.mu.Unlock()
	capacity, err := d.measure(before.medium.store)
	before.medium.noticeLoss(err)
	d.mu.Lock()
	d.measuring--
	d.retired.Broadcast()

	switch {
	case err != nil:
		return err
	case capacity < before.capacity:
		return fmt.Errorf("the store has shrunk from %d blocks to %d", before.capacity, capacity)
	case capacity > d.view.capacity:
		d.change(func(v *view) { v.capacity = capacity })
		d.raise(capacityChanged, nil)
	}
	return nil
}

// Configure applies settings, and raises unit attentions for what differs. It never blocks.
func (d *Disk) Configure(settings Settings) {
	d.mu.Lock()
	defer d.unlock()
	before := d.view
	d.change(func(v *view) {
		v.Settings = settings
		if v.medium != nil {
			v.geometry = v.medium.geometry()
		}
	})
	if before.ReadOnly != settings.ReadOnly || before.cachesWrites() != d.view.cachesWrites() {
		d.raise(modeChanged, nil)
	}
	if before.thin() != d.view.thin() {
		d.raise(inquiryChanged, nil)
	}
	d.flushIfCacheEnded(before)
}

// SetPorts lists every target port through which the disk can be reached.
func (d *Disk) SetPorts(ports []Port) {
	ports = slices.Clone(ports)
	slices.SortFunc(ports, func(a, b Port) int { return cmp.Compare(a.Number, b.Number) })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ports = slices.Compact(ports)
}

// Close aborts the disk's tasks, waits for those inside the store, then flushes and closes it.
// If ctx ends first Close returns, and the rest happens whenever the store lets it.
func (d *Disk) Close(ctx context.Context) error {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	return d.Detach(ctx)
}

// Detach is Close for a disk that may get a store again. Meanwhile it is NOT READY, and keeps its reservations and modes.
func (d *Disk) Detach(ctx context.Context) error {
	d.mu.Lock()
	m := d.view.medium
	d.change(func(v *view) { v.medium = nil })
	d.abortIf(func(*Task) bool { return true })
	d.unlock()
	if m == nil {
		return nil
	}

	result := make(chan error, 1)
	go func() {
		d.waitUntil(func() bool { return d.onlyCopiesLeft() && d.measuring == 0 })
		result <- m.close()
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the store is still busy: %w", context.Cause(ctx))
	}
}

func (d *Disk) currentView() *view {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.view
}

// change replaces the view with an edited copy. The lock is held.
func (d *Disk) change(edit func(*view)) {
	next := *d.view
	edit(&next)
	d.view = &next
}

// flushIfCacheEnded flushes behind the writes in flight, since hosts stop doing so once the cache is off. The lock is held.
func (d *Disk) flushIfCacheEnded(before *view) {
	if before.cachesWrites() && !d.view.cachesWrites() && d.view.medium != nil {
		// Unlike an ORDERED task, an atomic one holds no query while the store hangs.
		flush := &command{flags: usesMedium | atomicAccess, access: anyone, lane: ioLane, run: synchronizeCache}
		d.add(&Task{blocks: extent{0, d.view.capacity}, Done: func() {}, unit: &unit{disk: d}, command: flush, view: d.view})
		d.release()
	}
}
