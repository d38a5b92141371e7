package command

import (
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/caching"
)

// This file has the whole order of the layers, from the outside in:
//
//	fallback( cache( retry( endpoint( circuit( timeout( collapser( hedge( ratelimit( bulkhead( chaos( Run
//
// No step changes the call. The inner steps take what they need and return an
// outcome. The outer three amend the caller's answer in place, so that a result is
// found there and discarded if a user's function panics.

// answer is the fallback around the cache around the attempts.
func (c *call[In, Out]) answer(a *answer[Out]) {
	if c.cacheKey == "" {
		c.attempts(&a.outcome)
	} else {
		c.throughCache(a)
	}
	if c.needsAnswer(&a.status) {
		c.fallback(a)
	}
}

func (c *call[In, Out]) throughCache(a *answer[Out]) {
	value, age, version, hit := c.cmd.cache.Get(c.ctx, c.cacheKey)
	if hit {
		c.standIn(a, c.cmd.clone(value), FromCache, age)
		return
	}
	c.tell(events.CacheMiss, 0, 0, nil)
	if version != "" {
		c = new(c.atVersion(version))
	}
	var fill *caching.Fill[Out]
	if c.collapseKey == "" { // a shared run stores its own result
		fill = c.cmd.cache.Begin(c.cacheKey, version)
		defer fill.End()
	}
	c.attempts(&a.outcome)
	c.updateCache(fill, &a.outcome)
	if c.needsAnswer(&a.status) {
		c.stale(a)
	}
}

// attempts makes the first attempt, and any retries.
func (c *call[In, Out]) attempts(o *outcome[Out]) {
	first := try{number: 1, part: c.cmd.entry.group.partitions.enter(c.partition), until: clock.Never}
	if c.partition != "" {
		defer first.part.leave()
	}
	if c.settings.total != clock.Never {
		first.until = clock.Add(c.cmd.entry.reg.clock.Now(), c.settings.total)
	}
	if c.settings.spendsBudget {
		first.part.budget.Deposit()
	}
	*o = c.attempt(&first, nil)
	if o.mayRetry() && c.settings.Retry.Enabled {
		*o = c.retry(first, *o)
	}
	if o.err != nil {
		o.err = errs.MarkNotRun(o.err, !o.entered)
	}
}

// attempt chooses an endpoint, takes a lease from its circuit and the timeout,
// and runs under that, shared or alone. held is the outcome of the attempt
// before, or nil.
func (c *call[In, Out]) attempt(t *try, held *outcome[Out]) (o outcome[Out]) {
	if c.cacheKey != "" && c.ctx.Err() != nil { // it ended during a slow lookup
		return c.interrupt(o)
	}
	var l lease
	l.entry, l.partition, l.number, l.quota = c.cmd.entry, c.partition, t.number, c.quota
	var refusal error
	if c.cmd.endpoints == nil {
		refusal = l.admit(c.ctx, t, c.settings)
	} else {
		l, refusal = c.admitToEndpoint(*t)
	}
	if refusal != nil {
		o.verdict, o.err = l.refusedByCircuit(c.ctx, refusal)
		return o
	}
	if c.collapseKey != "" {
		var applies bool
		o, applies = c.share(l)
		if !applies {
			return c.alone().attempt(t, held)
		}
	} else {
		defer func() {
			if !l.finished {
				c.unwind(&l, &o)
			}
		}()
		o = c.run(&l, held)
		if l.stream != nil && o.verdict == succeeded {
			o = c.handOver(&l, o, held)
		}
		l.finish(c.ctx, &o.status)
	}
	if o.verdict > answered && errs.Reason(c.ctx) != nil {
		return c.interrupt(o)
	}
	return o
}

// run waits for the quota, adds a turn of the rate limit and a permit to the
// lease, and starts Run behind the chaos layer: once, or with hedges.
func (c *call[In, Out]) run(l *lease, held *outcome[Out]) outcome[Out] {
	layer, refusal := l.acquire(c.ctx, c.settings, c.cost)
	if refusal != nil {
		return outcome[Out]{status: l.refused(c.ctx, layer, refusal)}
	}
	if held != nil && held.holding {
		c.cmd.discard(c.in, held)
		l.restart(c.settings) // the time that Discard took is not the dependency's
		switch {
		case c.ctx.Err() != nil:
			return c.interrupt(outcome[Out]{})
		case l.now >= l.deadline:
			return outcome[Out]{status: status{verdict: timedOut, err: l.timeout(c.settings, nil)}}
		}
	}
	if l.failedOver {
		c.tellFailedOver(l)
	}
	if c.cmd.spec.Hedge && c.settings.Hedge.Enabled {
		return c.race(l)
	}
	return c.runOnce(l)
}
