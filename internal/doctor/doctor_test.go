package doctor_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/srptd/srptd/internal/admin/control"
	"github.com/srptd/srptd/internal/config"
	"github.com/srptd/srptd/internal/doctor"
	"github.com/srptd/srptd/internal/host"
	"github.com/srptd/srptd/internal/host/blockdev"
	"github.com/srptd/srptd/internal/host/multipath"
	"github.com/srptd/srptd/internal/sys/ibsrp"
	"github.com/srptd/srptd/internal/sys/sysfs"
)

// machine is a folder with sys, proc and dev in it. It starts with one active InfiniBand port.
type machine struct {
	doctor.Machine
	t         *testing.T
	place     doctor.FileSystem
	multipath multipathd
	attached  host.Report
}

const port1, port2 = "sys/class/infiniband/mlx5_0/ports/1/", "sys/class/infiniband/mlx5_0/ports/2/"

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, Machine: doctor.Machine{Root: sysfs.Dir(t.TempDir())}}
	m.write("sys/class/infiniband/mlx5_0/node_type", "1: CA")
	m.addPort(port1, "InfiniBand", "4: ACTIVE")
	return m
}

func (m *machine) path(name string) string { return string(m.Root.In(name)) }

// write takes pairs of a file and its text.
func (m *machine) write(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		check(m.t, errors.Join(os.MkdirAll(filepath.Dir(m.path(pair[0])), 0o700), os.WriteFile(m.path(pair[0]), []byte(pair[1]+"\n"), 0o600)))
	}
}

func (m *machine) remove(name string) { check(m.t, os.RemoveAll(m.path(name))) }

func (m *machine) addPort(port, layer, state string) {
	m.write(port+"link_layer", layer, port+"state", state, port+"lid", "0x1", port+"sm_lid", "0x1", port+"sm_sl", "0", port+"cap_mask", "0x0")
}

func (m *machine) files() map[string]string {
	files := map[string]string{}
	check(m.t, filepath.WalkDir(m.path(""), func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path) // a folder has none
		files[path] = string(text)
		return err
	}))
	return files
}

// scene is a change to a healthy machine, and all the findings that it must bring about. Each has pieces of "severity check: message => cure", between stars.
type scene struct {
	change func(*machine)
	want   []string
}

