package discover

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// The values of Service.Connection.
const (
	newlyConnected   = "connected"
	alreadyConnected = "already connected"
	connectFailed    = "failed"
)

// session is what the kernel's initiator allows one of.
type session struct {
	device, port, idExt, iocGUID string
}

// Connect logs the kernel's initiator in to each target in r, from the port that
// found it, unless that port has a session with it. It records the outcomes in
// r, and fails if a target is left without a session from a port that found it.
func (h Host) Connect(ctx context.Context, r *Result) error {
	connected := h.sessions()
	wanted := map[session]bool{}
	for u, s := range r.targets {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		key := session{u.Device, fmt.Sprint(u.Port), fmt.Sprintf("0x%016x", s.idExt), fmt.Sprintf("0x%016x", s.iocGUID)}
		wanted[key] = true
		if connected[key] {
			s.Connection = alreadyConnected
			continue
		}
		err := h.addTarget(u, s.LoginString)
		s.Connection = h.outcome(key, err)
		if connected[key] = s.Connection != connectFailed; !connected[key] {
			r.Problems = append(r.Problems, Problem{Device: u.Device, Port: u.Port, Peer: s.LoginString, Message: explainLogin(err)})
		}
	}
	failed := 0
	for key := range wanted {
		if !connected[key] {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d logins failed", failed, len(wanted))
	}
	return nil
}

// outcome judges add_target's answer. EEXIST comes if another program was quicker, but also from a session that is ending.
func (h Host) outcome(key session, err error) string {
	switch {
	case err == nil:
		return newlyConnected
	case errors.Is(err, syscall.EEXIST) && h.sessions()[key]:
		return alreadyConnected
	}
	return connectFailed
}

func (h Host) sessions() map[session]bool {
	sessions := map[session]bool{}
	hosts, _ := os.ReadDir(h.path("class/scsi_host")) // missing on a machine without SCSI
	for _, host := range hosts {
		read := func(name string) string { return h.read("class/scsi_host", host.Name(), name) }
		sessions[session{read("local_ib_device"), read("local_ib_port"), read("id_ext"), read("ioc_guid")}] = true
	}
	return sessions
}

func (h Host) addTarget(u Unit, login string) error {
	if u.source.IsValid() {
		// Otherwise the routing table might choose another adapter.
		login += fmt.Sprintf(",src=[%s]", u.source)
	}
	f, err := os.OpenFile(h.path("class/infiniband_srp", fmt.Sprintf("srp-%s-%d", u.Device, u.Port), "add_target"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(login + "\n")
	return errors.Join(err, f.Close())
}

func explainLogin(err error) string {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "the ib_srp module is not loaded: run `modprobe ib_srp`"
	case errors.Is(err, fs.ErrPermission):
		return "only root can log the kernel's initiator in: run as root"
	case errors.Is(err, syscall.EEXIST):
		return "an earlier login to this target is still ending: try again"
	case errors.Is(err, syscall.ECONNRESET):
		return "the target refused the login: check that it allows this host; its log and dmesg have the reason"
	}
	return fmt.Sprintf("%v: dmesg has the reason", err)
}

func (h Host) path(elem ...string) string {
	return filepath.Join(string(h.Sysfs), filepath.Join(elem...))
}

// read returns a sysfs attribute, or nothing if there is no such attribute.
func (h Host) read(elem ...string) string {
	b, _ := os.ReadFile(h.path(elem...))
	return strings.TrimSpace(string(b))
}
