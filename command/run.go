package command

import (
	"context"

	"github.com/resilient/resilient/chaos"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/breaker"
	"github.com/resilient/resilient/timeout"
)

// replaceHeld discards the refused result that an admitted attempt replaces, and
// reports whether that left time to run.
func (c *call[In, Out]) replaceHeld() bool {
	c.letGo()
	c.timeout() // the time that Discard took is not the dependency's
	switch c.outcome = (outcome[Out]{}); {
	case c.ctx.Err() != nil:
		c.interrupt()
	case c.now >= c.deadline:
		c.expire(nil)
	default:
		return true
	}
	c.permit = false
	c.part.release()
	return false
}

// run starts Run under the attempt's deadline, and hands it the permit.
func (c *call[In, Out]) run() {
	s := c.settings
	if c.cmd.spec.Hedge && s.Hedge.Enabled && !c.racing {
		c.race()
		return
	}
	if s.chaos {
		if c.fault = s.Chaos.Draw(); c.fault != (chaos.Fault{}) {
			c.tell(events.ChaosInjected, c.fault.Delay, nil)
		}
	}
	c.permit, c.entered = false, true
	c.runs++
	if c.waitsForRun() {
		c.inline = c.cmd.runner.Inline(c.ctx, c.now, c.deadline)
		c.work(c.inline)
		c.endInline()
		return
	}
	began := c.now
	scope, now, returned := c.cmd.runner.Do(c.ctx, &c.job, attempt.Limits{Now: began, Deadline: c.deadline, Grace: s.Timeout.Grace})
	if !returned {
		c.entry.abandoned.Add(1)
		c.outcome = outcome[Out]{final: c.cmd.spec.AtMostOnce}
	}
	c.took, c.now = now-began, now
	c.judge(scope)
}

func (c *call[In, Out]) waitsForRun() bool {
	return !c.forked && (c.settings.inline || c.cmd.alwaysWait)
}

func (c *call[In, Out]) endInline() {
	scope, now := c.inline, c.entry.reg.clock.Now()
	scope.Finish(now)
	c.inline, c.took, c.now = nil, now-c.now, now
	c.judge(scope)
}

// judge weighs what the job returned, if it did, against how its attempt ended.
func (c *call[In, Out]) judge(scope *attempt.Context) {
	c.ran, c.scope = true, scope
	c.entry.latency.Record(c.took)
	end := scope.End()
	if end == attempt.Returned && c.verdict == failed && errs.Reason(c.ctx) != nil {
		scope.Drop()
		end = attempt.Interrupted // Run saw the caller's deadline before the context did
	}
	switch {
	case c.verdict == succeeded && (end == attempt.Returned || c.cmd.spec.AtMostOnce):
		c.part.bulkhead.Observe(c.took, false)
		return
	case end == attempt.Returned:
		if c.runErr = c.err; c.verdict != refused && c.verdict != answered {
			scope.Drop()
		}
		return
	}

	own := c.err
	if own == context.Canceled || own == context.DeadlineExceeded { //nolint:errorlint // bare, it only echoes the context
		own = nil
	} else if own != nil {
		if end == attempt.Expired {
			own = errs.Overdue(own)
		}
		c.runErr = own
	}
	if c.holding && c.cmd.spec.Discard != nil && !c.waitsForRun() { // the caller's time is up
		go c.cmd.discard(c.in, new(c.outcome))
	} else {
		c.letGo()
	}
	c.outcome = outcome[Out]{verdict: interrupted, ran: true, took: c.took, final: c.final}
	if end == attempt.Expired {
		c.expire(own)
	} else {
		c.err = errs.After(errs.Ended(c.ctx), own)
	}
	if c.health() == circuit.Failure {
		c.part.bulkhead.Observe(c.took, true)
	}
}

// expire makes the outcome a timeout, after which Run returned own.
func (c *call[In, Out]) expire(own error) {
	exceeded := &timeout.ExceededError{Limit: c.settings.limit}
	if c.total = c.deadline == c.totalEnd; c.total {
		exceeded = &timeout.ExceededError{Limit: c.settings.Timeout.Total, Total: true}
	}
	c.verdict = timedOut
	c.err = &callError{command: c.entry.name, partition: c.partition, err: errs.After(exceeded, own)}
}

// health is what the attempt says about the dependency.
func (c *call[In, Out]) health() circuit.Outcome {
	switch {
	case !c.ran || c.verdict == ignored:
		return circuit.Ignored
	case c.verdict <= answered:
		return circuit.Success
	case c.total:
		return c.part.circuit.CutShort(context.DeadlineExceeded, c.took)
	case c.verdict == interrupted:
		return c.part.circuit.CutShort(errs.Reason(c.ctx), c.took)
	}
	return circuit.Failure
}

// report tells the listeners and the circuit how the attempt went.
func (c *call[In, Out]) report() {
	if c.verdict == succeeded {
		c.settle(circuit.Success)
		return
	}
	health := c.health()
	if c.verdict == timedOut {
		c.tell(events.TimedOut, c.took, c.err)
	}
	if health == circuit.Failure || c.verdict == ignored || c.verdict == timedOut {
		c.tell(events.AttemptFailed, c.took, c.err)
	}
	c.settle(health)
}

// settle hands in the circuit's ticket.
func (c *call[In, Out]) settle(health circuit.Outcome) {
	ticket := c.ticket
	c.ticket = breaker.Ticket{}
	ticket.DoneAt(health, c.took, c.now)
}
