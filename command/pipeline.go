package command

import (
	"context"
	"time"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/command/internal/partition"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// This file has the whole order of the layers, from the outside in:
//
//	fallback( cache( retry( collapser( hedge( endpoint( timeout( gates( Run
//
// The gates are the circuit, the quota, the rate limit, the bulkhead and chaos.
//
// No step changes the call. Each amends the caller's outcome in place, so that a
// result is found there and discarded if a user's function panics.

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
	if a.verdict == rejected {
		c.delayRejection(a)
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
	var fill *cache.Fill[Out]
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

// try says which attempt of a call this is, and where it may go.
type try struct {
	number int                  // from 1
	home   *partition.Partition // the call's own, which has its retry budget
	until  time.Duration        // when timeout.total ends
	paid   bool                 // the budget has granted the next attempt already
	owed   bool                 // this is that attempt, which takes the place of a write that was cut
	routing
}

// attempts makes the first attempt, and any retries.
func (c *call[In, Out]) attempts(o *outcome[Out]) {
	t := try{number: 1, home: c.cmd.entry.group.partitions.Enter(c.partition), until: clock.Never}
	if c.partition != "" {
		defer t.home.Leave()
	}
	if c.settings.total != clock.Never {
		t.until = clock.Add(c.now(), c.settings.total)
	}
	if c.settings.spendsBudget {
		t.home.Budget.Deposit()
	}
	c.attempt(&t, o, nil)
	if o.verdict != succeeded && c.goesOn(o) {
		c.retry(t, o)
	}
	if o.err != nil {
		o.err = errs.MarkNotRun(o.err, o.reach == notRun)
	}
}

// attempt gives the empty o the outcome of a run, shared or the call's own. held
// is the outcome of the attempt before, or nil.
func (c *call[In, Out]) attempt(t *try, o, held *outcome[Out]) {
	switch {
	case c.cacheKey != "" && c.ctx.Err() != nil: // it ended during a slow lookup
		o.verdict = interrupted
	case c.collapseKey != "" && c.share(t, o):
	case c.cmd.endpoints == nil && c.isSureRefused(t, &o.status):
	default:
		c.attemptAlone(t, o, held)
	}
	if o.isFailure() && errs.Reason(c.ctx) != nil {
		c.interrupt(o)
	}
}

func (c *call[In, Out]) attemptAlone(t *try, o, held *outcome[Out]) {
	var l lease
	defer func() {
		if l.stage != vacant { // a user's function has ended the goroutine
			l.release()
		}
	}()
	c.run(t, &l, o, held)
	l.finish(c.ctx, &o.status)
}

// run chooses an endpoint, takes the lease l through the gates, and runs Run
// under it: once, or with hedges. The caller finishes l.
func (c *call[In, Out]) run(t *try, l *lease, o, held *outcome[Out]) {
	var refusal error
	if c.cmd.endpoints == nil {
		l.part, l.partition, l.quota = t.home, c.partition, c.quota
		c.beginPlaced(l, t)
		refusal = l.admit(c.ctx, c.settings, c.cost, waiting)
	} else {
		refusal = c.admitToEndpoint(l, t)
	}
	if refusal != nil {
		o.status = l.refused(c.ctx, refusal)
		return
	}
	if held != nil && held.scope != nil && !c.letGo(held, l, &o.status) {
		return
	}
	if c.learns() {
		c.runWatched(t, l, o)
	} else {
		c.runOnce(l, o)
	}
	if l.stream != nil && o.verdict == succeeded {
		c.handOver(l, o, held)
	}
}

// admit takes the lease through the gates, in the one order that every kind of
// attempt has. With an error, l.gate says which one refused.
func (l *lease) admit(ctx context.Context, s *snapshot, cost int, how manner) error {
	if err := l.passCircuit(ctx, how); err != nil {
		return err
	}
	if !l.entry.group.quotas.Idle() {
		if err := l.passQuota(ctx, s, how); err != nil {
			return err
		}
	}
	if s.RateLimit.Enabled {
		if err := l.passRateLimit(ctx, s, cost, how); err != nil {
			return err
		}
	}
	if err := l.passBulkhead(ctx, how); err != nil {
		return err
	}
	if s.chaos {
		l.passChaos(s)
	}
	return nil
}
