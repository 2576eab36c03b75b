package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sys/unix"

	"github.com/srptd/srptd/internal/config"
)

const (
	httpTimeout        = 30 * time.Second
	maxHTTPHeader      = 16 << 10
	maxScrapesAtOnce   = 8
	maxHTTPConnections = 64 // so that scrapers cannot use up the descriptors that hosts need
)

// metricsEndpoint serves /metrics and /healthz. A nil one is off.
type metricsEndpoint struct {
	listener net.Listener
	server   *http.Server
}

func (d *Daemon) openMetrics(address netip.AddrPort) (*metricsEndpoint, error) {
	network := "tcp"
	if address.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would take in IPv6
	}
	listener, err := (&net.ListenConfig{Control: freeBind}).Listen(context.Background(), network, address.String())
	if err != nil {
		return nil, fmt.Errorf("metrics: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{d}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapesAtOnce}))
	mux.HandleFunc("GET /healthz", d.health)
	return &metricsEndpoint{listener, &http.Server{
		Handler: mux, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, MaxHeaderBytes: maxHTTPHeader,
		ConnState: limitConnections(), ErrorLog: d.log.StandardLogger(nil),
	}}, nil
}

// freeBind lets a socket of either family have an address that no interface has yet, as early in a boot.
func freeBind(_, _ string, socket syscall.RawConn) error {
	var err error
	controlErr := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1) })
	return errors.Join(controlErr, err)
}

func limitConnections() func(net.Conn, http.ConnState) {
	var open atomic.Int64
	return func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			if open.Add(1) > maxHTTPConnections {
				_ = conn.Close()
			}
		case http.StateClosed:
			open.Add(-1)
		}
	}
}

func (m *metricsEndpoint) serve() {
	go func() { _ = m.server.Serve(m.listener) }()
}

func (m *metricsEndpoint) address() netip.AddrPort {
	return m.listener.Addr().(*net.TCPAddr).AddrPort()
}

func (m *metricsEndpoint) close() {
	if m != nil {
		_ = m.server.Close()
		_ = m.listener.Close()
	}
}

func (d *Daemon) prepareMetrics(tx *transaction, address netip.AddrPort) (err error) {
	now := d.state()
	old := now.metrics
	if address == now.config.Metrics && old != nil {
		tx.next.metrics = old
		return nil
	}
	if old != nil && config.AddressesOverlap(address, old.address()) {
		old.close()
		tx.onFailure(func() { d.reopenMetrics(old.address()) })
	}
	tx.onCommit(old.close)
	if !address.IsValid() {
		return nil
	}
	if tx.next.metrics, err = d.openMetrics(address); err != nil {
		return err
	}
	tx.onFailure(tx.next.metrics.close)
	tx.onCommit(tx.next.metrics.serve)
	return nil
}

func (d *Daemon) reopenMetrics(address netip.AddrPort) {
	next := *d.state()
	var err error
	if next.metrics, err = d.openMetrics(address); err != nil {
		d.log.Error("could not open the metrics address again", "error", err)
	} else {
		next.metrics.serve()
	}
	d.current.Store(&next)
}
