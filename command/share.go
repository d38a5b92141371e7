package command

import (
	"context"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
)

// sharedRun is what a shared run tells its waiters beside its outcome.
type sharedRun struct {
	runs   int
	runErr error
}

// share makes the attempt a wait for a shared run, starting one if need be.
func (c *call[In, Out]) share() {
	f := c.fork()
	f.collapseKey, f.ticket = c.collapseKey, c.ticket
	f.totalEnd, f.deadline = clock.Never, clock.Add(c.now, c.settings.limit)
	ownLimit := c.totalEnd < f.deadline
	c.part.retain()
	share := c.cmd.collapser.Join(c.ctx, c.collapseKey, c.settings.limit, f.runShared)
	if share.Started {
		c.ticket, c.source = circuit.Ticket{}, FromRun
	} else {
		c.part.leave()
		c.settle(circuit.Ignored)
		c.source = FromCollapser
		c.tell(events.Collapsed, 0, nil)
	}

	waiting := c.ctx
	if ownLimit {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(c.ctx, c.totalEnd-c.now)
		defer cancel()
	}
	o, received, err := share.Wait(waiting)
	c.now = c.entry.reg.clock.Now()
	run := sharedRun{runs: 1} // it may start yet, for all that one who leaves can know
	switch c.outcome = o; {
	case o.shared != nil:
		run = *o.shared
	case received:
		c.verdict, c.err = panicked, err
	case c.ctx.Err() != nil:
		c.verdict, c.err = interrupted, err
	default:
		c.deadline = c.totalEnd
		c.expire(nil)
		c.tell(events.TimedOut, c.now-c.began, c.err)
	}
	if c.entered = c.entered || run.runs > 0; share.Started {
		c.runs += run.runs
	}
	if run.runErr != nil {
		c.runErr = run.runErr
	}
	if c.verdict == succeeded || c.verdict == refused {
		c.value = c.clone(c.value)
	}
}

// runShared makes the attempt on behalf of all its waiters, and reports it.
func (c *call[In, Out]) runShared(ctx context.Context) (outcome[Out], error) {
	c.ctx = ctx
	defer c.giveBack()
	if c.cacheKey == "" || !c.cachedMeanwhile() {
		if c.admit() {
			c.run()
		}
		c.report()
	}
	if c.verdict == succeeded && c.fill != nil {
		c.fill.Store(ctx, c.value)
	}
	if ctx.Err() != nil && c.fill == nil { // all have left
		c.letGo()
	}
	c.holding, c.shared = false, &sharedRun{runs: c.runs, runErr: c.runErr}
	return c.outcome, c.err
}

// cachedMeanwhile catches the run that ended between the starter's cache miss
// and its joining. Otherwise it readies this run to store its result.
func (c *call[In, Out]) cachedMeanwhile() bool {
	if c.cmd.spec.CacheStore == nil { // not worth a second trip to a shared store
		if value, _, ok := c.cmd.cache.Get(c.ctx, c.cacheKey); ok {
			c.value, c.verdict = value, succeeded
			return true
		}
	}
	c.fill = c.cmd.cache.Begin(c.cacheKey)
	return false
}
