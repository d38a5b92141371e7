package durable

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/layers/retry"
)

// limitedCall is a call of the user's code under a time limit.
type limitedCall struct {
	where string // names the code in the log if it panics
	run   func(context.Context) ([]byte, error)
	done  func() // if not nil, called when run has ended, however late
	end   ending
}

// callWithinLimit makes the call on a goroutine of its own, and waits for it until
// Options.Grace after its context has ended. A success counts even then.
func (q *Queue) callWithinLimit(ctx context.Context, limit time.Duration, c limitedCall) (_ ending, returned bool) {
	now := q.runner.Clock.Now()
	run, _, returned := q.runner.Do(ctx, &c, attempt.Limits{Now: now, Deadline: clock.Add(now, limit), Grace: q.options.Grace})
	defer run.Drop()
	end := c.end
	if !returned {
		end.err = run.Err()
	}
	if end.err == nil || run.End() == attempt.Returned {
		return end, returned
	}
	// The error says why the context ended, and keeps the markers of the user's.
	cause := ErrTimedOut
	if run.End() == attempt.Interrupted {
		cause = context.Cause(ctx)
	}
	end.interrupted = errors.Is(cause, ErrInterrupted)
	if errors.Is(end.err, run.Err()) {
		end.err = canceledError{cause, end.err}
	} else {
		end.err = errs.After(cause, end.err)
	}
	return end, returned
}

// runLimited is the work of the queue's runner.
func (q *Queue) runLimited(c *limitedCall, ctx *attempt.Context) {
	q.guard.Run(c.where, func() {
		c.end.result, c.end.err = c.run(ctx)
		errs.Walk(c.end.err)
	}, func(p *guard.PanicError) {
		if p != nil {
			c.end.err = retry.Permanent(p)
		}
		if c.done != nil {
			c.done()
		}
	})
}
