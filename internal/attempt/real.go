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
	alarm   *alarm // expires the channelContext of an inline attempt
}

func (c *Context) newReal() *realContext {
	if c.timer.doesMore.Load() {
		r := new(realContext)
		r.init(c)
		return r
	}
	cc := new(channelContext)
	cc.init(c)
	cc.alarm = c.watch()
	return &cc.realContext
}

// init leaves an inline attempt to the standard library, since nobody else is
// there to watch its deadline and its parent.
func (r *realContext) init(c *Context) {
	r.attempt = c
	switch {
	case c.watched || c.End() != running:
		r.ctx, r.cancel = context.WithCancel((*relay)(r))
	case c.Due() == clock.Never:
		r.ctx, r.cancel = context.WithCancel(c.parent)
	default:
		r.ctx, r.cancel = context.WithDeadline(c.parent, c.anchor.Time(c.Due()))
	}
}

// settle ends ctx once its attempt has ended. It may be called again, and concurrently.
func (r *realContext) settle() {
	cc, isChannel := r.ctx.(*channelContext)
	switch {
	case isChannel:
		cc.end()
	case r.attempt.End() == Returned:
		r.cancel()
	case r.relayed != nil:
		r.relayed()
	default: // its own timer is due, or its parent is ending it
		<-r.ctx.Done()
	}
}

// relay is the private parent of a real context, which therefore needs no timer
// of its own. Only a parent can make a cancellable context, and the children of
// that, report DeadlineExceeded. It tells of its end through the AfterFunc method
// that package context asks a parent for.
type relay realContext

// open is never closed. It only tells package context that a relay can end.
var open = make(chan struct{})

func (r *relay) Deadline() (time.Time, bool) { return r.attempt.Deadline() }
func (r *relay) Done() <-chan struct{}       { return open }

func (r *relay) AfterFunc(f func()) func() bool {
	r.relayed = f
	return alwaysStops
}

func alwaysStops() bool { return true }

func (r *relay) Err() error {
	switch c := r.attempt; c.End() {
	case running:
		return nil
	case Expired:
		return context.DeadlineExceeded
	case Interrupted:
		return c.parent.Err()
	}
	return context.Canceled
}

// Value is the parent's, less the cause of a parent that ended after the attempt had.
func (r *relay) Value(key any) any {
	c := r.attempt
	if end := c.End(); end != running && end != Interrupted {
		return context.WithoutCancel(c.parent).Value(key)
	}
	return c.parent.Value(key)
}
