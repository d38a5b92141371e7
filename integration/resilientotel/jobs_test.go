package resilientotel_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/resilientotel"
)

// attachedKind returns a kind whose jobs are snoozed, then fail, then succeed.
func attachedKind(t *testing.T, store durable.Store, options ...resilientotel.Option) (*durable.Queue, *durable.Kind[int, string]) {
	queue, err := durable.New(store, durable.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { queue.Close() })
	stop, err := resilientotel.AttachJobs(queue, options...)
	require.NoError(t, err)
	t.Cleanup(stop)
	runs := 0
	kind, err := durable.Register(queue, durable.Spec[int, string]{Kind: "mail", Run: func(ctx context.Context, _ int) (string, error) {
		runs++
		return trace.SpanContextFromContext(ctx).SpanID().String(), []error{nil, durable.Snooze(time.Second), errors.New("GET https://u:secret@host/")}[runs%3]
	}})
	require.NoError(t, err)
	return queue, kind
}

func TestEachAttemptsSpanLinksToTheSpanThatEnqueuedTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder, store := tracetest.NewSpanRecorder(), durable.NewMemoryStore()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		options := []resilientotel.Option{resilientotel.WithTracerProvider(provider), resilientotel.WithMeterProvider(nil)}
		_, kind := attachedKind(t, store, options...)
		worker, _ := attachedKind(t, store, options...)
		ctx, request := provider.Tracer("test").Start(t.Context(), "request")
		require.NoError(t, kind.Enqueue(ctx, "a", 1))
		workerCtx, _ := provider.Tracer("test").Start(t.Context(), "main")
		require.NoError(t, worker.Drain(workerCtx))

		spans := recorder.Ended()
		require.Len(t, spans, 3)
		for i, outcome := range []string{"snoozed", "failed", "succeeded"} {
			assert.Equal(t, "mail", spans[i].Name())
			assert.Equal(t, outcome, attr(spans[i], "resilient.outcome"))
			assert.Equal(t, outcome == "failed", spans[i].Status().Code == codes.Error)
			assert.Equal(t, request.SpanContext().WithRemote(true), spans[i].Links()[0].SpanContext)
			assert.False(t, spans[i].Parent().IsValid())
		}
		assert.Equal(t, "GET https://host/", spans[1].Status().Description)

		result, err := kind.Do(ctx, "b", 1)
		require.NoError(t, err)
		last := recorder.Ended()[5]
		assert.Equal(t, request.SpanContext(), last.Parent(), "Do's attempts belong to its caller's trace")
		assert.Equal(t, last.SpanContext().SpanID().String(), result.Value)
	})
}

func TestJobMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := sdkmetric.NewManualReader()
		_, kind := attachedKind(t, durable.NewMemoryStore(),
			resilientotel.WithTracerProvider(nil), resilientotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		_, err := kind.Do(t.Context(), "a", 1)
		require.NoError(t, err)
		require.NoError(t, kind.Enqueue(t.Context(), "b", 1))
		time.Sleep(time.Minute)

		var collected metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(t.Context(), &collected))
		values := map[string]float64{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			gauge, _ := m.Data.(metricdata.Gauge[float64])
			sum, _ := m.Data.(metricdata.Sum[float64])
			for _, point := range append(gauge.DataPoints, sum.DataPoints...) {
				values[m.Name+" "+point.Attributes.Encoded(attribute.DefaultEncoder())] = math.Round(point.Value)
			}
		}
		assert.Subset(t, values, map[string]float64{
			"resilient.jobs.store_up ": 1,
			"resilient.jobs.stored resilient.kind=mail,resilient.state=waiting":     1,
			"resilient.jobs.oldest_due_age resilient.kind=mail":                     60,
			"resilient.jobs.attempts resilient.kind=mail,resilient.outcome=snoozed": 1,
			"resilient.jobs.takeovers resilient.kind=mail":                          0,
		})
	})
}
