package resilientotel

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/internal/jobmetrics"
	"github.com/resilient/resilient/integration/internal/telemetry"
)

// AttachJobs traces and measures a queue of durable jobs until stop is called.
// Each attempt is a span that links to the span which submitted its job. Attach
// the queues that submit jobs as well as those that run them.
func AttachJobs(queue *durable.Queue, options ...Option) (stop func(), err error) {
	p := chooseProviders(options)
	var registration metric.Registration
	if p.meter != nil {
		registration, err = observeJobs(queue, p.meter.Meter(scope))
		if err != nil {
			return nil, fmt.Errorf("resilientotel: making the instruments: %w", err)
		}
	}
	if p.tracer != nil {
		queue.SetTracer(jobTracer{p.tracer.Tracer(scope)})
	}
	return sync.OnceFunc(func() {
		if p.tracer != nil {
			queue.SetTracer(nil)
		}
		if registration == nil {
			return
		}
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}), nil
}

func observeJobs(queue *durable.Queue, meter metric.Meter) (metric.Registration, error) {
	instruments, all := make([]metric.Float64Observable, len(jobmetrics.Metrics)), make([]metric.Observable, len(jobmetrics.Metrics))
	for i, m := range jobmetrics.Metrics {
		made, err := newInstrument(meter, &telemetry.Metric{Name: m.Name, Unit: m.Unit, Help: m.Help, Counter: m.Counter})
		if err != nil {
			return nil, err
		}
		instruments[i], all[i] = made, made
	}
	return meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		jobmetrics.Read(ctx, queue, func(i int, value float64, labels ...string) {
			attrs := make([]attribute.KeyValue, len(labels))
			for j, name := range jobmetrics.Metrics[i].Labels {
				attrs[j] = attribute.String("resilient."+name, labels[j])
			}
			o.ObserveFloat64(instruments[i], value, metric.WithAttributes(attrs...))
		})
		return nil
	}, all...)
}

// jobTracer stores a W3C traceparent with each job. It stores no baggage, which may hold secrets.
type jobTracer struct{ tracer trace.Tracer }

const traceParent = "traceparent"

func (jobTracer) Inject(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceParent]
}

func (t jobTracer) StartAttempt(ctx context.Context, info durable.Info, stored string) (context.Context, func(durable.Event)) {
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
		attribute.String("resilient.kind", info.Kind), attribute.String("resilient.job", info.ID),
		attribute.String("resilient.step", info.Step), attemptKey.Int(info.Attempt),
	)}
	submitter := trace.LinkFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceParent: stored}))
	if submitter.SpanContext.IsValid() {
		options = append(options, trace.WithLinks(submitter))
	}
	if trace.SpanContextFromContext(ctx).TraceID() != submitter.SpanContext.TraceID() {
		options = append(options, trace.WithNewRoot()) // or all of a worker's jobs would be in one trace
	}
	ctx, span := t.tracer.Start(ctx, info.Kind, options...)
	return ctx, func(e durable.Event) {
		defer span.End()
		outcome := map[durable.EventKind]string{durable.AttemptSucceeded: "succeeded", durable.AttemptFailed: "failed"}[e.Kind]
		span.SetAttributes(outcomeKey.String(cmp.Or(outcome, string(e.Kind))))
		if e.Kind == durable.AttemptFailed {
			span.SetAttributes(errorTypeKey.String(errorType(e.Err)))
			span.SetStatus(codes.Error, telemetry.ErrorText(e.Err))
		} else if e.Err != nil {
			span.SetAttributes(errorKey.String(telemetry.ErrorText(e.Err)))
		}
	}
}
