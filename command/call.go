package command

import (
	"context"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/layers/breaker"
	"github.com/resilient/resilient/internal/layers/caching"
)

// call is the state of one call. It lives on its caller's stack: what another
// goroutine needs is copied, as a job or a fork.
type call[In, Out any] struct {
	job[In, Out] // the input, and the latest attempt's outcome

	ctx                   context.Context
	settings              *snapshot
	cacheKey, collapseKey string // empty if that layer is not in play
	forked                bool   // it runs on a goroutine of ours, for others
	racing                bool   // it is one run of a hedged attempt

	// Readings of the registry's clock. now is the latest.
	began, now, deadline, totalEnd time.Duration
	timed                          bool // began is set

	// What must be given back if the call is cut short.
	ticket breaker.Ticket
	permit bool
	inline *attempt.Context // set while Run is on this goroutine
	fill   *caching.Fill[Out]

	runs      int
	entered   bool  // Run was entered, by this call or one whose run it shared
	runErr    error // the last error that Run or Check returned
	source    Source
	age       time.Duration
	cause     error
	rejection events.Kind
	metOpen   uint8 // 1 once an open circuit has rejected it
	done      bool
}

// begin readies the call, and reports whether it goes on.
func (c *call[In, Out]) begin() bool {
	reg := c.entry.reg
	if hooks := reg.interceptors.All(); len(hooks) > 0 {
		c.ctx = intercept(c.ctx, c.entry.name, hooks)
	}
	if reg.bus.WantsFinal() {
		c.began, c.timed = reg.clock.Now(), true
	}
	if c.ctx.Err() != nil {
		c.interrupt()
		c.seal()
		return false
	}
	if c.cmd.spec.Partition != nil || c.cmd.collapser != nil {
		c.findKeys()
	}
	return true
}

// rescue ends a call in which a user's function other than Run panicked or
// called Goexit.
func (c *call[In, Out]) rescue(recovered any) {
	e := guard.Capture(recovered)
	e.Log("command " + c.entry.name)
	c.letGo()
	c.outcome, c.source = outcome[Out]{verdict: panicked, err: errs.After(e, c.err)}, FromRun
	c.seal()
	c.tell(events.Panicked, 0, e)
	c.finish()
}

// finish gives back what the call holds and tells its one final event.
func (c *call[In, Out]) finish() {
	if c.done = true; c.part != nil {
		c.giveBack()
	}
	end, err := endFailed, c.err
	switch {
	case c.source == FromFallback:
		end, err = endFallback, c.cause
	case c.source == FromStale:
		end, err = endStale, c.cause
	case c.source == FromCache:
		end = endCached
	case c.verdict == succeeded || c.verdict == answered:
		end = endSucceeded
	case c.cancelled():
		end = endCanceled
	}
	c.entry.endings[c.metOpen][end].Add(1)
	if kind := endingKinds[end][0]; c.entry.reg.bus.Wants(kind) {
		var took time.Duration
		if c.timed {
			took = c.entry.reg.clock.Now() - c.began
		}
		c.number = c.runs
		c.publish(c.ctx, kind, took, err)
	}
}

func (c *call[In, Out]) giveBack() {
	if c.ticket != (breaker.Ticket{}) {
		c.settle(circuit.Ignored)
	}
	if c.permit {
		c.part.release()
	}
	if c.fill != nil {
		c.fill.End()
	}
	c.part.leave()
}

func (c *call[In, Out]) result() Result[Out] {
	return Result[Out]{Value: c.value, Err: c.err, Cause: c.cause, Attempts: c.runs, Age: c.age, Source: c.source}
}

// fork returns a copy of the call that holds nothing, for another goroutine.
func (c *call[In, Out]) fork() *call[In, Out] {
	f := &call[In, Out]{ctx: c.ctx, settings: c.settings, cacheKey: c.cacheKey, forked: true}
	f.cmd, f.origin, f.part, f.in = c.cmd, c.origin, c.part, c.in
	f.now, f.deadline, f.totalEnd, f.timed = c.now, c.deadline, c.totalEnd, true
	return f
}

func (c *call[In, Out]) tell(kind events.Kind, d time.Duration, err error) {
	if c.entry.count(kind) {
		c.publish(c.ctx, kind, d, err)
	}
}

// waited takes the result of waiting for a turn or a permit, and reports
// whether the attempt goes on.
func (c *call[In, Out]) waited(rejection events.Kind, err error) bool {
	c.now = c.entry.reg.clock.Now()
	switch {
	case err == nil:
		return true
	case c.ctx.Err() != nil:
		c.verdict, c.err, c.ran = interrupted, err, false
	default:
		c.reject(rejection, err)
	}
	return false
}

// reject ends an attempt that never reached Run. A refused result stays held.
func (c *call[In, Out]) reject(kind events.Kind, reason error) {
	c.verdict, c.err, c.ran = rejected, c.entry.rejection(c.partition, reason), false
	if c.rejection = kind; !c.forked { // a shared run tells it with its report
		c.tell(kind, 0, c.err)
	}
}

// interrupt ends the attempts because the caller's context has ended.
func (c *call[In, Out]) interrupt() {
	c.letGo()
	c.outcome = outcome[Out]{verdict: interrupted, err: errs.After(errs.Ended(c.ctx), c.runErr)}
}

// answer replaces the outcome with a value from somewhere other than a run.
func (c *call[In, Out]) answer(value Out, from Source, kind events.Kind) {
	if c.holding {
		c.letGo()
	}
	c.value, c.err, c.verdict, c.source = value, nil, succeeded, from
	if c.entry.reg.bus.Wants(kind) { // it is counted with the call's ending
		c.publish(c.ctx, kind, c.age, c.cause)
	}
}

// letGo discards the refused result that the call may be holding.
func (c *call[In, Out]) letGo() {
	if held := c.outcome; held.holding {
		var none Out
		c.value, c.holding = none, false
		c.cmd.discard(c.in, &held)
	}
}

func (c *call[In, Out]) cancelled() bool {
	return c.verdict == interrupted && errs.Reason(c.ctx) == context.Canceled //nolint:errorlint // it is returned bare
}

// needsAnswer reports whether a stale entry or the fallback may step in.
func (c *call[In, Out]) needsAnswer() bool { return c.verdict > answered && !c.cancelled() }

func (c *call[In, Out]) mayRetry() bool {
	return !c.final && (c.verdict == failed || c.verdict == refused || c.verdict == timedOut)
}

func (c *call[In, Out]) clone(value Out) Out {
	if c.cmd.spec.Clone != nil {
		return c.cmd.spec.Clone(value)
	}
	return value
}

// seal makes NotRun of the call's error speak of this call, and not of a command
// that its Run or Fallback called.
func (c *call[In, Out]) seal() {
	if NotRun(c.err) == c.entered {
		c.err = &callError{err: c.err, notRun: !c.entered}
	}
}

// bareRejection reports whether the error is a first attempt's, which needs no seal.
func (c *call[In, Out]) bareRejection() bool { return c.verdict == rejected && !c.entered }
