package command

import (
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command/internal/balance"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/request"
	"github.com/resilient/resilient/retrypolicy"
)

// goesOn reports whether another attempt may follow one that did not succeed. With
// retry off, a call that has had no effect may still move to another endpoint.
func (c *call[In, Out]) goesOn(o *outcome[Out]) bool {
	if c.cmd.endpoints != nil && o.reach <= declined && (o.mayRetry() || o.isDenied()) {
		return true
	}
	return o.mayRetry() && c.settings.Retry.Enabled
}

// hasRetry reports whether attempt t would be repeated if it were cut short, budget allowing.
func (c *call[In, Out]) hasRetry(t *try) bool {
	s := &c.settings.Retry
	return s.Enabled && t.number-t.free < s.MaxAttempts && c.cmd.reach != final &&
		!c.traits().Has(request.Spent|request.RetriedOutside)
}

// retry goes on from an attempt t whose outcome o may be retried or moved.
func (c *call[In, Out]) retry(t try, o *outcome[Out]) {
	loop := retrypolicy.Loop{Rules: c.settings.retry, Budget: &t.home.Budget}
	var way course
	for c.goesOn(o) {
		wait, again := c.decide(&loop, &way, &t, o)
		if !again {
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
	if way.denier != nil && o.health == circuit.Success {
		way.denier.Blame()
	}
	if o.verdict == timedOut || o.reach == notRun {
		o.err = errs.After(o.err, o.runErr)
	}
	o.reach = max(o.reach, way.reach)
}

// course is where a call's attempts have been.
type course struct {
	tried  endpointSet       // since the call last backed off
	failed endpointSet       // ever, but for those that spent no attempt
	barred endpointSet       // for good, by Spec.KeepEndpoint
	reach  reach             // the furthest
	denier *balance.Endpoint // the one that the call has left for being Denied
}

// decide says whether an attempt follows o, and after what wait. It gives t that
// attempt's routing, or else gives o its last error.
//
// A move away from a probe, or from a run that sent nothing, spends no attempt.
// Each such move uses up an endpoint instead, so there is an end to them.
func (c *call[In, Out]) decide(loop *retrypolicy.Loop, way *course, t *try, o *outcome[Out]) (wait time.Duration, again bool) {
	usesUp := o.tried&^way.tried != 0
	next, possible := c.plan(way, t, o)
	if !possible {
		return 0, false
	}
	if t.moves && usesUp && (o.probe || o.reach <= unsent) {
		if _, verdict := c.settings.retry.Next(0, 0, o.err); verdict == retrypolicy.NotRetryable {
			return 0, false
		}
		t.free++
		return 0, true
	}
	wait, verdict := loop.Fail(o.err, min(clock.Left(c.ctx), t.until-c.now()), next)
	switch {
	case verdict == retrypolicy.Retry:
		c.spend(way, t, o)
		return wait, true
	case o.isDenied():
		return 0, false
	case verdict != retrypolicy.NotRetryable && verdict != retrypolicy.OutOfAttempts:
		c.tell(events.RetryDenied, t.number, 0, o.err)
	}
	o.err = loop.Err(verdict)
	return 0, false
}

// plan says what the attempt after o would be, and gives t the endpoints to avoid.
func (c *call[In, Out]) plan(way *course, t *try, o *outcome[Out]) (next retrypolicy.Next, possible bool) {
	way.tried, way.reach = way.tried|o.tried, max(way.reach, o.reach)
	if c.cmd.spec.KeepEndpoint && o.reach >= sent && way.barred == 0 {
		way.barred = ^o.tried
	}
	// An endpoint that has turned the call away is alive, and so a better place for it than one in doubt.
	evenDoubted := !o.isDenied() && (o.verdict != throttled || c.isMovable())
	traits := c.traits()
	switch {
	case traits.Has(request.Spent) && way.reach >= sent, o.isDenied() && way.denier != nil:
		return next, false
	case c.canMove(way.tried|way.barred, evenDoubted):
		next = retrypolicy.Elsewhere
	case traits.Has(request.RetriedOutside), o.isDenied(), !c.settings.Retry.Enabled:
		return next, false
	case o.reach == notRun || t.paid:
		next, way.tried = retrypolicy.Unsent, 0
	default:
		next, way.tried = retrypolicy.Again, 0
	}
	t.avoid, t.moves = way.tried|way.barred, next == retrypolicy.Elsewhere
	t.owed, t.paid = t.paid && !t.moves, false
	return next, true
}

// spend notes that o has spent an attempt. Endpoints of one rank often fail
// together, so the last attempt prefers a rank that has not failed the call.
func (c *call[In, Out]) spend(way *course, t *try, o *outcome[Out]) {
	all := c.cmd.endpoints
	if way.failed |= o.tried; all == nil || o.tried == 0 {
		return
	}
	if o.isDenied() {
		way.denier = all.Members[o.tried.First()].Endpoint
	}
	if t.number+1-t.free == c.settings.Retry.MaxAttempts {
		t.last = all.RanksOf(way.failed)
	}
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
