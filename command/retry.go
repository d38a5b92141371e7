package command

import (
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/retry"
)

// retry goes on from an attempt t whose outcome o may be retried.
func (c *call[In, Out]) retry(t try, o outcome[Out]) outcome[Out] {
	returned := false
	defer func() {
		if !returned {
			c.cmd.discard(c.in, &o)
		}
	}()
	var loop retry.Loop
	c.settings.retry.Begin(&loop, time.Time{}, t.part.budget)
	for o.mayRetry() {
		t.tried |= o.tried
		if c.cmd.spec.KeepEndpoint && o.verdict != rejected && !o.unsent {
			t.barred |= ^o.tried
		}
		next := retry.Again
		switch {
		case c.canMove(t.tried | t.barred):
			next = retry.Elsewhere
		case o.verdict == rejected:
			next, t.tried = retry.Unsent, 0
		default:
			t.tried = 0
		}
		wait, verdict := loop.Fail(o.err, min(clock.Left(c.ctx), t.until-c.cmd.entry.reg.clock.Now()), next)
		if verdict != retry.Retry {
			if verdict != retry.NotRetryable && verdict != retry.OutOfAttempts {
				c.tell(events.RetryDenied, t.number, 0, o.err)
			}
			o.err = loop.Err(verdict)
			break
		}
		c.tell(events.Retrying, t.number, wait, o.err)
		ended := clock.Sleep(c.ctx, wait)
		if ended != nil {
			o = c.interrupt(o)
			break
		}
		t.number++
		latest := c.attempt(&t, &o)
		o = c.follow(o, latest)
	}
	if o.verdict == timedOut || o.verdict == rejected {
		o.err = errs.After(o.err, o.runErr)
	}
	returned = true
	return o
}

// follow returns the outcome of the attempts so far, given the latest.
func (c *call[In, Out]) follow(before, next outcome[Out]) outcome[Out] {
	next.runs += before.runs
	next.entered = next.entered || before.entered
	if next.runErr == nil {
		next.runErr = before.runErr
	}
	switch next.verdict {
	case rejected: // a refused result is still the best there is
		next.value, next.scope, next.holding = before.value, before.scope, before.holding
		next.err = errs.After(next.err, before.err)
	case interrupted:
		c.cmd.discard(c.in, &before)
		next.err = errs.After(next.err, next.runErr)
	}
	return next
}
