package command

import (
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/caching"
	"github.com/resilient/resilient/internal/layers/fallback"
)

// This file has the steps that answer without a run: the cache and the fallback.

var standInKinds = [...]events.Kind{
	FromCache: events.CacheHit, FromStale: events.CacheStale, FromFallback: events.FallbackSucceeded,
}

// standIn returns the answer in which value, from somewhere other than a run,
// takes the place of a.
func (c *call[In, Out]) standIn(a answer[Out], value Out, from Source, age time.Duration) answer[Out] {
	c.cmd.discard(c.in, &a.outcome)
	if kind := standInKinds[from]; c.cmd.entry.reg.bus.Wants(kind) { // it is counted with the call's ending
		c.origin(int(a.runs)).publish(c.ctx, kind, age, a.err)
	}
	s := status{verdict: succeeded, source: from, runs: a.runs}
	return answer[Out]{outcome: outcome[Out]{value: value, status: s}, cause: a.err, age: age, begun: true}
}

// updateCache stores a success through fill, unless that is nil. An error that
// is an answer, for the call or for one key of a batch, removes the entry.
func (c *call[In, Out]) updateCache(fill *caching.Fill[Out], o *outcome[Out]) {
	switch {
	case o.verdict == answered || o.verdict == succeeded && !c.cmd.isWhole(c.in, o.value):
		c.cmd.cache.Invalidate(c.ctx, c.cacheKey)
	case o.verdict == succeeded && fill != nil:
		fill.Store(c.ctx, c.cmd.clone(o.value))
	}
}

// stale answers for a failed call with an expired entry, if there is one.
func (c *call[In, Out]) stale(a answer[Out]) answer[Out] {
	c.cmd.catchUp()
	value, age, ok := c.cmd.cache.Stale(c.ctx, c.cacheKey)
	switch {
	case errs.Canceled(c.ctx): // during a slow lookup
		return c.canceled(a, errs.After(errs.Ended(c.ctx), a.err))
	case ok:
		return c.standIn(a, c.cmd.clone(value), FromStale, age)
	}
	return a
}

// fallback asks the fallback to answer for a failed call.
func (c *call[In, Out]) fallback(a answer[Out]) answer[Out] {
	number := int(a.runs)
	switch {
	case c.cmd.spec.Fallback == nil:
		c.tell(events.FallbackMissing, number, 0, a.err)
		return a
	case !c.settings.Fallback.Enabled:
		c.tell(events.FallbackDisabled, number, 0, a.err)
		return a
	}
	value, verdict, err := fallback.Call(c.ctx, &c.cmd.entry.reg.guard, c.cmd.spec.Fallback, c.in, a.err)
	if verdict == fallback.Answered {
		return c.standIn(a, value, FromFallback, 0)
	}
	a.cause = a.err
	switch verdict {
	case fallback.Canceled:
		return c.canceled(a, err)
	case fallback.Declined:
		c.tell(events.FallbackMissing, number, 0, a.cause)
		return a
	case fallback.Panicked:
		c.tell(events.Panicked, number, 0, err)
	}
	a.err = markNotRun(err, !a.entered)
	c.tell(events.FallbackFailed, number, 0, a.err)
	return a
}

// canceled returns the answer for a caller that cancelled after the attempts.
func (c *call[In, Out]) canceled(a answer[Out], err error) answer[Out] {
	a.outcome = c.interrupt(a.outcome)
	a.err = markNotRun(err, !a.entered)
	return a
}
