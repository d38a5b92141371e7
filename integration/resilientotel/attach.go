package resilientotel

import (
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/resilient/resilient/command"
)

const scope = "github.com/resilient/resilient/integration/resilientotel"

type providers struct {
	tracer trace.TracerProvider
	meter  metric.MeterProvider
}

// Option changes what [Attach] or [AttachJobs] does.
type Option func(*providers)

// WithTracerProvider takes the place of the global one. Nil means no spans.
func WithTracerProvider(p trace.TracerProvider) Option { return func(o *providers) { o.tracer = p } }

// WithMeterProvider takes the place of the global one. Nil means no metrics.
func WithMeterProvider(p metric.MeterProvider) Option { return func(o *providers) { o.meter = p } }

func chooseProviders(options []Option) providers {
	p := providers{otel.GetTracerProvider(), otel.GetMeterProvider()}
	for _, apply := range options {
		apply(&p)
	}
	return p
}

// Attach traces and measures all of reg's commands, later ones too, until stop
// is called. The spans of calls that are running then still end with their calls.
func Attach(reg *command.Registry, options ...Option) (stop func(), err error) {
	p := chooseProviders(options)
	stopMetrics, stopSpans := func() {}, func() {}
	if p.meter != nil {
		stopMetrics, err = measure(reg, p.meter.Meter(scope))
		if err != nil {
			return nil, fmt.Errorf("resilientotel: making the instruments: %w", err)
		}
	}
	if p.tracer != nil {
		stopSpans = traceCalls(reg, p.tracer.Tracer(scope))
	}
	return sync.OnceFunc(func() {
		stopSpans()
		stopMetrics()
	}), nil
}

// perCommand makes a value once for each command, of which a registry has a
// bounded number.
type perCommand[T any] struct {
	made  sync.Map
	build func(name string) *T
}

func (p *perCommand[T]) get(name string) *T {
	v, ok := p.made.Load(name)
	if !ok {
		v, _ = p.made.LoadOrStore(name, p.build(name))
	}
	return v.(*T)
}
