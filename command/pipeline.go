package command

import (
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/retrypolicy"
)

// The pipeline, from the outside in. Each layer calls the next, and reads and
// changes the call's outcome.
//
//	fallback( cache( retry( circuit( timeout( collapser( hedge( ratelimit( bulkhead( chaos( Run

func (c *call[In, Out]) fallback() {
	c.cache()
	if !c.needsAnswer() {
		return
	}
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
		c.answer(value, FromFallback)
		c.tell(events.FallbackSucceeded, 0, c.cause)
	case fallback.Declined:
		c.tell(events.FallbackMissing, 0, c.cause)
	case fallback.Panicked:
		c.tell(events.Panicked, 0, err)
		fallthrough
	default:
		c.err = c.sealed(err)
		c.tell(events.FallbackFailed, 0, c.err)
	}
}

func (c *call[In, Out]) cache() {
	if c.cacheKey == "" {
		c.retry()
		return
	}
	store := c.cmd.cache
	if value, age, ok := store.Get(c.ctx, c.cacheKey); ok {
		c.answer(c.clone(value), FromCache)
		c.age = age
		c.tell(events.CacheHit, age, nil)
		return
	}
	c.tell(events.CacheMiss, 0, nil)
	if c.collapseKey == "" { // a shared run stores its own result
		c.fill = store.Begin(c.cacheKey)
	}
	c.retry()
	switch {
	case c.verdict == succeeded && c.fill != nil:
		c.fill.Store(c.ctx, c.clone(c.value))
	case c.verdict == answered:
		store.Invalidate(c.ctx, c.cacheKey)
	case c.needsAnswer():
		if value, age, ok := store.Stale(c.ctx, c.cacheKey); ok {
			c.cause, c.age = c.err, age
			c.answer(c.clone(value), FromStale)
			c.tell(events.CacheStale, age, c.cause)
		}
	}
}

func (c *call[In, Out]) retry() {
	c.part = c.entry.group.enter(c.partition)
	if c.settings.spendsBudget {
		c.part.budget.Deposit()
	}
	c.circuit()
	if c.settings.Retry.Enabled && c.mayRetry() {
		c.tryAgain()
	}
	if c.err != nil {
		c.err = c.sealed(c.err)
	}
}

func (c *call[In, Out]) tryAgain() {
	var loop retrypolicy.Loop
	c.settings.retry.Begin(&loop, time.Time{}, c.part.budget)
	for c.mayRetry() {
		failure := c.err
		wait, verdict := loop.Fail(failure, min(clock.Left(c.ctx), c.totalEnd-c.now))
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
		if c.circuit(); c.verdict == rejected {
			c.err = errs.After(c.err, failure)
		}
	}
	if c.verdict == timedOut || c.verdict == rejected {
		c.err = errs.After(c.err, c.runErr)
	}
}

func (c *call[In, Out]) circuit() {
	c.attempt++
	var err error
	if c.ticket, err = c.part.circuit.Allow(); err != nil {
		kind := events.CircuitRejected
		if err == circuit.ErrThrottled { //nolint:errorlint // Allow returns it bare
			kind = events.CircuitThrottled
		}
		c.reject(kind, err)
		return
	}
	c.timeout()
	if c.verdict > answered && c.callerLeft() {
		c.interrupt()
	}
}

// timeout sets the attempt's deadline, which run enforces.
func (c *call[In, Out]) timeout() {
	c.setDeadline()
	c.collapser()
}

func (c *call[In, Out]) collapser() {
	if c.collapseKey != "" {
		c.share()
		return
	}
	c.hedge()
	c.report()
}

func (c *call[In, Out]) hedge() {
	if !c.ratelimit() || !c.bulkhead() {
		return
	}
	if c.holding {
		c.letGo()
		c.setDeadline()
	}
	if c.cmd.spec.Hedge && c.settings.Hedge.Enabled {
		c.race()
	} else {
		c.run()
	}
}

func (c *call[In, Out]) ratelimit() bool {
	return !c.settings.RateLimit.Enabled ||
		c.waited(events.RateLimited, c.part.limiter.WaitWithin(c.ctx, c.deadline-c.now))
}

func (c *call[In, Out]) bulkhead() bool {
	b := c.part.bulkhead
	if !b.TryAcquire() && !c.waited(events.BulkheadRejected, b.AcquireWithin(c.ctx, c.deadline-c.now)) {
		return false
	}
	c.part.retain()
	c.permit = true
	return true
}
