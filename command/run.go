package command

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

var errDidNotReturn = errors.New("the function panicked or ended its goroutine")

// runWatched is runOnce for a run that its route's history may cut or race. If that becomes a race, l is
// afterwards the lease of the run whose outcome o is.
func (c *call[In, Out]) runWatched(t *try, l *lease, o *outcome[Out]) {
	var call hedge.Call
	switch overdue, cutAfter := c.consultHistory(t, l, &call); {
	case overdue != clock.Never:
		r := c.start(l, overdue)
		if r.Overdue() {
			c.race(t, l, r, call, o)
			return
		}
		c.await(l, r, o)
	case cutAfter != 0 && !c.isInline() && c.collapseKey == "": // those who share a run each need a retry
		c.runCuttable(t, l, o, cutAfter)
	default:
		c.runOnce(l, o)
	}
	if call.Route != nil && o.verdict <= answered {
		l.entry.hedger.Record(o.took)
	}
}

// runOnce runs Run under an admitted lease, with no race.
func (c *call[In, Out]) runOnce(l *lease, o *outcome[Out]) {
	switch {
	case !c.isInline():
		c.await(l, c.start(l, clock.Never), o)
	case c.cmd.serves && l.deadline == clock.Never && l.fault == nil:
		c.runHandler(l, o)
	default:
		c.runInline(l, o)
	}
}

// isInline reports whether a run that is not raced stays on the caller's goroutine.
func (c *call[In, Out]) isInline() bool {
	return !c.background && (c.settings.inline || c.cmd.alwaysWait)
}

// prepare fills in the job for the lease's run, and returns its limits.
func (c *call[In, Out]) prepare(l *lease, j *job[In, Out], o *outcome[Out]) attempt.Limits {
	j.origin, j.cmd, j.in, j.fault = l.origin, c.cmd, c.in, l.fault
	if l.fault != nil {
		l.tell(c.ctx, events.ChaosInjected, l.fault.Delay, nil)
	}
	if c.cmd.streams {
		l.stream = c.newStream(l)
		j.stream = l.stream
	}
	if l.endpoint != nil {
		j.endpoint = &c.cmd.spec.Endpoints[l.index]
	}
	o.reach = c.cmd.reach
	l.send()
	return attempt.Limits{Now: l.now, Deadline: l.deadline, Number: l.number}
}

// runInline does the job on this goroutine. If the job ends the goroutine, or
// is a handler that panics, the lease is finished as a failure on the way out.
func (c *call[In, Out]) runInline(l *lease, o *outcome[Out]) {
	var j job[In, Out]
	j.inline = true
	scope, began := c.cmd.runner.Inline(c.ctx, c.prepare(l, &j, o)), l.now
	defer func() {
		l.readClock()
		scope.Finish(l.now)
		if o.verdict == pending {
			c.failInline(l, l.now-began)
		} else {
			c.conclude(l, o, scope, began)
		}
	}()
	j.work(scope, o)
}

// runHandler is runInline for a server's handler that has no time limit. It gets its
// caller's own context, so the request is not copied, and a success needs no scope.
func (c *call[In, Out]) runHandler(l *lease, o *outcome[Out]) {
	began := l.now
	o.reach = c.cmd.reach
	l.send()
	defer func() {
		l.readClock()
		switch {
		case o.verdict == pending:
			c.failInline(l, l.now-began)
		case o.verdict == succeeded && c.ctx.Err() == nil:
			c.conclude(l, o, nil, began)
		default:
			scope := c.cmd.runner.Inline(c.ctx, attempt.Limits{Now: l.now, Deadline: clock.Never})
			scope.Finish(l.now)
			c.conclude(l, o, scope, began)
		}
	}()
	if _, err := c.cmd.spec.Run(c.ctx, c.in); err != nil {
		c.cmd.classify(&o.status, err)
	} else {
		o.verdict, o.health = succeeded, circuit.Success
	}
}

func (c *call[In, Out]) failInline(l *lease, took time.Duration) {
	s := crashed(errDidNotReturn)
	s.took = took
	c.cmd.entry.latency.record(took)
	l.report(c.ctx, attempt.Returned, &s)
	l.finish(c.ctx, &s)
}

// started is a run that is under way on a goroutine of its own.
type started[In, Out any] struct {
	*attempt.Run[task[In, Out]]
	scope *attempt.Context
}

