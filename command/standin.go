package command

import (
	"time"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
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
	a.value, a.scope, a.content = value, nil, nothing
	a.err, a.verdict, a.source = nil, succeeded, from
	if kind := standInKinds[from]; c.cmd.entry.reg.bus.Wants(kind) { // it is counted with the call's ending
		c.origin(int(a.runs)).publish(c.ctx, kind, age, a.cause)
	}
}

// updateCache stores a success through fill, unless that is nil. An error that
// is an answer, for the call or for one key of a batch, removes the entry.
func (c *call[In, Out]) updateCache(fill *cache.Fill[Out], o *outcome[Out]) {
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
	c.witness.Begin() // a fallback may have an effect of its own
	value, verdict, err := fallback.Call(c.ctx, c.cmd.spec.Fallback, c.in, a.cause, c.cmd.entry.logPanic)
	switch verdict {
	case fallback.Answered:
		c.standIn(a, value, FromFallback, 0)
	case fallback.Canceled:
		c.cancel(a, err)
	case fallback.Declined:
		c.witness.Clear()
		c.tell(events.FallbackMissing, number, 0, a.cause)
	case fallback.Panicked:
		c.tell(events.Panicked, number, 0, err)
		fallthrough
	case fallback.Failed:
		a.err = errs.MarkNotRun(err, a.reach == notRun)
		c.tell(events.FallbackFailed, number, 0, a.err)
	}
}

// delayRejection makes a rejection that nothing has answered for take as long as
// its gate asks, so that it never speeds up a loop. A call that has made a run has
// taken its time already, and a server sheds at once.
func (c *call[In, Out]) delayRejection(a *answer[Out]) {
	if a.took > 0 && a.reach == notRun && !c.cmd.serves {
		_ = clock.Sleep(c.ctx, min(a.took, c.settings.total)) // it stays a rejection
	}
}

// cancel ends the call of a caller that cancelled after the attempts.
func (c *call[In, Out]) cancel(a *answer[Out], err error) {
	c.interrupt(&a.outcome)
	a.err = errs.MarkNotRun(err, a.reach == notRun)
}
