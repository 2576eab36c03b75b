package daemon

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/srptd/srptd/internal/daemon/disk"
)

// collector reads the daemon's own counters at each scrape, so that metrics cost the data path nothing.
// Its labels come from the configuration, the adapters or a fixed set, and never from a peer.
type collector struct{ *Daemon }

// Describe declares nothing, since disks and targets come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

type samples chan<- prometheus.Metric

type labels = prometheus.Labels

func (out samples) add(kind prometheus.ValueType, name, help string, value float64, with labels) {
	desc := prometheus.NewDesc("srptd_"+name, help, nil, with)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	out.send(desc, metric, err)
}

func (out samples) send(desc *prometheus.Desc, metric prometheus.Metric, err error) {
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	out <- metric
}

func (out samples) counter(name, help string, value uint64, with labels) {
	out.add(prometheus.CounterValue, name, help, float64(value), with)
}

func (out samples) gauge(name, help string, value int64, with labels) {
	out.add(prometheus.GaugeValue, name, help, float64(value), with)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func (c collector) Collect(to chan<- prometheus.Metric) {
	out, now := samples(to), c.state()
	out.gauge("build_info", "Always 1.", 1, labels{"version": c.version})
	for result, n := range map[string]uint64{"applied": c.reloadsApplied.Load(), "refused": c.reloadsRefused.Load()} {
		out.counter("reloads_total", "Reloads, by result.", n, labels{"result": result})
	}
	for _, l := range now.listeners {
		out.gauge("listener_up", "Whether the listener takes logins.", oneIf(l.open != nil), labels{"listener": l.bound().String()})
	}
	for name, d := range now.disks {
		out.disk(name, d.Status())
	}
	c.collectSessions(out, now)
	c.collectDiscovery(out)
}

func (out samples) disk(name string, status disk.Status) {
	stats, ofDisk := status.Stats, labels{"disk": name}
	out.gauge("disk_ready", "Whether hosts can use the disk.", oneIf(status.State == disk.Ready), ofDisk)
	out.gauge("disk_size_bytes", "The size that hosts see.", stats.Size, ofDisk)
	out.gauge("disk_commands_in_flight", "Commands that have started and not finished.", int64(stats.InFlight), ofDisk)
	for kind, c := range countersByKind(stats) {
		with := labels{"disk": name, "kind": kind}
		out.counter("disk_commands_total", "Finished commands.", c.Commands, with)
		out.counter("disk_bytes_total", "Data moved to or from hosts.", c.Bytes, with)
		out.counter("disk_errors_total", "Commands that failed, without unit attentions and miscompares.", c.Errors, with)
		buckets := map[float64]uint64{}
		for _, b := range c.Latency {
			buckets[b.UpTo.Seconds()] = b.Commands
		}
		desc := prometheus.NewDesc("srptd_disk_command_duration_seconds", "Time in the disk, without the transfer over the fabric.", nil, with)
		histogram, err := prometheus.NewConstHistogram(desc, c.Commands, c.Time.Seconds(), buckets)
		out.send(desc, histogram, err)
	}
}

func (c collector) collectSessions(out samples, now *state) {
	status := c.srp.Status()
	sessions, channels := map[string]int64{}, map[string]int64{}
	for _, s := range status.Sessions {
		sessions[s.Target]++
		channels[s.Target] += int64(len(s.Channels))
	}
	for _, t := range now.config.Targets {
		out.gauge("sessions", "Hosts that are logged in.", sessions[t.Name], labels{"target": t.Name})
		out.gauge("channels", "Open connections.", channels[t.Name], labels{"target": t.Name})
	}
	for cause, n := range status.RefusalsByCause {
		out.counter("logins_refused_total", "Refused logins, by cause.", n, labels{"cause": cause})
	}
	out.gauge("buffer_used_bytes", "Buffer memory that commands hold.", status.BufferBytesUsed, nil)
	out.gauge("buffer_mapped_bytes", "Buffer memory taken from the system.", status.BufferBytesMapped, nil)
}

func (c collector) collectDiscovery(out samples) {
	requests := c.advertiser.Requests()
	for result, n := range map[string]uint64{"answered": requests.Answered, "refused": requests.Refused, "unsent": requests.Unsent} {
		out.counter("dm_requests_total", "Device Management requests, by result.", n, labels{"result": result})
	}
	for _, p := range c.advertiser.Ports() {
		out.gauge("port_discoverable", "Whether hosts can discover the port.", oneIf(p.Discoverable), labels{"port": fmt.Sprintf("%s:%d", p.Device, p.Number)})
	}
}
