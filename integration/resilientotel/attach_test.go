package resilientotel_test

import (
	"context"
	"errors"
	"sync"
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

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/integration/resilientotel"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

var errDown = errors.New("down")

// service is a registry attached to the real SDK.
type service struct {
	*testing.T
	reg    *command.Registry
	spans  *tracetest.SpanRecorder
	tracer trace.Tracer
	reader *sdkmetric.ManualReader
	stop   func()
}

func attached(t *testing.T, test func(*service)) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{T: t, reg: command.NewRegistry(), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
		tracing := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
		s.tracer = tracing.Tracer("test")
		s.stop = command.Must(resilientotel.Attach(s.reg, resilientotel.WithTracerProvider(tracing),
			resilientotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader)))))
		test(s)
		assert.Len(t, s.spans.Ended(), len(s.spans.Started()), "every span ends")
	})
}

type spec = command.Spec[int, int]

func (s *service) add(sp spec) *command.Command[int, int] {
	return command.Must(command.New(s.reg, sp))
}

func attr(span sdktrace.ReadOnlySpan, key attribute.Key) any {
	set := attribute.NewSet(span.Attributes()...)
	value, ok := set.Value(key)
	if !ok {
		return nil
	}
	return value.AsInterface()
}

func eventNames(span sdktrace.ReadOnlySpan) (names []string) {
	for _, e := range span.Events() {
		names = append(names, e.Name)
	}
	return names
}

func down(context.Context, int) (int, error) { return 0, errDown }

func hang(ctx context.Context, _ int) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func TestACallIsOneSpanWithItsAttemptsAndRunInsideIt(t *testing.T) {
	attached(t, func(s *service) {
		ctx, request := s.tracer.Start(s.Context(), "request")
		_, err := s.add(spec{
			Name: "db.read", Group: "db", Fallback: fallback.Value[int](7),
			Partition: func(context.Context, int) string { return "eu\xff" },
			Settings:  func(c *config.Settings) { c.Retry.Enabled, c.Retry.MaxAttempts = true, 2 },
			Run: func(ctx context.Context, _ int) (int, error) {
				_, query := s.tracer.Start(ctx, "query")
				query.End()
				return 0, errDown
			},
		}).Execute(ctx, 0)
		require.NoError(s, err)
		request.End()

		ended := s.spans.Ended()
		require.Len(s, ended, 4)
		call := ended[2]
		assert.Equal(s, "db.read", call.Name())
		assert.Equal(s, request.SpanContext(), call.Parent())
		assert.Equal(s, call.SpanContext(), ended[0].Parent())
		assert.Equal(s, call.SpanContext(), ended[1].Parent())
		assert.Equal(s, []string{"attempt_failed", "retrying", "attempt_failed", "fallback_succeeded"}, eventNames(call))
		assert.Equal(s, "degraded", attr(call, "resilient.outcome"))
		assert.EqualValues(s, 2, attr(call, "resilient.attempts"))
		assert.Equal(s, "db", attr(call, "resilient.group"))
		assert.Equal(s, "eu\ufffd", attr(call, "resilient.partition"))
		assert.Contains(s, attr(call, "resilient.error"), "down")
		assert.Equal(s, codes.Unset, call.Status().Code)
	})
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestOnlyAFailedCallIsAnError(t *testing.T) {
	quiet.Capture(t)
	attached(t, func(s *service) {
		cancelled, cancel := context.WithCancel(s.Context())
		cancel()
		for _, c := range []struct {
			ctx       context.Context
			spec      spec
			errorType any
		}{
			{s.Context(), spec{Name: "down", Run: down}, "_OTHER"},
			{s.Context(), spec{Name: "slow", Run: hang}, "timeout"},
			{s.Context(), spec{Name: "open", Run: down, Settings: func(c *config.Settings) { c.Circuit.Mode = "force_open" }}, "circuit_open"},
			{s.Context(), spec{Name: "crash", Run: func(context.Context, int) (int, error) { panic("on purpose") }}, "panic"},
			{s.Context(), spec{Name: "nil", Run: func(context.Context, int) (int, error) { return 0, (*nilError)(nil) }}, "_OTHER"},
			{s.Context(), spec{Name: "answer", Run: down, Classify: func(error) command.Class { return command.Answer }}, nil},
			{cancelled, spec{Name: "cancelled", Run: down}, nil},
		} {
			assert.True(s, s.add(c.spec).ExecuteResult(c.ctx, 0).Err != nil)
			span := s.spans.Ended()[len(s.spans.Ended())-1]
			require.Equal(s, c.spec.Name, span.Name())
			assert.Equal(s, c.errorType, attr(span, "error.type"), c.spec.Name)
			assert.Equal(s, c.errorType != nil, span.Status().Code == codes.Error, c.spec.Name)
		}
	})
}

func TestANestedCallEndsOnlyItsOwnSpan(t *testing.T) {
	attached(t, func(s *service) {
		var self *command.Command[int, int]
		self = s.add(spec{Name: "self", Run: func(ctx context.Context, depth int) (int, error) {
			if depth == 0 {
				return 0, errDown
			}
			_, _ = self.Execute(ctx, depth-1)
			time.Sleep(time.Second)
			return 0, nil
		}})
		command.Must(self.Execute(s.Context(), 1))
		inner, outer := s.spans.Ended()[0], s.spans.Ended()[1]
		assert.Equal(s, outer.SpanContext(), inner.Parent())
		assert.Equal(s, "failed", attr(inner, "resilient.outcome"))
		assert.Equal(s, "succeeded", attr(outer, "resilient.outcome"))
		assert.Empty(s, outer.Events())
		assert.Equal(s, time.Second, outer.EndTime().Sub(outer.StartTime()))
	})
}

func TestASharedRunOutlivesTheSpanOfItsStarter(t *testing.T) {
	attached(t, func(s *service) {
		shared := s.add(spec{
			Name: "shared", CollapseKey: func(context.Context, int) string { return "k" },
			Settings: func(c *config.Settings) { c.Collapser.Enabled = true },
			Run: func(ctx context.Context, _ int) (int, error) {
				time.Sleep(time.Second)
				_, query := s.tracer.Start(ctx, "query")
				query.End()
				return 0, errDown
			},
		})
		ctx, cancel := context.WithCancel(s.Context())
		first := shared.ExecuteAsync(ctx, 0)
		synctest.Wait()
		second := shared.ExecuteAsync(s.Context(), 0)
		synctest.Wait()
		cancel()
		<-first
		<-second
		starter, query, joiner := s.spans.Ended()[0], s.spans.Ended()[1], s.spans.Ended()[2]
		assert.Equal(s, "canceled", attr(starter, "resilient.outcome"))
		assert.Equal(s, starter.SpanContext(), query.Parent())
		assert.Equal(s, []string{"collapsed", "fallback_missing"}, eventNames(joiner))
		assert.Equal(s, "failed", attr(joiner, "resilient.outcome"))
		assert.EqualValues(s, 0, attr(joiner, "resilient.attempts"))
	})
}

func TestStopInTheMiddleOfACallLeavesItsSpanWhole(t *testing.T) {
	attached(t, func(s *service) {
		require.NoError(s, s.reg.Do(s.Context(), "db", func(ctx context.Context) error {
			s.stop()
			s.stop()
			_ = s.reg.Do(ctx, "db", func(context.Context) error { return errDown })
			assert.Empty(s, s.spans.Ended())
			return nil
		}))
		require.Len(s, s.spans.Ended(), 1)
		assert.Equal(s, "succeeded", attr(s.spans.Ended()[0], "resilient.outcome"))
		assert.False(s, s.reg.Events().WantsFinal())
	})
}

func TestStopDuringManyCallsLosesNoSpan(t *testing.T) {
	attached(t, func(s *service) {
		var wg sync.WaitGroup
		for caller := range 4 {
			wg.Go(func() {
				for i := range 500 {
					if caller == 0 && i == 250 {
						s.stop()
					}
					assert.NoError(s, s.reg.Do(s.Context(), "db", func(context.Context) error { return nil }))
				}
			})
		}
		wg.Wait()
		assert.False(s, s.reg.Events().WantsFinal())
	})
}

// collect returns each point by its metric's name and attributes; of a histogram, its sum.
func (s *service) collect() map[string]float64 {
	var all metricdata.ResourceMetrics
	require.NoError(s, s.reader.Collect(s.Context(), &all))
	points := make(map[string]float64)
	for _, m := range all.ScopeMetrics[0].Metrics {
		put := func(attrs attribute.Set, value float64) {
			points[m.Name+" "+attrs.Encoded(attribute.DefaultEncoder())] = value
		}
		var numbers []metricdata.DataPoint[float64]
		switch data := m.Data.(type) {
		case metricdata.Sum[float64]:
			numbers = data.DataPoints
		case metricdata.Gauge[float64]:
			numbers = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				put(p.Attributes, p.Sum)
			}
		}
		for _, p := range numbers {
			put(p.Attributes, p.Value)
		}
	}
	return points
}

