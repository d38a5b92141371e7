package durable

import (
	"context"
	"sync/atomic"

	"github.com/resilient/resilient/internal/guard"
)

// Tracer connects a job's attempts to the code that submitted the job. The
// package resilientotel has one for OpenTelemetry. Its methods must be safe for
// concurrent use.
type Tracer interface {
	// Inject returns text that names the span in ctx, or "". It is stored as
	// [Job.Trace], unless it is above 256 bytes or holds a control character.
	Inject(ctx context.Context) string
	// StartAttempt returns the context for a handler, derived from ctx, and a
	// function that is called once when the attempt has ended. Its event has Err,
	// and the Kind AttemptSucceeded, AttemptFailed or Snoozed.
	StartAttempt(ctx context.Context, info Info, trace string) (_ context.Context, end func(Event))
}

const maxTrace = 256

// SetTracer has t trace the jobs and attempts that begin from now on. Nil turns tracing off.
func (q *Queue) SetTracer(t Tracer) { q.tracing.tracer.Store(&t) }

// tracing calls the queue's tracer, if it has one, and contains its panics.
type tracing struct {
	tracer atomic.Pointer[Tracer]
	guard  *guard.Guard
}

func (tr *tracing) current() Tracer {
	if t := tr.tracer.Load(); t != nil {
		return *t
	}
	return nil
}

// inject returns what to store with a job that is submitted under ctx.
func (tr *tracing) inject(ctx context.Context) (trace string) {
	if t := tr.current(); t != nil {
		tr.guard.Contain("a job tracer", func() { trace = t.Inject(ctx) })
	}
	if len(trace) > maxTrace || !printable(trace) {
		return ""
	}
	return trace
}

// attempt starts the span of the attempt that ctx was made for.
func (tr *tracing) attempt(ctx context.Context, trace string) (context.Context, func(Event)) {
	traced, end := ctx, func(Event) {}
	t := tr.current()
	if t == nil {
		return traced, end
	}
	info, _ := Current(ctx)
	tr.guard.Contain("a job tracer", func() { traced, end = t.StartAttempt(ctx, info, trace) })
	return traced, func(e Event) { tr.guard.Contain("a job tracer", func() { end(e) }) }
}
