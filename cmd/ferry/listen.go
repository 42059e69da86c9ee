package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel"
)

const (
	requestTimeout = 30 * time.Second

	// maxScrapes bounds the load on the store, since each scrape counts the backlog.
	maxScrapes = 4
)

// A monitor is what --listen serves: metrics, liveness and readiness.
type monitor struct {
	*ferryotel.Telemetry
	listener net.Listener
	registry *prometheus.Registry
	provider *metric.MeterProvider
	server   http.Server
}

// listenAddress puts a bare port, or one with no host, on loopback.
func listenAddress(flag string) (string, error) {
	if !strings.Contains(flag, ":") {
		flag = ":" + flag
	}
	host, port, err := net.SplitHostPort(flag)
	if err != nil || port == "" || strings.Trim(port, "0123456789") != "" {
		return "", errors.New("it takes PORT or HOST:PORT")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// newMonitor takes its port at once, so that a bad one stops the relay before it starts.
func newMonitor(flag string) (*monitor, error) {
	address, err := listenAddress(flag)
	if err != nil {
		return nil, err
	}
	m := &monitor{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(m.registry), otelprometheus.WithoutScopeInfo(), otelprometheus.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	m.provider = metric.NewMeterProvider(metric.WithReader(exporter))
	if m.Telemetry, err = ferryotel.New(ferryotel.Config{MeterProvider: m.provider}); err != nil {
		return nil, err
	}
	m.listener, err = net.Listen("tcp", address)
	return m, err
}

// serve answers requests until close.
func (m *monitor) serve(relay *ferry.Relay, store ferry.Store, log *slog.Logger) error {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("metrics are incomplete", "error", err) }))
	if _, err := m.Observe(store); err != nil { // it ends with the provider
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	// A restart mends no outage of Kafka or of the store, so liveness ignores them.
	mux.Handle("GET /livez", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(relay.Health))
	m.server.Handler, m.server.ReadTimeout, m.server.WriteTimeout = mux, requestTimeout, requestTimeout
	m.server.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelWarn)

	log.Info("listening", "address", m.listener.Addr().String())
	go func() {
		if err := m.server.Serve(m.listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer listening", "error", err)
		}
	}()
	return nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, escape(oneLine(err.Error())), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func (m *monitor) close() {
	// Nothing is buffered for a scraper, so nothing can be lost here.
	_, _, _ = m.server.Close(), m.listener.Close(), m.provider.Shutdown(context.Background())
}
