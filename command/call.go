package command

import (
	"context"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/request"
	"github.com/resilient/resilient/internal/witness"
)

// call is what is known of a call before its first attempt. It does not change
// after that, so another goroutine can be given a plain copy.
type call[In, Out any] struct {
	cmd      *Command[In, Out]
	ctx      context.Context
	in       In
	settings *snapshot
	keys
	witness    *witness.Witness // nil unless a job makes the call
	began      time.Duration    // read only if somebody listens for the call's end
	timed      bool             // began was read
	background bool             // this copy is on a goroutine of ours, so Run is never inline
}

// execute makes one call, which w has been told of, and tells its one final event.
// The answer goes to a, so that it is there even if a user's function ends the goroutine.
func (c *Command[In, Out]) execute(ctx context.Context, in In, w *witness.Witness, a *answer[Out]) {
	var cl call[In, Out]
	cl.cmd, cl.ctx, cl.in, cl.settings, cl.cost, cl.witness = c, ctx, in, c.entry.snapshot.Load(), 1, w
	reached, complete := notRun, false
	defer func() { // the panic of a server's handler goes on
		switch {
		case complete:
		case c.serves:
			cl.crash(a, reached, guard.Capture("the handler panicked"))
		default:
			cl.crash(a, reached, cl.recovered(recover()))
		}
	}()
	cl.begin()
	if cl.ctx.Err() != nil {
		a.verdict, a.err = interrupted, errs.MarkNotRun(errs.Ended(cl.ctx), true)
	} else {
		if c.hasKeys {
			cl.findKeys()
		}
		reached = final // for all that a panic would let us know
		cl.answer(a)
	}
	complete = true
	if a.content != streaming { // a stream tells its own end
		cl.tellEnd(a)
	}
}

func (c *call[In, Out]) now() time.Duration { return c.cmd.entry.reg.clock.Now() }

// traits returns what a client adapter says of the call now.
func (c *call[In, Out]) traits() request.Traits {
	if c.request == nil {
		return 0
	}
	return c.request.Traits()
}

// begin runs the interceptors, and notes the time if anybody will ask for it.
func (c *call[In, Out]) begin() {
	e := c.cmd.entry
	if hooks := e.reg.interceptors.All(); len(hooks) > 0 {
		c.ctx = e.reg.intercept(c.ctx, e.name, hooks)
	}
	if e.reg.bus.WantsFinal() {
		c.began, c.timed = e.reg.clock.Now(), true
	}
}

// recovered logs and returns the error for what recover returned.
func (c *call[In, Out]) recovered(value any) *PanicError {
	e := guard.Capture(value)
	c.cmd.entry.logPanic(e)
	return e
}

// crash fails a call that a panic or a Goexit has cut short. It replaces the answer
// before it calls any user's function, since each of those may end the goroutine again.
func (c *call[In, Out]) crash(a *answer[Out], reached reach, e *PanicError) {
	held := a.outcome
	*a = answer[Out]{}
	a.verdict, a.reach, a.runs = failed, reached, held.runs
	a.err = errs.MarkNotRun(errs.After(e, held.err), reached == notRun)
	defer c.tellEnd(a)
	defer c.cmd.discard(c.in, &held)
	c.tell(events.Panicked, int(held.runs), 0, e)
}

// tellEnd counts the call and tells its final event.
func (c *call[In, Out]) tellEnd(a *answer[Out]) {
	if a.reach < sent {
		c.witness.Clear()
	} else if a.verdict == throttled {
		c.witness.NoteThrottled()
	}
	end, err := endFailed, a.err
	switch {
	case a.source == FromFallback:
		end, err = endFallback, a.cause
	case a.source == FromStale:
		end, err = endStale, a.cause
	case a.source == FromCache:
		end = endCached
	case a.verdict <= answered:
		end = endSucceeded
	case a.verdict == interrupted && errs.Canceled(c.ctx):
		end = endCanceled
	case a.reach == notRun && (a.verdict == rejected || a.verdict == throttled) && c.witness.PutsOff():
		end = endPutOff
	}
	e := c.cmd.entry
	e.endings[end].Add(1)
	if kind := endingKinds[end][0]; e.reg.bus.Wants(kind) {
		var took time.Duration
		if c.timed {
			took = e.reg.clock.Now() - c.began
		}
		c.origin(int(a.runs)).publish(c.ctx, kind, took, err)
	}
}

func (c *call[In, Out]) origin(number int) origin {
	return origin{entry: c.cmd.entry, partition: c.partition, number: number}
}

// tell counts an event of the attempt with that number, and publishes it.
func (c *call[In, Out]) tell(kind events.Kind, number int, d time.Duration, err error) {
	c.origin(number).tell(c.ctx, kind, d, err)
}

// needsAnswer reports whether a stale entry or the fallback may step in.
func (c *call[In, Out]) needsAnswer(s *status) bool {
	return s.isFailure() && !errs.Canceled(c.ctx)
}

// interrupt makes o the outcome of a call whose context has ended.
func (c *call[In, Out]) interrupt(o *outcome[Out]) {
	c.cmd.discard(c.in, o)
	o.empty()
	o.verdict, o.err = interrupted, errs.After(errs.Ended(c.ctx), o.runErr)
}

// discard disposes of an outcome that nobody will receive. Of the copies of one
// outcome, only the first to get here has any effect.
func (c *Command[In, Out]) discard(in In, o *outcome[Out]) {
	if o.scope == nil {
		return
	}
	first := o.scope.MarkDiscarded()
	defer o.scope.Drop() // afterwards, so that Discard can still drain a body
	if first && o.content == owned && c.spec.Discard != nil {
		c.callDiscard(in, o.value)
	}
}

func (c *Command[In, Out]) callDiscard(in In, value Out) {
	c.entry.reg.guard.Contain("Discard of command "+c.entry.name, func() { c.spec.Discard(in, value) })
}

func (c *Command[In, Out]) clone(value Out) Out {
	if c.spec.Clone != nil {
		return c.spec.Clone(value)
	}
	return value
}