func (c *call[In, Out]) start(l *lease, overdue time.Duration) started[In, Out] {
	r := c.cmd.runner.Get()
	return started[In, Out]{r, r.Start(c.ctx, c.prepare(l, &r.Job.job, &r.Job.outcome), overdue)}
}

// await gives o the outcome of a run, or leaves the run behind with its permit.
func (c *call[In, Out]) await(l *lease, r started[In, Out], o *outcome[Out]) {
	began := l.now
	var returned bool
	l.now, returned = r.Wait(c.settings.Timeout.Grace)
	if returned {
		*o = r.Job.outcome
		r.Put()
	} else {
		o.reach = c.cmd.reach
		defer func() { r.Leave(l.leaveBehind()) }() // once the limit has heard of it
	}
	c.conclude(l, o, r.scope, began)
}

// conclude completes the outcome of a run that has returned, or been given up, at l.now.
// scope may be nil for a success in time.
func (c *call[In, Out]) conclude(l *lease, o *outcome[Out], scope *attempt.Context, began time.Duration) {
	o.took, o.runs, o.tried, o.probe = l.now-began, 1, 1<<l.index, l.probe
	end := attempt.Returned
	if scope != nil {
		end = scope.End()
	}
	if end == attempt.Returned && o.verdict == failed && o.content == nothing && errs.Reason(c.ctx) != nil {
		end = attempt.Interrupted // Run saw the caller's deadline before the context did
	}
	if o.err != nil && errors.Is(o.err, attempt.ErrStreamed) {
		end, o.verdict, o.health, o.err = attempt.Returned, succeeded, circuit.Success, nil
	}
	l.report(c.ctx, end, &o.status)
	if l.route != nil && end == attempt.Returned && o.health == circuit.Success {
		l.recordRoute(began)
	}
	ok := o.verdict == succeeded && (end == attempt.Returned || c.takesLate(l))
	if !ok || l.stream == nil { // a stream's time runs until its first data
		c.cmd.entry.latency.record(o.took)
	}
	switch {
	case ok:
	case end == attempt.Returned:
		o.runErr = o.err
		if o.content == nothing && o.verdict != answered && !keptBesideError(o) {
			scope.Drop()
			o.scope = nil
		}
	default:
		l.deadline = scope.Due() // progress may have moved it
		c.cutShort(l, o, scope, end)
	}
}

// takesLate reports whether a success that came after its attempt's end is
// returned. A stream that has yet to give its first data has ended with the attempt.
func (c *call[In, Out]) takesLate(l *lease) bool {
	return c.cmd.spec.AtMostOnce && (l.stream == nil || !l.stream.HasFirst())
}

// cutShort makes o the outcome of a run that was told to stop, whatever it returned.
func (c *call[In, Out]) cutShort(l *lease, o *outcome[Out], scope *attempt.Context, end attempt.End) {
	if o.content == owned && c.cmd.spec.Discard != nil && !c.isInline() { // the caller's time is up
		go c.cmd.discard(c.in, new(*o))
	} else {
		c.cmd.discard(c.in, o)
	}
	o.empty()
	o.runErr = scope.Own(o.err)
	switch end {
	case attempt.Lost:
		o.verdict, o.err, o.health = interrupted, context.Canceled, circuit.Ignored
	case attempt.Interrupted:
		o.verdict, o.err = interrupted, errs.After(errs.Ended(c.ctx), o.runErr)
		o.health = l.part.Circuit.CutShort(errs.Reason(c.ctx), o.took)
	default:
		o.verdict, o.err, o.health = timedOut, l.timeout(c.settings, o.runErr), circuit.TimedOut
		if l.cut {
			o.health = circuit.Ignored
		} else if l.cutByTotal() {
			o.health = l.part.Circuit.CutShort(context.DeadlineExceeded, o.took)
		}
	}
}

// letGo discards what the attempt before has left, now that the lease of the next
// is admitted. It reports whether that one can still run, and if not gives s the reason.
func (c *call[In, Out]) letGo(held *outcome[Out], l *lease, s *status) bool {
	c.cmd.discard(c.in, held)
	l.startTime() // the time that Discard took is not the dependency's
	switch {
	case c.ctx.Err() != nil:
		s.verdict = interrupted
	case l.now >= l.deadline:
		s.verdict, s.err = timedOut, l.timeout(c.settings, nil)
	}
	return s.verdict == pending
}
