package command

import (
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/caching"
	"github.com/resilient/resilient/internal/layers/fallback"
)

// This file has the steps that amend a call's answer without a run: the cache and
// the fallback.

var standInKinds = [...]events.Kind{
	FromCache: events.CacheHit, FromStale: events.CacheStale, FromFallback: events.FallbackSucceeded,
}

// standIn makes value, from somewhere other than a run, the answer.
func (c *call[In, Out]) standIn(a *answer[Out], value Out, from Source, age time.Duration) {
	c.cmd.discard(c.in, &a.outcome)
	a.cause, a.age = a.err, age
	a.value, a.scope, a.holding = value, nil, false
	a.err, a.verdict, a.source = nil, succeeded, from
	if kind := standInKinds[from]; c.cmd.entry.reg.bus.Wants(kind) { // it is counted with the call's ending
		c.origin(int(a.runs)).publish(c.ctx, kind, age, a.cause)
	}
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
func (c *call[In, Out]) stale(a *answer[Out]) {
	c.cmd.catchUp()
	value, age, ok := c.cmd.cache.Stale(c.ctx, c.cacheKey)
	switch {
	case errs.Canceled(c.ctx): // during a slow lookup
		c.cancel(a, errs.After(errs.Ended(c.ctx), a.err))
	case ok:
		c.standIn(a, c.cmd.clone(value), FromStale, age)
	}
}

// fallback asks the fallback to answer for a failed call.
func (c *call[In, Out]) fallback(a *answer[Out]) {
	number := int(a.runs)
	switch {
	case c.cmd.spec.Fallback == nil:
		c.tell(events.FallbackMissing, number, 0, a.err)
		return
	case !c.settings.Fallback.Enabled:
		c.tell(events.FallbackDisabled, number, 0, a.err)
		return
	}
	a.cause = a.err
	value, verdict, err := fallback.Call(c.ctx, &c.cmd.entry.reg.guard, c.cmd.spec.Fallback, c.in, a.cause)
	switch verdict {
	case fallback.Answered:
		c.standIn(a, value, FromFallback, 0)
	case fallback.Canceled:
		c.cancel(a, err)
	case fallback.Declined:
		c.tell(events.FallbackMissing, number, 0, a.cause)
	case fallback.Panicked:
		c.tell(events.Panicked, number, 0, err)
		fallthrough
	case fallback.Failed:
		a.err = errs.MarkNotRun(err, !a.entered)
		c.tell(events.FallbackFailed, number, 0, a.err)
	}
}

// cancel ends the call of a caller that cancelled after the attempts.
func (c *call[In, Out]) cancel(a *answer[Out], err error) {
	a.outcome = c.interrupt(a.outcome)
	a.err = errs.MarkNotRun(err, !a.entered)
}
