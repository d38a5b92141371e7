package retrypolicy

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

var errNilFunc = errors.New("retry: the function is nil: pass the call to retry")

// Do calls fn until it succeeds, the policy gives up or ctx ends. Beside an
// error it returns the last result. If ctx ends, the error matches both ctx's
// and the last one. A panic in fn reaches the caller.
func (p *Policy[T]) Do(ctx context.Context, fn func(context.Context) (T, error)) (result T, err error) {
	s := &p.spec
	switch {
	case s.err != nil:
		return result, s.err
	case fn == nil:
		return result, errNilFunc
	case ctx.Err() != nil:
		return result, errs.Ended(ctx)
	}
	var began time.Time
	if s.MaxElapsed > 0 {
		began = time.Now()
	}
	if s.budget != nil {
		s.budget.Deposit()
	}
	result, err = fn(ctx)
	err = p.Judge(result, err)
	if err == nil {
		return result, nil
	}
	return p.retry(ctx, fn, began, result, err)
}

// retry goes on from a first attempt that failed.
func (p *Policy[T]) retry(ctx context.Context, fn func(context.Context) (T, error), began time.Time, result T, err error) (T, error) {
	loop := Loop{Rules: &p.spec.Rules, Budget: p.spec.budget, Began: began}
	ran := false // some attempt may have reached the dependency
	for err != nil {
		ran = ran || !errs.NotRun(err)
		ended, left := ctx.Err() != nil, time.Duration(0)
		if !ended {
			left = clock.Left(ctx)
		}
		wait, verdict := loop.Fail(err, left, Again)
		p.Notify(Failure[T]{Attempt: loop.Failures(), Err: err, Result: result, Verdict: verdict, Wait: wait})
		if !ended && verdict != Retry {
			return p.giveUp(result, loop.Err(verdict), ran, verdict != NotRetryable)
		}
		interrupted := clock.Sleep(ctx, wait)
		if interrupted != nil {
			return p.giveUp(result, errs.After(errs.Ended(ctx), err), ran, errors.Is(interrupted, context.DeadlineExceeded))
		}
		result, err = fn(ctx)
		err = p.Judge(result, err)
	}
	return result, nil
}

func (p *Policy[T]) giveUp(result T, err error, ran, mayDefault bool) (T, error) {
	if v, ok := p.DefaultResult(); ok && mayDefault {
		return v, nil
	}
	if ran {
		err = errs.MarkNotRun(err, false)
	}
	return result, err
}

// Get is [Policy.Do] for a function that takes no context.
func (p *Policy[T]) Get(ctx context.Context, fn func() (T, error)) (result T, err error) {
	if fn == nil {
		return result, errNilFunc
	}
	return p.Do(ctx, func(context.Context) (T, error) { return fn() })
}

// Run is [Policy.Do] for a function that returns only an error. With no result
// to judge, it ignores [Policy.FailIf].
func (p *Policy[T]) Run(ctx context.Context, fn func() error) error {
	if fn == nil {
		return errNilFunc
	}
	if p.spec.failIf != nil {
		p = p.FailIf(nil)
	}
	_, err := p.Do(ctx, func(context.Context) (none T, err error) { return none, fn() })
	return err
}

// Result is the answer of [Policy.Async].
type Result[T any] struct {
	Value T     // the result that [Policy.Do] returned
	Err   error // its error
}

// Async runs [Policy.Do] on a new goroutine. The channel is buffered, so nobody
// has to read it. A panic is logged and becomes a *command.PanicError.
func (p *Policy[T]) Async(ctx context.Context, fn func(context.Context) (T, error)) <-chan Result[T] {
	answer := make(chan Result[T], 1)
	var r Result[T]
	go p.guard.Run("a retried function", func() { r.Value, r.Err = p.Do(ctx, fn) }, func(e *guard.PanicError) {
		if e != nil {
			r.Err = e
		}
		answer <- r
	})
	return answer
}

// Run calls fn under the policy that [New] returns.
func Run(ctx context.Context, fn func() error) error { return New[struct{}]().Run(ctx, fn) }

// Poll calls fn, with a wait of every between calls, until it returns a value
// that is not nil or zero, returns a [Permanent] error, or ctx leaves no time.
func Poll[T any](ctx context.Context, every time.Duration, fn func(context.Context) (T, error)) (T, error) {
	return New[T]().Forever().Every(every).FailIf(IsZero).Do(ctx, fn)
}
