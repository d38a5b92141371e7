package operate

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientprom"
)

func commandName(i int) string { return fmt.Sprintf("service%d.get", i) }

// forSizes runs fn on registries whose commands are each their own group, the
// costliest case, and have each been called.
func forSizes(b *testing.B, fn func(b *testing.B, reg *command.Registry, n int)) {
	for _, n := range []int{10, 1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			reg := command.NewRegistry()
			for i := range n {
				cmd := emptyCommand(reg, commandName(i), nil)
				for range 1 + i%50 {
					command.Must(cmd.Execute(context.Background(), 0))
				}
			}
			b.ReportAllocs()
			fn(b, reg, n)
		})
	}
}

func gatherer(reg *command.Registry) *prometheus.Registry {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(resilientprom.NewCollector(reg))
	return metrics
}

// BenchmarkScrape is a whole scrape over loopback, as text and with gzip, which is
// what Prometheus asks for. The body is read and not unpacked.
func BenchmarkScrape(b *testing.B) {
	forSizes(b, func(b *testing.B, reg *command.Registry, _ int) {
		server := httptest.NewServer(promhttp.HandlerFor(gatherer(reg), promhttp.HandlerOpts{}))
		defer server.Close()
		req := command.Must(http.NewRequest(http.MethodGet, server.URL, nil))
		req.Header.Set("Accept-Encoding", "gzip")
		for b.Loop() {
			resp, err := server.Client().Do(req)
			require.NoError(b, err)
			require.Equal(b, http.StatusOK, resp.StatusCode)
			command.Must(io.Copy(io.Discard, resp.Body))
			resp.Body.Close()
		}
	})
}

// BenchmarkGather is the part of a scrape before its encoding.
func BenchmarkGather(b *testing.B) {
	forSizes(b, func(b *testing.B, reg *command.Registry, _ int) {
		for metrics := gatherer(reg); b.Loop(); {
			command.Must(metrics.Gather())
		}
	})
}

// BenchmarkDuringScrapes times each call, while 1,000 commands are scraped
// without a pause and while they are not. Run it on two CPUs or more.
func BenchmarkDuringScrapes(b *testing.B) {
	for _, scraping := range []bool{false, true} {
		b.Run(fmt.Sprint("scraping=", scraping), func(b *testing.B) {
			reg := command.NewRegistry()
			for i := range 1000 {
				emptyCommand(reg, commandName(i), nil)
			}
			cmd, metrics := emptyCommand(reg, commandName(0), nil), gatherer(reg)
			ctx, done := b.Context(), make(chan struct{})
			b.Cleanup(func() { <-done })
			go func() {
				defer close(done)
				for scraping && ctx.Err() == nil {
					command.Must(metrics.Gather())
				}
			}()
			var took []time.Duration
			for b.Loop() {
				began := time.Now()
				command.Must(cmd.Execute(context.Background(), 0))
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)/2]), "p50-ns")
			b.ReportMetric(float64(took[len(took)*999/1000]), "p99.9-ns")
		})
	}
}
