package command

import (
	"context"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/retrypolicy"
)

// The pipeline:
//
//	fallback( cache( retry( circuit( timeout( collapser( hedge( ratelimit( bulkhead( chaos( Run
//
// execute and attempt walk it in and out again, and each layer reads and changes
// the call's outcome. The layers are steps and not nested calls because every
// frame that is open while the caller waits for Run costs a mispredicted return.

func (c *call[In, Out]) execute(ctx context.Context, cmd *Command[In, Out], in In) {
	c.ctx, c.cmd, c.entry, c.in, c.settings = ctx, cmd, cmd.entry, in, cmd.entry.snapshot.Load()
	defer func() {
		switch {
		case c.done:
		case c.inline != nil: // Goexit in Run, or a handler's panic: the job has recorded it
			c.endInline()
			c.report()
			c.finish()
		default:
			c.rescue(recover())
		}
	}()
	if c.begin() && (c.cacheKey == "" || c.cacheMiss()) {
		c.part = c.entry.group.enter(c.partition)
		if c.settings.spendsBudget {
			c.part.budget.Deposit()
		}
		if c.attempt(); c.settings.Retry.Enabled && c.mayRetry() {
			c.retry()
		}
		if c.err != nil && !c.bareRejection() {
			c.seal()
		}
		if c.cacheKey != "" {
			c.cacheOutcome()
		}
		if c.needsAnswer() {
			c.fallback()
		}
	}
	c.finish()
}

func (c *call[In, Out]) attempt() {
	if c.number++; c.cacheKey != "" && c.ctx.Err() != nil { // it ended during a slow lookup
		c.interrupt()
		return
	}
	var err error
	if c.ticket, err = c.part.circuit.Allow(); err != nil {
		c.circuitRefused(err)
		return
	}
	c.timeout()
	if c.collapseKey != "" {
		c.share()
	} else {
		if c.admit() {
			c.run() // hedge, chaos, Run
		}
		c.report()
	}
	if c.verdict > answered && errs.Reason(c.ctx) != nil {
		c.interrupt()
	}
}

func (c *call[In, Out]) fallback() {
	switch {
	case c.cmd.spec.Fallback == nil:
		c.tell(events.FallbackMissing, 0, c.err)
		return
	case !c.settings.Fallback.Enabled:
		c.tell(events.FallbackDisabled, 0, c.err)
		return
	}
	c.cause = c.err
	value, verdict, err := fallback.Call(c.ctx, c.cmd.spec.Fallback, c.in, c.cause)
	switch verdict {
	case fallback.Answered:
		c.answer(value, FromFallback, events.FallbackSucceeded)
	case fallback.Declined:
		c.tell(events.FallbackMissing, 0, c.cause)
	case fallback.Panicked:
		c.tell(events.Panicked, 0, err)
		fallthrough
	default:
		c.err = err
		c.seal()
		c.tell(events.FallbackFailed, 0, c.err)
	}
}

func (c *call[In, Out]) cacheMiss() bool {
	if value, age, ok := c.cmd.cache.Get(c.ctx, c.cacheKey); ok {
		c.age = age
		c.answer(c.clone(value), FromCache, events.CacheHit)
		return false
	}
	c.tell(events.CacheMiss, 0, nil)
	if c.collapseKey == "" { // a shared run stores its own result
		c.fill = c.cmd.cache.Begin(c.cacheKey)
	}
	return true
}

func (c *call[In, Out]) cacheOutcome() {
	switch {
	case c.verdict == succeeded && c.fill != nil:
		c.fill.Store(c.ctx, c.clone(c.value))
	case c.verdict == answered:
		c.cmd.cache.Invalidate(c.ctx, c.cacheKey)
	case c.needsAnswer():
		c.cmd.catchUp()
		if value, age, ok := c.cmd.cache.Stale(c.ctx, c.cacheKey); ok {
			c.cause, c.age = c.err, age
			c.answer(c.clone(value), FromStale, events.CacheStale)
		}
	}
}

// retry goes on from a first attempt that may be retried.
func (c *call[In, Out]) retry() {
	var loop retrypolicy.Loop
	c.settings.retry.Begin(&loop, time.Time{}, c.part.budget)
	for c.mayRetry() {
		failure := c.err
		wait, verdict := loop.Fail(failure, min(clock.Left(c.ctx), c.totalEnd-c.entry.reg.clock.Now()))
		if verdict != retrypolicy.Retry {
			if verdict != retrypolicy.NotRetryable && verdict != retrypolicy.OutOfAttempts {
				c.tell(events.RetryDenied, 0, failure)
			}
			c.err = loop.Err(verdict)
			break
		}
		c.tell(events.Retrying, wait, failure)
		if clock.Sleep(c.ctx, wait) != nil {
			c.interrupt()
			return
		}
		if c.attempt(); c.verdict == rejected {
			c.err = errs.After(c.err, failure)
		}
	}
	if c.verdict == timedOut || c.verdict == rejected {
		c.err = errs.After(c.err, c.runErr)
	}
}

func (c *call[In, Out]) circuitRefused(reason error) {
	if _, open := reason.(*circuit.OpenError); !open { //nolint:errorlint // Allow returns it bare
		c.reject(events.CircuitThrottled, reason)
		return
	}
	c.verdict, c.err, c.ran = rejected, c.entry.rejection(c.partition, reason), false
	c.metOpen = 1 // counted with the call's ending
	if c.entry.reg.bus.Wants(events.CircuitRejected) {
		c.publish(c.ctx, events.CircuitRejected, 0, c.err)
	}
}

// timeout starts the attempt's time, and with the first the call's. run enforces it.
func (c *call[In, Out]) timeout() {
	c.now = c.entry.reg.clock.Now()
	if !c.timed {
		c.began, c.timed = c.now, true
	}
	if c.totalEnd == 0 {
		c.totalEnd = clock.Add(c.now, c.settings.total)
	}
	c.deadline = min(clock.Add(c.now, c.settings.limit), c.totalEnd)
}

// admit takes a turn from the rate limit and a permit from the bulkhead.
func (c *call[In, Out]) admit() bool {
	p := c.part
	if c.settings.RateLimit.Enabled && !c.waited(events.RateLimited, p.limiter.WaitWithin(c.ctx, c.deadline-c.now)) {
		return false
	}
	if !p.bulkhead.TryAcquire() && !c.waited(events.BulkheadRejected, p.bulkhead.AcquireWithin(c.ctx, c.deadline-c.now)) {
		return false
	}
	p.retain()
	c.permit = true
	return !c.holding || c.replaceHeld()
}
