package command

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/fault"
)

var errDidNotReturn = errors.New("the function panicked or ended its goroutine")

// runOnce runs Run under the lease's deadline.
func (c *call[In, Out]) runOnce(l *lease) outcome[Out] {
	s := c.settings
	var j job[In, Out]
	j.origin, j.cmd, j.part, j.in = l.origin, c.cmd, l.part, c.in
	j.final, j.inline = c.cmd.spec.AtMostOnce, !c.background && (s.inline || c.cmd.alwaysWait)
	if s.chaos {
		j.fault = c.drawFault(l)
	}
	if c.cmd.streams {
		l.stream = c.newStream(l)
		j.stream = l.stream
	}
	if l.endpoint != nil {
		j.endpoint = &c.cmd.spec.Endpoints[l.index]
	}
	l.send()
	limits := attempt.Limits{Now: l.now, Deadline: l.deadline, Grace: s.Timeout.Grace, Number: l.number}
	var scope *attempt.Context
	if j.inline {
		scope = c.cmd.runner.Inline(c.ctx, limits)
		c.runInline(l, &j, scope)
	} else {
		var returned bool
		scope, l.now, returned = c.cmd.runner.Do(c.ctx, &j, limits)
		if !returned {
			l.leaveBehind()
			c.cmd.entry.abandoned.Add(1)
		}
	}
	j.took, j.runs, j.entered, j.tried = l.now-limits.Now, 1, true, 1<<l.index
	ok := j.verdict == succeeded && (scope.End() == attempt.Returned || c.takesLate(l))
	if !ok || l.stream == nil { // a stream's time runs until its first data
		c.cmd.entry.latency.Record(j.took)
	}
	if ok {
		return j.outcome
	}
	l.deadline = scope.Due() // progress may have moved it
	return c.judge(l, &j, scope)
}

// takesLate reports whether a success that came after its attempt's end is
// returned. A stream that has yet to give its first data has ended with the attempt.
func (c *call[In, Out]) takesLate(l *lease) bool {
	return c.cmd.spec.AtMostOnce && (l.stream == nil || !l.stream.HasFirst())
}

func (c *call[In, Out]) drawFault(l *lease) fault.Fault {
	f := fault.Draw(fault.Settings(c.settings.Chaos))
	if f != (fault.Fault{}) {
		l.tell(c.ctx, events.ChaosInjected, f.Delay, nil)
	}
	return f
}

// runInline does the job on this goroutine. If the job ends the goroutine, or
// is a handler that panics, the lease is finished as a failure on the way out.
func (c *call[In, Out]) runInline(l *lease, j *job[In, Out], scope *attempt.Context) {
	began := l.now
	defer func() {
		l.now = c.cmd.entry.reg.clock.Now()
		scope.Finish(l.now)
		if j.verdict == pending {
			c.failInline(l, j.outcome, l.now-began)
		}
	}()
	j.work(scope)
}

func (c *call[In, Out]) failInline(l *lease, held outcome[Out], took time.Duration) {
	defer c.cmd.discard(c.in, &held)
	s := crashed(errDidNotReturn)
	s.took = took
	c.cmd.entry.latency.Record(took)
	l.finish(c.ctx, &s)
}

// judge weighs what a job returned, if it did, against how its attempt ended.
func (c *call[In, Out]) judge(l *lease, j *job[In, Out], scope *attempt.Context) outcome[Out] {
	o, end := j.outcome, scope.End()
	if end == attempt.Returned && o.verdict == failed && errs.Reason(c.ctx) != nil {
		end = attempt.Interrupted // Run saw the caller's deadline before the context did
	}
	if end == attempt.Returned {
		if !o.holding && o.verdict != answered {
			scope.Drop()
		}
		o.runErr = o.err
		return o
	}

	if o.holding && c.cmd.spec.Discard != nil && !j.inline { // the caller's time is up
		go c.cmd.discard(c.in, new(o))
	} else {
		c.cmd.discard(c.in, &o)
	}
	o = o.emptied()
	o.runErr, o.throttled = scope.Own(o.err), false
	if end == attempt.Interrupted {
		o.verdict, o.err = interrupted, errs.After(errs.Ended(c.ctx), o.runErr)
		o.health = l.part.circuit.CutShort(errs.Reason(c.ctx), o.took)
		return o
	}
	o.verdict, o.err, o.health = timedOut, l.timeout(c.settings, o.runErr), circuit.Failure
	if l.cutByTotal() {
		o.health = l.part.circuit.CutShort(context.DeadlineExceeded, o.took)
	}
	return o
}

// unwind gives back what an attempt holds when a user's function has ended its goroutine.
func (c *call[In, Out]) unwind(l *lease, o *outcome[Out]) {
	defer c.cmd.discard(c.in, o)
	l.release()
}
