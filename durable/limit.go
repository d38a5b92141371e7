package durable

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/witness"
	"github.com/resilient/resilient/retrypolicy"
)

// caller runs the user's code under a time limit.
type caller struct {
	runner attempt.Runner[limitedCall]
	grace  time.Duration
	guard  *guard.Guard
}

// limitedCall is one call of a caller.
type limitedCall struct {
	where string // names the code in the log if it panics
	run   func(context.Context) ([]byte, error)
	done  func() // if not nil, called when run has ended, however late
	end   ending
}

func newCaller(grace time.Duration, g *guard.Guard) *caller {
	c := &caller{grace: grace, guard: g}
	c.runner.Clock, c.runner.Work, c.runner.Late = clock.New(), c.work, func(*limitedCall) {}
	return c
}

// call makes the call on a goroutine of its own, and waits for it until
// Options.Grace after its context has ended. A success counts even then.
func (c *caller) call(ctx context.Context, limit time.Duration, lc limitedCall) (_ ending, returned bool) {
	now := c.runner.Clock.Now()
	run, _, returned := c.runner.Do(ctx, &lc, attempt.Limits{Now: now, Deadline: clock.Add(now, limit), Grace: c.grace})
	defer run.Drop()
	end := lc.end
	if !returned {
		end.err = run.Err()
	}
	if end.err == nil || run.End() == attempt.Returned {
		return end, returned
	}
	// The error says why the context ended, and keeps the markers of the user's.
	cause := ErrTimedOut
	if run.End() == attempt.Interrupted {
		cause, end.interrupted = context.Cause(ctx), true
	}
	if errors.Is(end.err, run.Err()) {
		end.err = canceledError{cause, end.err}
	} else {
		end.err = errs.After(cause, end.err)
	}
	return end, returned
}

func (c *caller) work(lc *limitedCall, ctx *attempt.Context) {
	c.guard.Run(lc.where, func() {
		lc.end.result, lc.end.err = lc.run(ctx)
		errs.Walk(lc.end.err)
		lc.end.rejected = errs.NotRun(lc.end.err)
		_, lc.end.throttled = errors.AsType[*witness.Throttled](lc.end.err)
	}, func(p *guard.PanicError) {
		if p != nil {
			lc.end.err = retrypolicy.Permanent(p)
		}
		if lc.done != nil {
			lc.done()
		}
	})
}
