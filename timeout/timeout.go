package timeout

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Timeout limits calls that return a T. It is safe for concurrent use.
type Timeout[T any] struct {
	settings atomic.Pointer[Settings]
	runner   attempt.Runner[job[T]]
	discard  func(T)
	guard    guard.Guard
}

type job[T any] struct {
	fn    func(context.Context) (T, error)
	value T
	err   error
}

// New returns a Timeout. discard, unless nil, gets each result that came too
// late for its caller, to close it. New refuses settings that are switched off,
// unless they are otherwise the defaults: they would do nothing.
func New[T any](s Settings, discard func(T)) (*Timeout[T], error) {
	t := &Timeout[T]{discard: discard}
	t.runner.Clock, t.runner.Work, t.runner.Late = clock.New(), t.work, t.late
	off := DefaultSettings()
	off.Enabled = false
	if err := cmp.Or(t.Configure(s), check.Acts("timeout", s.Enabled, s == off)); err != nil {
		return nil, err
	}
	return t, nil
}

// Configure changes the settings for the calls that start from now on.
func (t *Timeout[T]) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	t.settings.Store(&s)
	return nil
}

// Do calls fn under the limit. Past the limit the error matches [ErrExceeded]
// whatever fn returns; if ctx ends first, the error is ctx's. A panic in fn is
// logged and becomes a *command.PanicError. Under [AutoLimit] the call counts as the
// last attempt of a write, which history never cuts; see [Settings.LimitFor] for others.
func (t *Timeout[T]) Do(ctx context.Context, fn func(context.Context) (T, error)) (none T, _ error) {
	if ctx.Err() != nil {
		return none, errs.Ended(ctx)
	}
	s, now := t.settings.Load(), t.runner.Clock.Now()
	var limit ExceededError
	limit.Limit, _ = s.LimitFor(ctx, Attempt{})
	if s.Enabled && s.Total > 0 && s.Total < limit.Limit {
		limit = ExceededError{Limit: s.Total, Total: true}
	}

	j, returned := job[T]{fn: fn}, true
	limits := attempt.Limits{Now: now, Deadline: clock.Add(now, limit.Limit), Grace: s.Grace}
	var run *attempt.Context
	if s.Inline || !s.Enabled {
		run = t.runner.Inline(ctx, limits)
		t.inline(run, &j)
	} else {
		run, _, returned = t.runner.Do(ctx, &j, limits)
	}

	if run.End() == attempt.Returned {
		if j.err != nil {
			run.Drop()
		}
		return j.value, j.err
	}
	if returned && t.discard != nil {
		go t.late(new(j))
	}
	if ctx.Err() != nil {
		return none, errs.After(errs.Ended(ctx), run.Own(j.err))
	}
	return none, errs.After(new(limit), run.Own(j.err))
}

func (t *Timeout[T]) inline(run *attempt.Context, j *job[T]) {
	defer func() { run.Finish(t.runner.Clock.Now()) }()
	t.work(j, run)
}

func (t *Timeout[T]) work(j *job[T], ctx *attempt.Context) {
	t.guard.Run("a function under a timeout", func() { j.value, j.err = j.fn(ctx) }, func(e *guard.PanicError) {
		if e != nil {
			j.err = e
			ctx.Drop()
		}
	})
}

func (t *Timeout[T]) late(j *job[T]) {
	if j.err == nil && t.discard != nil {
		t.guard.Contain("a timeout's discard function", func() { t.discard(j.value) })
	}
}

// Keep returns a context for making a result that is used after the function
// has returned. Call it with the function's context, or one derived from it.
//
// The new context has ctx's values. It ends if the attempt fails or its result
// is discarded. Otherwise it lives on under the context that the caller passed
// in, free of the attempt's deadline, until cancel is called. Outside an
// attempt, Keep is [context.WithCancel].
func Keep(ctx context.Context) (_ context.Context, cancel context.CancelFunc) {
	return attempt.Keep(ctx)
}
