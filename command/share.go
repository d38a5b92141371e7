package command

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/timeout"
)

// errPartial keeps a batch in which some key failed out of the collapser's window.
var errPartial = errors.New("part of the result is an error")

// joinerPatience is how long after a shared run should have ended a caller who
// joined it gives up. That caller may be an observer which the run is waiting for.
const joinerPatience = time.Second

// share makes the attempt a wait for a shared run, and starts one if there is
// none. It returns false, and leaves o empty, if the call must go on by itself.
func (c *call[In, Out]) share(t *try, o *outcome[Out]) bool {
	now := c.now()
	if c.settings.Circuit.Mode == circuit.ForceOpen || c.cmd.endpoints == nil && !t.home.Circuit.Admits(now) {
		return false // to be refused, which needs no goroutine
	}
	run := &sharedRun[In, Out]{call: *c, try: *t}
	run.call.background = true
	run.try.until = clock.Never // it belongs to all its waiters, so one caller's total does not bound it
	t.home.Retain()
	limit, _ := c.settings.Timeout.LimitFor(c.ctx, timeout.Attempt{})
	share := c.cmd.flights.Join(c.ctx, c.collapseKey, limit, run)
	if !share.Started {
		t.home.Leave()
		c.tell(events.Collapsed, t.number, 0, nil)
	}
	quota := c.awaitShared(&share, t, now, limit, o)
	if o.verdict == throttled && quota != c.quota { // that says nothing of how this call would go
		*o = outcome[Out]{}
		return false
	}
	if !share.Started {
		o.runs, o.source = 0, FromCollapser
	}
	if o.content == shared {
		o.value = c.cmd.clone(o.value)
	}
	return true
}

// awaitShared gives o the outcome of a shared run that was joined at began, and
// returns the quota that the run spent.
func (c *call[In, Out]) awaitShared(share *collapser.Share[sharedOutcome[Out]], t *try, began, limit time.Duration, o *outcome[Out]) (quota string) {
	s, waiting := c.settings, c.ctx
	wait, exceeded := clock.Never, timeout.ExceededError{Limit: limit}
	switch {
	case t.until-began < limit && t.until != clock.Never:
		wait, exceeded = t.until-began, timeout.ExceededError{Limit: s.total, Total: true}
	case !share.Started && !share.Ready():
		wait = clock.Add(limit, s.Timeout.Grace+joinerPatience)
	}
	if wait != clock.Never {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(c.ctx, wait)
		defer cancel()
	}
	ended, received, err := share.Wait(waiting)
	if ended.verdict != pending {
		*o = ended.outcome
		return ended.quota
	}
	o.runs, o.reach = 1, c.cmd.reach // for all that this caller can know
	if c.cmd.spec.KeepEndpoint && c.cmd.endpoints != nil {
		o.reach = final // nor does it know where
	}
	switch from := c.origin(t.number); {
	case received: // a user's function ended the run's goroutine
		o.status = crashed(err)
	case c.ctx.Err() != nil:
		o.verdict, o.err = interrupted, err
	default:
		o.verdict, o.err = timedOut, from.named(new(exceeded))
		from.tell(c.ctx, events.TimedOut, c.now()-began, o.err)
	}
	return c.quota
}

// sharedOutcome is what each waiter of a shared run gets.
type sharedOutcome[Out any] struct {
	outcome[Out]
	quota string // of the call that started the run
}

// sharedRun is an attempt that is made on behalf of all its waiters.
type sharedRun[In, Out any] struct {
	call   call[In, Out]
	try    try
	lease  lease
	status status
}

// Run makes the attempt, and stores its success in the cache.
func (r *sharedRun[In, Out]) Run(ctx context.Context) (sharedOutcome[Out], error) {
	c := &r.call
	c.ctx = ctx
	var o outcome[Out]
	var fill *cache.Fill[Out]
	if c.cacheKey != "" {
		var found bool
		if o.value, found = c.cachedMeanwhile(); found {
			o.verdict, o.content = succeeded, shared
			return sharedOutcome[Out]{outcome: o}, nil
		}
		fill = c.cmd.cache.Begin(c.cacheKey, c.cacheVersion)
		defer fill.End()
	}
	c.run(&r.try, &r.lease, &o, nil)
	r.status = o.status
	r.lease.releasePermit() // storing may be slow
	err := o.err
	switch {
	case o.verdict == succeeded && !c.cmd.isWhole(c.in, o.value):
		err = errPartial
	case o.verdict == succeeded && fill != nil:
		fill.Store(ctx, o.value)
	}
	if ctx.Err() != nil && fill == nil { // all have left
		c.cmd.discard(c.in, &o)
	}
	if o.scope = nil; o.content == owned {
		o.content = shared
	}
	return sharedOutcome[Out]{outcome: o, quota: c.quota}, err
}

// After finishes the lease, now that a call which an observer makes cannot join
// the run and so wait for itself.
func (r *sharedRun[In, Out]) After() {
	defer r.try.home.Leave()
	defer r.lease.release()
	r.lease.finish(r.call.ctx, &r.status)
}

// cachedMeanwhile finds the result of a run that ended between this call's cache
// miss and its joining. That is not worth a second trip to a shared store.
func (c *call[In, Out]) cachedMeanwhile() (value Out, ok bool) {
	if c.cmd.spec.CacheStore == nil {
		value, _, _, ok = c.cmd.cache.Get(c.ctx, c.cacheKey)
	}
	return value, ok
}
