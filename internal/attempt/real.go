package attempt

import (
	"context"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// realContext is what a Context delegates to once somebody needs its channel.
type realContext struct {
	attempt *Context
	ctx     context.Context
	cancel  context.CancelFunc
	relayed func() // ends ctx with the relay's error; nil if ctx has no relay
}

func newReal(c *Context) *realContext {
	if c.timer.wantsLight() {
		return newLight(c)
	}
	r := &realContext{attempt: c}
	switch {
	case c.watched || c.End() != running:
		r.ctx, r.cancel = context.WithCancel((*relay)(r))
	case c.deadline == clock.Never:
		r.ctx, r.cancel = context.WithCancel(c.parent)
	default:
		r.ctx, r.cancel = context.WithDeadline(c.parent, c.anchor.Time(c.deadline))
	}
	return r
}

// settle ends ctx, after its attempt. It may be called again, and concurrently.
func (r *realContext) settle() {
	l, isLight := r.ctx.(*light)
	switch end := r.attempt.End(); {
	case isLight:
		l.end()
	case end == Returned:
		r.cancel()
	case r.relayed != nil:
		r.relayed()
	default: // its own timer is due, or its parent is ending it
		<-r.ctx.Done()
	}
}

// relay is the private parent of a real context, which so needs no timer and no
// place among its true parent's children. Only a parent can make a cancellable
// context, and its children, report DeadlineExceeded.
type relay realContext

// open is never closed or waited on: it only tells the context package that a
// relay can end.
var open = make(chan struct{})

func (r *relay) Deadline() (time.Time, bool) { return r.attempt.Deadline() }
func (r *relay) Done() <-chan struct{}       { return open }
func (r *relay) Err() error                  { return r.attempt.reasonErr() }
func (r *relay) Value(key any) any           { return r.attempt.inherited(key) }

func (r *relay) AfterFunc(f func()) func() bool {
	r.relayed = f
	return func() bool { return true }
}
