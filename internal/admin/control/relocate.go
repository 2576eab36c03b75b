package control

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"time"

	"github.com/srptd/srptd/internal/admin/errcode"
)

// The move of a disk to another store lasts as long as its connection:
//
//	client   the request
//	daemon   {"copied": …}, a few times a second, and then {"prepared": true} once the destination has the whole disk
//	client   applies the new path, on another connection, and then closes its side of this one
//	daemon   its final reply, once it has let go of the store that is not the disk's
//
// A client that gives up or dies closes its side too. The disk then stays where it is, unless that apply was stored.
const commandRelocate = "relocate"

// ErrGivenUp is why a move's context ends when its client has closed its side.
var ErrGivenUp = errors.New("the command has ended")

// Relocate asks a daemon to copy a disk to another store, and to keep that up to date.
type Relocate struct {
	Disk           string `json:"disk"`
	Path           string `json:"path"` // absolute
	BytesPerSecond int64  `json:"bytes_per_second,omitempty"`
	DryRun         bool   `json:"dry_run,omitempty"`
}

// Relocated says what a move did, or in a dry run would do.
type Relocated struct {
	Reloaded
	Moved bool `json:"moved,omitempty"` // the destination is the disk's store
	// SourceGone says that the old path no longer led to the disk's store.
	SourceGone bool `json:"source_gone,omitempty"`
	// Unfinished says that the destination has the data of an earlier move of this disk, and no other.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Copied is how far a move has got, in bytes. Total is an estimate.
type Copied struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// Relocator is a [Daemon] that can move its disks.
type Relocator interface {
	// Relocate reports its progress, and calls prepared at most once. It returns when the move has been applied, has failed, or ctx has ended.
	Relocate(ctx context.Context, r Relocate, progress func(Copied), prepared func()) (Relocated, error)
}

// Relocate calls install once the destination is ready to be the disk's path. If ctx ends before that, the move is given up.
func (c Client) Relocate(ctx context.Context, move Relocate, progress func(Copied), install func()) (Relocated, error) {
	const unlimited = math.MaxInt64
	r, err := c.converse(context.WithoutCancel(ctx), unlimited, request{Command: commandRelocate, Relocate: move}, func(conn net.Conn, replies *json.Decoder) (reply, error) {
		finish := func() {
			if socket, ok := conn.(*net.UnixConn); ok { // no other connection may carry a move
				_ = socket.CloseWrite() // if the daemon has gone, reading says so
			}
		}
		stop := context.AfterFunc(ctx, finish)
		defer stop()
		for {
			var r reply
			_ = conn.SetReadDeadline(time.Now().Add(reloadTimeout))
			switch err := replies.Decode(&r); {
			case err != nil || r.Copied == nil && !r.Prepared:
				return r, err
			case r.Copied != nil:
				progress(*r.Copied)
			case stop():
				install()
				finish()
			}
		}
	})
	return r.Relocated, err
}

func answerRelocate(d Daemon, move Relocate, conn net.Conn) (Relocated, error) {
	relocator, can := d.(Relocator)
	if !can {
		return Relocated{}, errcode.Invalid.Errorf("a disk is moved on its own server")
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	_ = conn.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel(ErrGivenUp)
	}()
	send := func(r reply) {
		_ = conn.SetWriteDeadline(time.Now().Add(clientTimeout))
		if err := json.NewEncoder(conn).Encode(r); err != nil {
			cancel(errors.New("the command has died or is suspended"))
		}
	}
	return relocator.Relocate(ctx, move, func(c Copied) { send(reply{Copied: &c}) }, func() { send(reply{Prepared: true}) })
}
