package command

import (
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/request"
	"github.com/resilient/resilient/retrypolicy"
)

// goesOn reports whether another attempt may follow a first one that did not succeed.
func (c *call[In, Out]) goesOn(o *outcome[Out]) bool { return o.mayRetry() && c.settings.Retry.Enabled }

// hasRetry reports whether attempt t would be repeated if it were cut short.
func (c *call[In, Out]) hasRetry(t *try) bool {
	s := &c.settings.Retry
	return s.Enabled && t.number < s.MaxAttempts && c.cmd.reach != final &&
		!c.traits().Has(request.Spent|request.RetriedOutside) && !t.home.Budget.Spent()
}

// retry goes on from an attempt t whose outcome o may be retried.
func (c *call[In, Out]) retry(t try, o *outcome[Out]) {
	loop := retrypolicy.Loop{Rules: c.settings.retry, Budget: &t.home.Budget}
	var way course
	for o.mayRetry() {
		next, possible := c.plan(&way, &t, o)
		if !possible {
			break
		}
		wait, verdict := loop.Fail(o.err, min(clock.Left(c.ctx), t.until-c.now()), next)
		if verdict != retrypolicy.Retry {
			if verdict != retrypolicy.NotRetryable && verdict != retrypolicy.OutOfAttempts {
				c.tell(events.RetryDenied, t.number, 0, o.err)
			}
			o.err = loop.Err(verdict)
			break
		}
		c.tell(events.Retrying, t.number, wait, o.err)
		if ended := clock.Sleep(c.ctx, wait); ended != nil {
			c.interrupt(o)
			break
		}
		t.number++
		c.attemptAgain(&t, o)
	}
	if o.verdict == timedOut || o.reach == notRun {
		o.err = errs.After(o.err, o.runErr)
	}
	o.reach = max(o.reach, way.reach)
}

// course is where a call's attempts have been.
type course struct {
	tried  endpointSet // since the call last backed off
	barred endpointSet // for good, by Spec.KeepEndpoint
	reach  reach       // the furthest
}

// plan says what the attempt after o would be, and gives t the endpoints to avoid.
func (c *call[In, Out]) plan(way *course, t *try, o *outcome[Out]) (next retrypolicy.Next, possible bool) {
	way.tried, way.reach = way.tried|o.tried, max(way.reach, o.reach)
	if c.cmd.spec.KeepEndpoint && o.reach >= sent && way.barred == 0 {
		way.barred = ^o.tried
	}
	traits := c.traits()
	switch {
	case traits.Has(request.Spent) && way.reach >= sent:
		return next, false
	case c.canMove(way.tried | way.barred):
		next = retrypolicy.Elsewhere
	case traits.Has(request.RetriedOutside):
		return next, false
	case o.reach == notRun:
		next, way.tried = retrypolicy.Unsent, 0
	default:
		next, way.tried = retrypolicy.Again, 0
	}
	t.avoid, t.moves = way.tried|way.barred, next == retrypolicy.Elsewhere
	return next, true
}

// attemptAgain makes attempt t, and o the outcome of all the attempts so far.
func (c *call[In, Out]) attemptAgain(t *try, o *outcome[Out]) {
	before := *o
	*o = outcome[Out]{}
	defer func() {
		o.runs += before.runs
		c.cmd.discard(c.in, &before)
	}()
	c.attempt(t, o, &before)
	if o.runErr == nil {
		o.runErr = before.runErr
	}
	switch {
	case o.verdict == interrupted:
		o.err = errs.After(o.err, o.runErr)
	case o.verdict == rejected || o.verdict == throttled && o.reach == notRun: // a refused result is still the best there is
		o.value, o.scope, o.content = before.value, before.scope, before.content
		o.err = errs.After(o.err, before.err)
		before.empty()
	}
}
