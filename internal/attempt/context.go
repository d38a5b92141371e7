// Package attempt runs a function under a time limit at a fraction of the cost
// of context.WithTimeout and a fresh timer.
package attempt

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// End is why an attempt is over.
type End uint32

// The first of these to happen stands.
const (
	running     End = iota
	Returned        // the function returned in time
	Expired         // its deadline passed
	Interrupted     // its parent context ended
)

// Context behaves like the result of context.WithDeadline, but builds a real
// context only once somebody asks for Done or sees it end.
//
// Invariant: whoever changes end, or installs real, afterwards looks at the
// other, so a real context is always ended once both exist. Err and Done do so
// too before they answer, and so never lag behind end.
type Context struct {
	parent   context.Context
	anchor   *clock.Anchor
	deadline time.Duration
	end      atomic.Uint32
	watched  bool // a goroutine waits for the deadline and the parent on its behalf
	real     atomic.Pointer[realContext]
	kept     atomic.Pointer[kept]
}

// Inline returns the context for a function that runs on this goroutine. The
// caller must call Finish. A deadline of clock.Never means none.
func Inline(parent context.Context, anchor *clock.Anchor, deadline time.Duration) *Context {
	return &Context{parent: parent, anchor: anchor, deadline: deadline}
}

// Finish ends the attempt because its function returned at now.
func (c *Context) Finish(now time.Duration) {
	switch {
	case c.parent.Err() != nil:
		c.stop(Interrupted)
	case now >= c.deadline:
		c.stop(Expired)
	default:
		c.stop(Returned)
	}
}

// End reports why the attempt is over.
func (c *Context) End() End { return End(c.end.Load()) }

func (c *Context) stop(why End) {
	if !c.end.CompareAndSwap(uint32(running), uint32(why)) {
		return
	}
	if r := c.real.Load(); r != nil {
		r.settle()
	}
	if why != Returned {
		c.Drop()
	}
}

// Deadline returns the earlier of the attempt's deadline and the parent's.
func (c *Context) Deadline() (time.Time, bool) {
	theirs, ok := c.parent.Deadline()
	if c.deadline == clock.Never {
		return theirs, ok
	}
	if ours := c.anchor.Time(c.deadline); !ok || ours.Before(theirs) {
		return ours, true
	}
	return theirs, true
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.current().Done() }

// Err implements context.Context.
func (c *Context) Err() error {
	if c.real.Load() == nil && c.End() == running && c.parent.Err() == nil &&
		(c.watched || c.anchor.Now() < c.deadline) {
		return nil
	}
	return c.current().Err()
}

// Value implements context.Context. Going through the real context lets the
// context package find it and attach children directly, with no goroutine.
func (c *Context) Value(key any) any {
	if key == (attemptKey{}) {
		return c
	}
	if r := c.real.Load(); r != nil {
		return r.ctx.Value(key)
	}
	return c.parent.Value(key)
}

// String keeps fmt from reading the fields while they change.
func (c *Context) String() string { return "resilient.attempt" }

// current returns the real context, built if need be and up to date.
func (c *Context) current() context.Context {
	r := c.real.Load()
	if r == nil {
		if r = c.build(); !c.real.CompareAndSwap(nil, r) {
			r.cancel()
			r = c.real.Load()
		}
	}
	if c.watched && c.parent.Err() != nil {
		c.stop(Interrupted)
	}
	if c.End() != running {
		r.settle()
	}
	return r.ctx
}

func (c *Context) build() *realContext {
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

type realContext struct {
	attempt *Context
	ctx     context.Context
	cancel  context.CancelFunc
	relayed func() // ends ctx with the relay's error; nil if ctx watches for itself
}

func (r *realContext) settle() {
	if r.relayed != nil && r.attempt.End() != Returned {
		r.relayed()
	} else {
		r.cancel()
	}
}

// relay is the private parent of a real context that needs no timer and no
// place among its true parent's children. Only a parent can make a cancellable
// context, and its children, report DeadlineExceeded.
type relay realContext

// open is never closed or waited on: it only tells the context package that a
// relay can end.
var open = make(chan struct{})

func (r *relay) Deadline() (time.Time, bool) { return r.attempt.Deadline() }
func (r *relay) Done() <-chan struct{}       { return open }

func (r *relay) AfterFunc(f func()) func() bool {
	r.relayed = f
	return func() bool { return true }
}

func (r *relay) Err() error {
	if r.attempt.End() == Expired {
		return context.DeadlineExceeded
	}
	return r.attempt.parent.Err()
}

func (r *relay) Value(key any) any {
	if r.attempt.End() == Expired { // hide the cause of a parent that ended later
		return context.WithoutCancel(r.attempt.parent).Value(key)
	}
	return r.attempt.parent.Value(key)
}
