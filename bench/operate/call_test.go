package operate

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilientotel"
	"github.com/resilient/resilient/integration/resilientprom"
	"github.com/resilient/resilient/integration/resilientslog"
)

var errDown = errors.New("down")

// emptyCommand has the default layers around a Run that only returns err.
func emptyCommand(reg *command.Registry, name string, err error) *command.Command[int, int] {
	return command.Must(command.New(reg, command.Spec[int, int]{
		Name: name, Run: func(context.Context, int) (int, error) { return 0, err },
		Settings: func(s *config.Settings) { s.Timeout.Inline = true },
	}))
}

func tracing(b *testing.B, sampler sdktrace.Sampler) *sdktrace.TracerProvider {
	p := sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithSyncer(tracetest.NewNoopExporter()))
	b.Cleanup(func() { _ = p.Shutdown(context.Background()) })
	return p
}

func traced(sampler sdktrace.Sampler) func(*testing.B, *command.Registry) {
	return func(b *testing.B, reg *command.Registry) {
		b.Cleanup(command.Must(resilientotel.Attach(reg, resilientotel.WithTracerProvider(tracing(b, sampler)), resilientotel.WithMeterProvider(nil))))
	}
}

var attachments = []struct {
	name   string
	attach func(*testing.B, *command.Registry)
}{
	{"nothing", func(*testing.B, *command.Registry) {}},
	{"prometheus", func(_ *testing.B, reg *command.Registry) {
		prometheus.NewRegistry().MustRegister(resilientprom.NewCollector(reg))
	}},
	{"slog", func(b *testing.B, reg *command.Registry) {
		b.Cleanup(resilientslog.Attach(reg, slog.New(slog.NewJSONHandler(io.Discard, nil))))
	}},
	{"subscriber", func(b *testing.B, reg *command.Registry) {
		sub := reg.Events().Subscribe()
		b.Cleanup(sub.Close)
		go func() {
			for range sub.C {
			}
		}()
	}},
	{"otel-metrics", func(b *testing.B, reg *command.Registry) {
		meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
		b.Cleanup(command.Must(resilientotel.Attach(reg, resilientotel.WithTracerProvider(nil), resilientotel.WithMeterProvider(meters))))
	}},
	{"span-unsampled", traced(sdktrace.NeverSample())},
	{"span-sampled", traced(sdktrace.AlwaysSample())},
}

func benchmarkCalls(b *testing.B, err error) {
	for _, a := range attachments {
		b.Run(a.name, func(b *testing.B) {
			reg := command.NewRegistry()
			a.attach(b, reg)
			cmd := emptyCommand(reg, "bench", err)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = cmd.Execute(context.Background(), 0)
			}
		})
	}
}

func BenchmarkCallHealthy(b *testing.B) { benchmarkCalls(b, nil) }

// In an outage nearly every call is rejected by the open circuit.
func BenchmarkCallOutage(b *testing.B) { benchmarkCalls(b, errDown) }

// BenchmarkCallSpanAlone is what the SDK takes for a span with no attributes.
func BenchmarkCallSpanAlone(b *testing.B) {
	tracer := tracing(b, sdktrace.AlwaysSample()).Tracer("bench")
	b.ReportAllocs()
	for b.Loop() {
		_, span := tracer.Start(context.Background(), "bench")
		span.End()
	}
}
