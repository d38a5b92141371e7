package resilientotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/internal/telemetry"
)

func measure(reg *command.Registry, meter metric.Meter) (stop func(), _ error) {
	var bounds []float64
	for _, bound := range telemetry.Buckets {
		bounds = append(bounds, bound.Seconds())
	}
	duration, err := meter.Float64Histogram("resilient.call.duration", metric.WithUnit("s"),
		metric.WithDescription("Time of each call, with its waits, attempts and fallback."), metric.WithExplicitBucketBoundaries(bounds...))
	if err != nil {
		return nil, err
	}
	registration, err := observeStats(reg, meter)
	if err != nil {
		return nil, err
	}

	type byOutcome [events.NumKinds][]metric.RecordOption
	options := perCommand[byOutcome]{build: func(name string) *byOutcome {
		var all byOutcome
		for kind := range events.Kind(len(all)) {
			all[kind] = []metric.RecordOption{metric.WithAttributes(commandKey.String(name), outcomeKey.String(telemetry.Outcome(kind)))}
		}
		return &all
	}}
	stopObserving := reg.Events().Observe(func(ctx context.Context, e events.Event) {
		duration.Record(ctx, e.Duration.Seconds(), options.get(e.Command)[e.Kind]...)
	}, events.CallSucceeded, events.CallDegraded, events.CallFailed, events.CallCanceled, events.CallPutOff)
	return func() {
		stopObserving()
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// observeStats has the statistics read at each collection.
func observeStats(reg *command.Registry, meter metric.Meter) (metric.Registration, error) {
	var all []metric.Observable
	var problems error
	instrument := func(m *telemetry.Metric) metric.Float64Observable {
		made, err := newInstrument(meter, m)
		all, problems = append(all, made), errors.Join(problems, err)
		return made
	}
	rejections, instruments := instrument(&telemetry.Rejections), make([]metric.Float64Observable, len(telemetry.Metrics))
	for i := range instruments {
		instruments[i] = instrument(&telemetry.Metrics[i])
	}
	if problems != nil {
		return nil, problems
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveFloat64(rejections, float64(reg.SettingsRejections()))
		for s := range telemetry.Samples(reg) {
			for _, p := range s.Points {
				observe(o, instruments[p.Metric], s, p)
			}
		}
		return nil
	}, all...)
}

func newInstrument(meter metric.Meter, m *telemetry.Metric) (metric.Float64Observable, error) {
	unit, help := metric.WithUnit(m.Unit), metric.WithDescription(m.Help)
	if m.Counter {
		return meter.Float64ObservableCounter(m.Name, unit, help)
	}
	return meter.Float64ObservableGauge(m.Name, unit, help)
}

func observe(o metric.Observer, instrument metric.Float64Observable, s *telemetry.Sample, p telemetry.Point) {
	m := &telemetry.Metrics[p.Metric]
	// A counter at zero would take one of the 2,000 series that the SDK allows an
	// instrument. It is not needed, since a new series carries its own start time.
	if m.Counter && p.Value == 0 {
		return
	}
	attrs := []attribute.KeyValue{commandKey.String(s.Command)}
	if m.OfGroup {
		attrs[0] = groupKey.String(s.Group)
	}
	if m.Label != "" {
		attrs = append(attrs, attribute.String("resilient."+m.Label, m.Series[p.Series]))
	}
	o.ObserveFloat64(instrument, p.Value, metric.WithAttributeSet(attribute.NewSet(attrs...)))
}
