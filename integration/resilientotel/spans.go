package resilientotel

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/internal/telemetry"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/timeout"
)

const (
	commandKey   = attribute.Key("resilient.command")
	groupKey     = attribute.Key("resilient.group")
	partitionKey = attribute.Key("resilient.partition")
	outcomeKey   = attribute.Key("resilient.outcome")
	attemptsKey  = attribute.Key("resilient.attempts")
	attemptKey   = attribute.Key("resilient.attempt")
	durationKey  = attribute.Key("resilient.duration")
	errorKey     = attribute.Key("resilient.error")
	reasonKey    = attribute.Key("resilient.reason")
	errorTypeKey = attribute.Key("error.type")
)

// spans starts a span as a call begins, and ends it on the call's final event.
type spans struct {
	tracer  trace.Tracer
	options perCommand[[]trace.SpanStartOption]
	// open counts the spans that have not ended, plus stopped once stop has been
	// called. The hooks stay until the last has ended.
	open   atomic.Int64
	detach func()
}

const stopped = 1 << 62

// call is the context of one call. Every call gets its own, even one that is
// not traced, so that a nested call never finds the span of the one around it.
// The current span will not do: it may be Run's own, or another interceptor's.
type call struct {
	context.Context
	owner   *spans
	command string
	span    trace.Span // nil if the call is not traced
}

func (c *call) Value(key any) any {
	if key == c.owner {
		return c
	}
	return c.Context.Value(key)
}

func traceCalls(reg *command.Registry, tracer trace.Tracer) (stop func()) {
	s := &spans{tracer: tracer}
	s.options.build = func(name string) *[]trace.SpanStartOption {
		group, _ := reg.GroupOf(name)
		return &[]trace.SpanStartOption{trace.WithAttributes(commandKey.String(name), groupKey.String(group))}
	}
	var kinds []events.Kind
	for kind := range events.NumKinds {
		if !kind.IsStateChange() {
			kinds = append(kinds, kind)
		}
	}
	stopObserving := reg.Events().Observe(s.observe, kinds...) // first, so that no span misses its end
	stopIntercepting := reg.Intercept(s.begin)
	s.detach = func() {
		stopIntercepting()
		stopObserving()
	}
	return func() { s.addOpen(stopped) }
}

// addOpen adds to the count of open spans, and reports whether calls are still
// traced. It removes the hooks when the last span ends after stop.
func (s *spans) addOpen(delta int64) bool {
	n := s.open.Add(delta)
	if n == stopped {
		s.detach()
	}
	return n < stopped
}

func (s *spans) begin(ctx context.Context, name string) context.Context {
	c := &call{Context: ctx, owner: s, command: name}
	tracing := s.addOpen(1)
	if tracing {
		c.Context, c.span = s.tracer.Start(ctx, name, *s.options.get(name)...)
	} else {
		s.addOpen(-1)
	}
	return c
}

// observe adds an event to its call's span. A shared or abandoned run can raise
// one after the call has ended; the span then no longer records.
func (s *spans) observe(ctx context.Context, e events.Event) {
	c, _ := ctx.Value(s).(*call)
	switch {
	case c == nil || c.span == nil || c.command != e.Command: // such as another command's Invalidate
	case e.Kind.IsFinal():
		defer s.addOpen(-1)
		defer c.span.End()
		if c.span.IsRecording() {
			recordOutcome(c.span, &e)
		}
	case c.span.IsRecording():
		c.span.AddEvent(telemetry.EventName(e.Kind), trace.WithTimestamp(e.Time), trace.WithAttributes(details(&e)...))
	}
}

func recordOutcome(span trace.Span, e *events.Event) {
	attrs := []attribute.KeyValue{outcomeKey.String(telemetry.Outcome(e.Kind)), attemptsKey.Int(e.Attempt)}
	if e.Partition != "" {
		attrs = append(attrs, partitionKey.String(telemetry.Valid(e.Partition)))
	}
	if e.Kind == events.CallFailed {
		attrs = append(attrs, errorTypeKey.String(errorType(e.Err)))
		span.SetStatus(codes.Error, telemetry.ErrorText(e.Err))
	} else if e.Err != nil {
		attrs = append(attrs, errorKey.String(telemetry.ErrorText(e.Err)))
	}
	if e.Reason != "" {
		attrs = append(attrs, reasonKey.String(e.Reason))
	}
	span.SetAttributes(attrs...)
}

func details(e *events.Event) (attrs []attribute.KeyValue) {
	if e.Attempt > 0 {
		attrs = append(attrs, attemptKey.Int(e.Attempt))
	}
	if e.Duration > 0 {
		attrs = append(attrs, durationKey.Float64(e.Duration.Seconds()))
	}
	if e.Err != nil {
		attrs = append(attrs, errorKey.String(telemetry.ErrorText(e.Err)))
	}
	if e.Reason != "" {
		attrs = append(attrs, reasonKey.String(e.Reason))
	}
	return attrs
}

// errorType is one of a few words, as the semantic conventions ask.
func errorType(err error) string {
	_, panicked := errors.AsType[*command.PanicError](err)
	switch {
	case panicked:
		return "panic"
	case errors.Is(err, circuit.ErrThrottled):
		return "throttled"
	case errors.Is(err, circuit.ErrOpen):
		return "circuit_open"
	case errors.Is(err, bulkhead.ErrFull):
		return "bulkhead_full"
	case errors.Is(err, ratelimit.ErrLimited):
		return "rate_limited"
	case errors.Is(err, timeout.ErrExceeded):
		return "timeout"
	case errors.Is(err, context.DeadlineExceeded):
		return "deadline"
	}
	return "_OTHER"
}
