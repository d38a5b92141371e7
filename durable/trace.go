package durable

import "context"

// Tracer connects a job's attempts to the code that submitted the job. The
// package resilientotel has one for OpenTelemetry. Its methods must be safe for
// concurrent use.
type Tracer interface {
	// Inject returns text that names the span in ctx, or "". It is stored as
	// [Job.Trace], unless it is above 256 bytes or holds a control character.
	Inject(ctx context.Context) string
	// StartAttempt returns the context for a handler, derived from ctx, and a
	// function that is called once when the attempt has ended. Its event has Err,
	// and the Kind AttemptSucceeded, AttemptFailed, Snoozed or HandedBack.
	StartAttempt(ctx context.Context, info Info, trace string) (_ context.Context, end func(Event))
}

const maxTrace = 256

// SetTracer has t trace the jobs and attempts that begin from now on. Nil turns tracing off.
func (q *Queue) SetTracer(t Tracer) { q.tracer.Store(&t) }

func (q *Queue) currentTracer() Tracer {
	if t := q.tracer.Load(); t != nil {
		return *t
	}
	return nil
}

// traceOf returns what to store with a job that is submitted under ctx.
func (q *Queue) traceOf(ctx context.Context) (trace string) {
	if t := q.currentTracer(); t != nil {
		q.guard.Contain("a job tracer", func() { trace = t.Inject(ctx) })
	}
	if len(trace) > maxTrace || !printable(trace) {
		return ""
	}
	return trace
}

// traceAttempt starts the span of the attempt that ctx was made for.
func (q *Queue) traceAttempt(ctx context.Context, trace string) (context.Context, func(Event)) {
	traced, end := ctx, func(Event) {}
	t := q.currentTracer()
	if t == nil {
		return traced, end
	}
	info, _ := Current(ctx)
	q.guard.Contain("a job tracer", func() { traced, end = t.StartAttempt(ctx, info, trace) })
	return traced, func(e Event) { q.guard.Contain("a job tracer", func() { end(e) }) }
}