func play(t *testing.T, healthy func(*testing.T) *machine, scenes map[string]scene) {
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			m := healthy(t)
			s.change(m)
			before, report := m.files(), m.Examine()
			if len(report.Findings) != len(s.want) {
				t.Fatalf("found %q, want %q", report.Findings, s.want)
			}
			for i, f := range report.Findings {
				got := fmt.Sprintf("%s %s: %s => %s", f.Severity, f.Check, f.Message, f.Cure)
				lacks := func(piece string) bool { return !strings.Contains(got, piece) }
				if slices.ContainsFunc(strings.Split(s.want[i], "*"), lacks) || f.Cure == "" || slices.Contains(report.Passed, f.Check) {
					t.Errorf("found %q, want %q; passed %q", got, s.want[i], report.Passed)
				}
			}
			if sick := slices.ContainsFunc(s.want, func(w string) bool { return strings.HasPrefix(w, "problem") }); report.Healthy == sick {
				t.Errorf("healthy is %v", report.Healthy)
			}
			if !maps.Equal(before, m.files()) {
				t.Error("the examination changed a file")
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func limits(lockedMemory string) string {
	return fmt.Sprintf("Limit                     Soft Limit           Hard Limit           Units\nMax locked memory         %-20s unlimited            bytes", lockedMemory)
}

func (m *machine) configure(listeners string) {
	m.write("srptd.hcl", `state_dir = "state"`+"\n"+listeners+`
disk "a" { path = "/srv/a.img" }
target "t" {
  initiator "db1" {
    any  = true
    luns = { 0 = "a" }
  }
}`)
	if m.Server.Config, m.Server.ConfigErr = config.Load(m.path("srptd.hcl")); m.Server.ConfigErr != nil {
		m.Server.Config = nil
	} else {
		m.Server.Config.Warnings = nil
	}
}

func (m *machine) stop() { m.Server.Status, m.Server.StatusErr = nil, control.ErrNotRunning }

func healthyServer(t *testing.T) *machine {
	m := newMachine(t)
	m.write("sys/class/infiniband_verbs/abi_version", "6", "sys/class/infiniband_mad/abi_version", "5", "sys/class/misc/rdma_cm/dev", "", "sys/class/misc/srptd_dm/dev", "",
		"dev/infiniband/rdma_cm", "", "dev/srptd_dm", "", "proc/sys/fs/aio-nr", "128", "proc/sys/fs/aio-max-nr", "65536",
		"proc/7/limits", limits("unlimited"), "proc/7/status", "CapPrm:\t000001ffffffffff\nCapEff:\t0000000000000000", "proc/self/limits", limits("8388608"))
	m.place = doctor.FileSystem{Writable: true, Free: 1 << 30}
	m.Server = &doctor.Server{
		Status: &control.Status{PID: 7, Time: time.Unix(10000, 0)}, HasVerbs: true, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")},
		FileSystem: func(string) (doctor.FileSystem, error) { return m.place, nil },
	}
	m.configure(`listen "ib" {}`)
	return m
}

func TestAServer(t *testing.T) {
	hidden := []control.Port{{Device: "mlx5_0", Port: 1, LinkLayer: "InfiniBand", State: "ACTIVE", Problem: "the bit was cleared"}}
	play(t, healthyServer, map[string]scene{
		"healthy":      {func(*machine) {}, nil},
		"a wrong file": {func(m *machine) { m.configure(`listen "ibb" {}`) }, []string{"problem configuration*srptd.hcl:2*srptd check"}},
		"no listener":  {func(m *machine) { m.configure("") }, []string{"problem configuration: there is no listener"}},
		"no cgo":       {func(m *machine) { m.Server.HasVerbs = false }, []string{"problem configuration*without cgo"}},
		"not applied":  {func(m *machine) { m.Server.Status.ConfigDiffers = true }, []string{"warning configuration*reload --dry-run"}},
		"only tcp needs nothing": {func(m *machine) {
			m.configure(`listen "tcp" { address = "192.0.2.1:5555" }`)
			m.remove("sys")
			m.remove("proc/7")
			m.Server.HasVerbs = false
		}, nil},

		"no rdma_ucm": {func(m *machine) { m.remove("sys/class/misc/rdma_cm") }, []string{"problem modules*modprobe rdma_ucm"}},
		"no ib_umad":  {func(m *machine) { m.remove("sys/class/infiniband_mad") }, []string{"problem modules*modprobe ib_umad"}},
		"no srptd_dm": {func(m *machine) { m.remove("sys/class/misc/srptd_dm"); m.Server.Status.Ports = hidden }, []string{"warning modules*srptd-dkms*modprobe srptd_dm"}},
		"a container": {func(m *machine) { m.remove("dev/infiniband") }, []string{"problem modules*/dev/infiniband/rdma_cm is missing*container"}},
		"no adapter":  {func(m *machine) { m.remove("sys/class/infiniband") }, []string{"problem adapters*no RDMA adapter"}},
		"only RoCE":   {func(m *machine) { m.addPort(port1, "Ethernet", "4: ACTIVE") }, []string{`problem adapters*listen "rdma"`}},
		"renamed":     {func(m *machine) { m.configure(`listen "ib" { devices = ["ib0"] }`) }, []string{`problem adapters*"ib0"*mlx5_0:1`}},

		"its only port is down": {func(m *machine) { m.write(port1+"state", "1: DOWN") }, []string{"problem adapters: port mlx5_0:1 is down*cable"}},
		"a spare port is down":  {func(m *machine) { m.addPort(port2, "InfiniBand", "1: DOWN") }, []string{"warning adapters: port mlx5_0:2 is down"}},
		"a port that no listener has": {func(m *machine) {
			m.addPort(port2, "InfiniBand", "2: INIT")
			m.configure(`listen "ib" { devices = ["mlx5_0:1"] }`)
		}, nil},
		"no subnet manager": {func(m *machine) { m.write(port1+"state", "2: INIT") }, []string{"problem subnet_manager*mlx5_0:1*opensm"}},
		"ib_srpt":           {func(m *machine) { m.write("sys/module/ib_srpt/refcnt", "0"); m.Server.Status.Ports = hidden }, []string{"problem ib_srpt*modprobe -r ib_srpt"}},
		"after ib_srpt":     {func(m *machine) { m.Server.Status.Ports = hidden }, []string{"warning listeners*the bit was cleared*srptd reload"}},

		"little locked memory": {func(m *machine) { m.write("proc/7/limits", limits("65536")) }, []string{"problem locked_memory: the daemon*64KiB*1GiB*LimitMEMLOCK"}},
		"enough locked memory": {func(m *machine) { m.write("proc/7/limits", limits("1073741824")) }, nil},
		"CAP_IPC_LOCK": {func(m *machine) {
			m.write("proc/7/limits", limits("65536"), "proc/7/status", "CapEff:\t0000000000004000")
		}, nil},
		"a hidden process": {func(m *machine) { m.remove("proc/7") }, []string{"warning locked_memory: not checked"}},
		"stopped":          {(*machine).stop, []string{"warning locked_memory*started from here*8MiB", "problem daemon*systemctl start srptd"}},
		"AIO is used up":   {func(m *machine) { m.write("proc/sys/fs/aio-nr", "65000") }, []string{"warning aio*65000*fs.aio-max-nr=1048576"}},
		"no AIO":           {func(m *machine) { m.remove("proc/sys/fs") }, []string{"warning aio*CONFIG_AIO"}},

		"a damaged seed":   {func(m *machine) { m.write("state/seed", "srptd-seed 2 00") }, []string{"problem state_dir*seed is damaged*backup"}},
		"a damaged record": {func(m *machine) { m.write("state/record", "junk") }, []string{"problem state_dir*record is damaged*backup"}},
		"state in memory":  {func(m *machine) { m.place.InMemory = true }, []string{"problem state_dir*reboot"}},
		"read-only state":  {func(m *machine) { m.place.ReadOnly = true }, []string{"problem state_dir*read-only"}},
		"full state": {func(m *machine) { m.place.Free, m.Server.Status.StateProblem = 4096, "no space left" },
			[]string{"problem state_dir*no space left", "warning state_dir*4KiB*9MiB"}},

		"a foreign address": {func(m *machine) {
			m.configure(`listen "rdma" { address = "192.0.2.2:5555" }`)
			m.Server.Status.Listeners = []control.Listener{{Address: "rdma://192.0.2.2:5555", Problem: "no adapter"}}
		}, []string{"problem listeners*192.0.2.2*ip address"}},
		"a waiting listener": {func(m *machine) {
			m.Server.Status.Listeners = []control.Listener{{Address: "ib", Problem: "no adapter"}, {Address: "tcp://127.0.0.1:1", Listening: true}}
		}, []string{"problem listeners*ib is waiting: no adapter"}},
		"disks": {func(m *machine) {
			m.Server.Status.Holds = []control.Hold{{Kind: "lost_file", Disk: "held"}, {Kind: "stale_device", Peer: "192.0.2.7", LUN: new(uint16(3))}, {Kind: "write_through", LUN: new(uint16(0))}}
			m.Server.Status.Disks = []control.Disk{{Name: "good", Ready: true}, {Name: "held", Problem: "held"}, {Name: "gone", Problem: "no such file"}, {Name: "hung", Ready: true, Problem: "waited"}}
		}, []string{"problem disks*srptd lift held", "problem disks: LUN 3 of host 192.0.2.7", "warning disks*write_through", `problem disks*"gone" is not ready: no such file`, `problem disks*"hung" is in trouble`}},
		"a refused change": {func(m *machine) {
			m.Server.Status.Holds, m.Server.Status.Disks = []control.Hold{{Kind: "stale_store", Disk: "good"}}, []control.Disk{{Name: "good", Ready: true}}
		}, []string{"warning disks*srptd reload"}},
		"logins": {func(m *machine) {
			s := m.Server.Status
			refused := func(peer, cause string, ago time.Duration) control.Refusal {
				return control.Refusal{Peer: peer, Cause: cause, Time: s.Time.Add(-ago)}
			}
			s.Refusals = []control.Refusal{
				refused("long ago", "access_denied", time.Hour), refused("scanner", "handshake", 0), refused("let in since", "access_denied", time.Minute),
				refused("stranger", "access_denied", time.Second), refused("stranger", "access_denied", 0),
			}
			s.Sessions = []control.Session{{Peer: "let in since", Since: s.Time}}
			s.Targets = []control.Target{{Name: "t", Initiators: []control.Initiator{{Name: "away"}, {Name: "empty", Paths: 1}}}}
		}, []string{"warning logins*stranger*srptd host add", `warning logins*"empty"*srptd map`}},
	})
}

func TestACheckThatHangsIsAFinding(t *testing.T) {
	m := healthyServer(t)
	synctest.Test(t, func(t *testing.T) {
		answer := make(chan doctor.FileSystem)
		defer close(answer)
		m.Server.FileSystem = func(string) (doctor.FileSystem, error) { return <-answer, nil }
		if r := m.Examine(); r.Healthy || len(r.Findings) != 1 || r.Findings[0].Check != "state_dir" || !slices.Contains(r.Passed, "disks") {
			t.Errorf("got %+v", r)
		}
	})
}

// multipathd has only the method that changes nothing.
type multipathd struct {
	host.Multipath
	queueing map[string]bool
	err      error
}

func (d *multipathd) Queueing() (map[string]bool, error) { return d.queueing, d.err }

// logIn adds a session of another program's with one path to the disk 36001, and Linux's default timers.
func (m *machine) logIn(number int, device string) {
	scsiHost := fmt.Sprintf("sys/class/scsi_host/host%d/", number)
	lun := fmt.Sprintf("%sdevice/target%[2]d:0:0/%[2]d:0:0:0/", scsiHost, number)
	m.write(scsiHost+"id_ext", "0x1", scsiHost+"ioc_guid", "0xab", scsiHost+"local_ib_device", "mlx5_0", scsiHost+"local_ib_port", "1",
		lun+"wwid", "naa.6001", lun+"block/"+device+"/dev", "", "sys/class/block/"+device+"/size", "2048", remotePort(number)+"state", "running")
	m.setTimers(number, "10", "15", "600")
}

func remotePort(number int) string {
	return fmt.Sprintf("sys/class/srp_remote_ports/port-%d:1/", number)
}

func (m *machine) setTimers(number int, reconnect, failIO, loseDevice string) {
	port := remotePort(number)
	m.write(port+"reconnect_delay", reconnect, port+"fast_io_fail_tmo", failIO, port+"dev_loss_tmo", loseDevice)
}

// addPath gives the disk a second path, and puts those devices in a map that queues.
func (m *machine) addPath(mapped ...string) {
	m.logIn(3, "sdc")
	m.setTimers(3, "1", "180", "off")
	for _, device := range mapped {
		m.write("sys/class/block/"+device+"/holders/dm-0", "", "sys/class/block/dm-0/dm/uuid", "mpath-36001", "sys/class/block/dm-0/dm/name", "mpatha")
		m.multipath = multipathd{queueing: map[string]bool{"36001": true}}
	}
}

func (m *machine) addQuickPath(mapped ...string) {
	m.addPath(mapped...)
	m.setTimers(2, "1", "0", "off")
	m.setTimers(3, "2", "5", "off")
}

func healthyHost(t *testing.T) *machine {
	m := newMachine(t)
	m.write("sys/class/infiniband_srp/srp-mlx5_0-1/port", "1", "proc/9/cmdline", "/usr/bin/srptd\x00attach\x00--keep\x00", "proc/10/cmdline", "man\x00iwpmd\x00")
	m.logIn(2, "sdb")
	m.setTimers(2, "1", "180", "off")
	m.multipath.err, m.attached.Disks = multipath.ErrNotRunning, []host.Disk{{Name: "a", State: host.Ready}, {Name: "b", State: host.Detached}}
	sys := m.Root.In("sys")
	kernel := &host.Host{Initiator: ibsrp.Initiator{Sysfs: sys}, Devices: blockdev.Devices{Sysfs: sys}, Multipath: &m.multipath}
	m.Host = &doctor.Host{Survey: kernel.Survey, Attached: func() (host.Report, error) { return m.attached, nil }}
	return m
}

func TestAHost(t *testing.T) {
	const siw = "sys/class/infiniband/siw0/node_type"
	play(t, healthyHost, map[string]scene{
		"healthy":           {func(*machine) {}, nil},
		"no ib_srp":         {func(m *machine) { m.remove("sys/class/infiniband_srp") }, []string{"problem modules*modprobe ib_srp"}},
		"no subnet manager": {func(m *machine) { m.write(port1+"state", "2: INIT") }, []string{"problem subnet_manager"}},
		"iWARP":             {func(m *machine) { m.write(siw, "4: RNIC") }, nil},
		"iwpmd":             {func(m *machine) { m.write(siw, "4: RNIC", "proc/11/cmdline", "/usr/sbin/iwpmd\x00--systemd\x00") }, []string{"warning iwpmd"}},
		"a lost connection": {func(m *machine) { m.write(remotePort(2)+"state", "blocked", remotePort(2)+"failed_reconnects", "4") }, []string{"problem paths: host2*4 times"}},

		"Linux's timers": {func(m *machine) { m.setTimers(2, "10", "15", "600") },
			[]string{"warning timeouts*host2*fails I/O after 15 s, and removes its devices after 600 s*port-2:1*echo 180 >fast_io_fail_tmo"}},
		"no reconnecting":  {func(m *machine) { m.setTimers(2, "off", "200", "off") }, []string{"warning timeouts*does not reconnect"}},
		"waiting for ever": {func(m *machine) { m.setTimers(2, "1", "off", "off") }, nil},
		"changed timers of our own": {func(m *machine) {
			m.write("sys/class/scsi_host/host2/comp_vector", fmt.Sprint(5<<28))
			m.setTimers(2, "1", "5", "off")
		}, []string{"warning timeouts*=> run `srptd attach`"}},

		"multipath":      {func(m *machine) { m.addQuickPath("sdb", "sdc") }, nil},
		"slow multipath": {func(m *machine) { m.addPath("sdb", "sdc"); m.setTimers(3, "1", "off", "off") }, []string{"warning timeouts*host2*other paths for 180 s*echo 0 >fast_io", "warning timeouts*host3*other paths =>"}},
		"no multipathd":  {func(m *machine) { m.addPath() }, []string{"warning multipath*enable --now multipathd"}},
		"no map":         {func(m *machine) { m.addPath(); m.multipath.err = nil }, []string{"warning multipath*sdb, sdc*multipath -a 36001"}},
		"half a map":     {func(m *machine) { m.addQuickPath("sdb") }, []string{"warning multipath*mpatha*add path sdc"}},
		"no queueing":    {func(m *machine) { m.addPath("sdb", "sdc"); m.multipath.queueing = nil }, []string{"warning multipath*no_path_retry queue"}},
		"a standby": {func(m *machine) {
			m.write("sys/class/scsi_host/host2/device/target2:0:0/2:0:0:0/access_state", "standby")
		},
			[]string{"problem multipath*multipathd is not running"}},

		"a missing disk": {func(m *machine) {
			m.attached.Problems, m.attached.Disks[0].State = []string{"192.0.2.1 does not answer"}, host.Missing
		}, []string{"warning attached: 192.0.2.1 does not answer", `problem attached: disk "a" is missing`}},
		"no service": {func(m *machine) { m.write("proc/9/cmdline", "srptd\x00attach\x00") }, []string{"warning attached*enable --now srptd-host"}},
	})
}
