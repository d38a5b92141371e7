package command

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/layers/caching"
	"github.com/resilient/resilient/internal/layers/flight"
)

// errPartial keeps a batch in which some key failed out of the collapser's window.
var errPartial = errors.New("part of the result is an error")

// joinerPatience is how long after a shared run should have ended a caller who
// joined it gives up. That caller may be an observer which the run is waiting for.
const joinerPatience = time.Second

// share makes the attempt a wait for a shared run. If there is none, it starts
// one and hands it the lease. It returns false if the run was throttled on another
// quota than this call's, which says nothing of how this call would go.
func (c *call[In, Out]) share(l lease) (_ outcome[Out], applies bool) {
	run := &sharedRun[In, Out]{call: *c, lease: l}
	run.call.background = true
	// The run belongs to all its waiters, so one caller's total does not bound it.
	run.lease.until = clock.Never
	if l.cutByTotal() {
		run.lease.deadline = clock.Add(l.now, c.settings.limit)
	}
	runEnd, ownLimit := clock.Add(run.lease.deadline, c.settings.Timeout.Grace), l.until < run.lease.deadline

	share := c.cmd.flights.Join(c.ctx, c.collapseKey, c.settings.limit, run)
	if !share.Started {
		l.release()
		l.tell(c.ctx, events.Collapsed, 0, nil)
	}
	until := clock.Never
	switch {
	case ownLimit:
		until = l.until
	case !share.Started && !share.Ready():
		until = clock.Add(runEnd, joinerPatience)
	}
	o, quota := c.await(&share, &l, until)
	if o.throttled && quota != c.quota {
		return outcome[Out]{}, false
	}
	if !share.Started {
		o.runs, o.source = 0, FromCollapser
	}
	if o.verdict == succeeded || o.checked {
		o.value = c.cmd.clone(o.value)
	}
	return o, true
}

// alone returns the call as one that shares no run.
func (c *call[In, Out]) alone() *call[In, Out] {
	next := *c
	next.collapseKey = ""
	return &next
}

// await waits for a shared run's outcome, at most until the given time.
func (c *call[In, Out]) await(share *flight.Share[sharedOutcome[Out]], l *lease, until time.Duration) (o outcome[Out], quota string) {
	waiting := c.ctx
	if until != clock.Never {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(c.ctx, until-l.now)
		defer cancel()
	}
	shared, received, err := share.Wait(waiting)
	if shared.verdict != pending {
		return shared.outcome, shared.quota
	}
	o.runs, o.entered = 1, true // for all that this caller can know
	switch {
	case received: // a user's function ended the run's goroutine
		o.verdict, o.err = panicked, err
	case c.ctx.Err() != nil:
		o.verdict, o.err = interrupted, err
	default:
		o.verdict, o.err = timedOut, l.timeout(c.settings, nil)
		l.tell(c.ctx, events.TimedOut, l.entry.reg.clock.Now()-l.now, o.err)
	}
	return o, c.quota
}

// sharedOutcome is what each waiter of a shared run gets.
type sharedOutcome[Out any] struct {
	outcome[Out]
	quota string // of the call that started the run
}

// sharedRun is an attempt that is made on behalf of all its waiters.
type sharedRun[In, Out any] struct {
	call   call[In, Out]
	lease  lease
	status status
}

// Run makes the attempt, and stores its success in the cache.
func (r *sharedRun[In, Out]) Run(ctx context.Context) (sharedOutcome[Out], error) {
	c := &r.call
	c.ctx = ctx
	var fill *caching.Fill[Out]
	if c.cacheKey != "" {
		value, ok := c.cachedMeanwhile()
		if ok {
			return sharedOutcome[Out]{outcome: outcome[Out]{value: value, status: status{verdict: succeeded}}}, nil
		}
		fill = c.cmd.cache.Begin(c.cacheKey, c.cacheVersion)
		defer fill.End()
	}
	o := c.run(&r.lease, nil)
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
	o.checked, o.scope, o.holding = o.holding, nil, false // no one waiter may dispose of it
	return sharedOutcome[Out]{outcome: o, quota: c.quota}, err
}

// After finishes the lease, now that a call which an observer makes cannot join
// the run and so wait for itself.
func (r *sharedRun[In, Out]) After() {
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
