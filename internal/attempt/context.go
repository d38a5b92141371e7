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

// Inbound is a server's handler, as the input of a command. Such a command runs
// it on the caller's goroutine, and lets its panic go on to the server.
type Inbound func(context.Context) error

// Context behaves like the result of context.WithDeadline, but builds a real
// context only once somebody asks for Done or sees it end.
//
// Invariant: whoever changes end, or installs real, afterwards looks at the
// other, so a real context is always ended once both exist. Err and Done do so
// too before they answer, and so never lag behind end.
type Context struct {
	parent   context.Context
	timer    *Timer
	anchor   *clock.Anchor
	deadline time.Duration
	end      atomic.Uint32
	watched  bool // a waiting caller looks after the deadline and the parent
	real     atomic.Pointer[realContext]
	kept     atomic.Pointer[kept]
}

// Inline returns the context for a function that is about to run on this
// goroutine. The caller must call its Finish. A deadline of clock.Never means none.
func (t *Timer) Inline(parent context.Context, now, deadline time.Duration) *Context {
	return &Context{parent: parent, timer: t, anchor: t.Clock.Anchor(now), deadline: deadline}
}

// Finish ends an inline attempt because its function returned at now.
func (c *Context) Finish(now time.Duration) {
	k := c.kept.Load()
	c.stop(c.reason(now))
	for ; k != nil; k = k.next {
		c.unwatch(k.alarm)
	}
	if r := c.real.Load(); r != nil {
		if l, ok := r.ctx.(*light); ok {
			c.unwatch(l.alarm)
		}
	}
}

// watch returns an alarm that expires an inline attempt at its deadline, though
// its function runs on; or nil if none is needed.
func (c *Context) watch() *alarm {
	if c.watched || c.deadline == clock.Never {
		return nil
	}
	now := c.anchor.Now()
	if now >= c.deadline {
		c.stop(c.reason(now))
		return nil
	}
	a, _ := c.timer.alarms.Get().(*alarm)
	if a == nil {
		a = newAlarm(nil)
	}
	a.set(c, now)
	return a
}

func (c *Context) unwatch(a *alarm) {
	if a != nil {
		a.release()
		c.timer.alarms.Put(a)
	}
}

// reason returns the End of an attempt whose function returns at now.
func (c *Context) reason(now time.Duration) End {
	switch {
	case c.parent.Err() != nil:
		return Interrupted
	case now >= c.deadline:
		return Expired
	}
	return Returned
}

// End reports why the attempt is over.
func (c *Context) End() End { return End(c.end.Load()) }

// stop ends the attempt, and reports whether it was still running.
func (c *Context) stop(why End) bool {
	if !c.end.CompareAndSwap(uint32(running), uint32(why)) {
		return false
	}
	if r := c.real.Load(); r != nil {
		r.settle()
	}
	if why != Returned {
		c.Drop()
	}
	return true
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
	if c.real.Load() == nil && c.End() == running && c.parent.Err() == nil {
		if c.watched || c.anchor.Now() < c.deadline {
			return nil
		}
		c.stop(Expired)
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
		c.timer.noteLookup(key)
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
		if r = newReal(c); !c.real.CompareAndSwap(nil, r) {
			if r.cancel != nil {
				r.cancel()
			}
			r = c.real.Load()
		}
	}
	if c.watched && c.End() == running && c.parent.Err() != nil {
		c.stop(Interrupted)
	}
	if c.End() != running {
		r.settle()
	}
	return r.ctx
}

// reasonErr is the error of an attempt that is over.
func (c *Context) reasonErr() error {
	switch c.End() {
	case Expired:
		return context.DeadlineExceeded
	case Interrupted:
		return c.parent.Err()
	}
	return context.Canceled
}

// inherited is the parent's Value, less the cause of a parent that ended after
// the attempt had.
func (c *Context) inherited(key any) any {
	if end := c.End(); end == Expired || end == Returned {
		return context.WithoutCancel(c.parent).Value(key)
	}
	return c.parent.Value(key)
}