func TestMetricsCountAGroupOnce(t *testing.T) {
	attached(t, func(s *service) {
		read, write := s.add(spec{Name: "read", Group: "db", Run: hang}), s.add(spec{Name: "write", Group: "db", Run: hang})
		require.NoError(s, s.reg.Set("db", map[string]string{"circuit.min_calls": "2"}))
		first, second := read.ExecuteAsync(s.Context(), 0), write.ExecuteAsync(s.Context(), 0)
		synctest.Wait()
		assert.EqualValues(s, 2, s.collect()["resilient.bulkhead.in_flight resilient.group=db"])
		<-first
		<-second
		assert.Subset(s, s.collect(), map[string]float64{
			"resilient.calls resilient.command=read,resilient.outcome=failed":         1,
			"resilient.call.duration resilient.command=read,resilient.outcome=failed": 5,
			"resilient.events resilient.command=write,resilient.event=timed_out":      1,
			"resilient.circuit.transitions resilient.group=db,resilient.state=open":   1,
			"resilient.circuit.state resilient.group=db":                              2,
			"resilient.bulkhead.limit resilient.group=db":                             16384,
			"resilient.settings.rejections ":                                          0,
		})
		s.stop()
		assert.NotContains(s, s.collect(), "resilient.circuit.state resilient.group=db")
	})
}

func TestWithNeitherProviderNothingIsAttached(t *testing.T) {
	reg := command.NewRegistry()
	defer command.Must(resilientotel.Attach(reg, resilientotel.WithTracerProvider(nil), resilientotel.WithMeterProvider(nil)))()
	assert.False(t, reg.Events().WantsFinal())
}

func TestTheReasonOfAnEventIsOnItsSpan(t *testing.T) {
	attached(t, func(s *service) {
		require.NoError(s, s.reg.Do(s.Context(), "db", func(ctx context.Context) error {
			s.reg.Events().Publish(ctx, events.Event{Kind: events.BulkheadRejected, Command: "db", Reason: "latency rose"})
			return nil
		}))
		assert.Contains(s, s.spans.Ended()[0].Events()[0].Attributes, attribute.String("resilient.reason", "latency rose"))
	})
}
