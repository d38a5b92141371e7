package command

import (
	"context"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/layers/breaker"
)

// sharedRun is what a shared run tells its waiters beside its outcome.
type sharedRun struct {
	runs   int
	runErr error
}

// share makes the attempt a wait for a shared run, starting one if need be.
func (c *call[In, Out]) share() {
	f := c.fork()
	f.ticket = c.ticket
	f.totalEnd, f.deadline = clock.Never, clock.Add(c.now, c.settings.limit)
	runEnd := clock.Add(f.deadline, c.settings.Timeout.Grace)
	ownLimit := c.totalEnd < f.deadline
	c.part.retain()
	share := c.cmd.collapser.Join(c.ctx, c.collapseKey, c.settings.limit, f.runShared, f.reportShared)
	if share.Started {
		c.ticket, c.source = breaker.Ticket{}, FromRun
	} else {
		c.part.leave()
		c.settle(circuit.Ignored)
		c.source = FromCollapser
		c.tell(events.Collapsed, 0, nil)
	}

	// The run keeps its own time. A joiner has a last resort as well, because it
	// may be an observer that the run is waiting for.
	waiting, until := c.ctx, clock.Add(runEnd, time.Second)
	if ownLimit {
		until = c.totalEnd
	}
	if ownLimit || !share.Started && !share.Ready && until != clock.Never {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(c.ctx, until-c.now)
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

// runShared makes the attempt on behalf of all its waiters.
func (c *call[In, Out]) runShared(ctx context.Context) (outcome[Out], error) {
	c.ctx = ctx
	if c.cacheKey == "" || !c.cachedMeanwhile() {
		if c.admit() {
			c.run()
		}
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

// reportShared tells the listeners and the circuit, now that a call which they
// make cannot join the run and so wait for them.
func (c *call[In, Out]) reportShared() {
	defer c.giveBack()
	if c.verdict == rejected {
		c.tell(c.rejection, 0, c.err)
	}
	c.report()
}

// cachedMeanwhile catches the run that ended between the starter's cache miss
// and its joining. Otherwise it readies this run to store its result.
func (c *call[In, Out]) cachedMeanwhile() bool {
	if c.cmd.spec.CacheStore == nil { // not worth a second trip to a shared store
		if value, _, ok := c.cmd.cache.Get(c.ctx, c.cacheKey); ok {
			c.value, c.verdict = value, succeeded
			c.settle(circuit.Ignored)
			return true
		}
	}
	c.fill = c.cmd.cache.Begin(c.cacheKey)
	return false
}
