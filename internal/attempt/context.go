// Package attempt runs a function under a time limit, with a grace period, at a
// fraction of the cost of context.WithTimeout and a fresh timer. Timeouts,
// commands, cache stores and durable jobs all use it.
package attempt

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// End is why an attempt is over.
type End uint32

// The first of these to happen stands.
const (
	running     End = iota
	Returned        // the function returned in time
	Expired         // its deadline passed
	Interrupted     // its parent context ended
	Lost            // another run has won its race
)

// Inbound is a server's handler, as the input of a command. Such a command runs
// it on the caller's goroutine, and lets its panic go on to the server.
type Inbound func(context.Context) error

// ErrStreamed is what an [Inbound] returns when its client has left a response that
// was a stream. That is a success, and no sign that the client lost patience.
var ErrStreamed = errors.New("the client has left its stream")

// Limits bound one attempt, in readings of the timer's clock.
type Limits struct {
	Now      time.Duration
	Deadline time.Duration // clock.Never for none
	Grace    time.Duration // how long to wait for a function that was told to stop
	Number   int           // what [Number] reports inside the attempt
}

// Context behaves like the result of context.WithDeadline, but builds a real
// context only once somebody asks for Done or sees it end.
//
// Invariant: whoever changes end, or installs real, afterwards looks at the
// other, so a real context is always ended once both exist. Err and Done do so
// too before they answer, and so never lag behind end.
type Context struct {
	parent    context.Context
	timer     *Timer
	anchor    *clock.Anchor
	deadline  int64 // read atomically; a plain word, so that setting it up takes no atomic step
	end       atomic.Uint32
	number    uint16
	watched   bool // a waiting caller looks after the deadline and the parent
	discarded bool
	real      atomic.Pointer[realContext]
	kept      atomic.Pointer[kept]
}

// Due returns the attempt's own deadline.
func (c *Context) Due() time.Duration { return time.Duration(atomic.LoadInt64(&c.deadline)) }

// Extend moves the deadline to a later time. Since a context's deadline must not
// change, this is only for an attempt whose function runs under [Keep] or
// [Context.Movable].
func (c *Context) Extend(deadline time.Duration) {
	if c.End() == running && deadline > c.Due() {
		atomic.StoreInt64(&c.deadline, int64(deadline))
	}
}

// Finish ends an inline attempt because its function returned at now.
func (c *Context) Finish(now time.Duration) {
	k := c.kept.Load()
	c.stop(c.reason(now))
	for ; k != nil; k = k.next {
		c.unwatch(k.alarm)
	}
	r := c.real.Load()
	if r != nil {
		c.unwatch(r.alarm)
	}
	c.timer.learn(r != nil)
}

// watch returns an alarm that expires an inline attempt at its deadline, though
// its function runs on; or nil if none is needed.
func (c *Context) watch() *alarm {
	if c.watched || c.Due() == clock.Never {
		return nil
	}
	return c.watchFrom(c.anchor.Now())
}

func (c *Context) watchFrom(now time.Duration) *alarm {
	if now >= c.Due() {
		c.stop(c.reason(now))
		return nil
	}
	a, _ := c.timer.alarms.Get().(*alarm)
	if a == nil {
		a = clock.NewAlarm(c.timer.Clock, (*Context).expire)
	}
	a.Set(c, now, c.Due())
	return a
}

type alarm = clock.Alarm[Context]

// expire ends the attempt if its deadline has passed. It returns when to look again.
func (c *Context) expire(now time.Duration) (again time.Duration) {
	if due := c.Due(); c.Running() && now < due {
		return due
	}
	c.stop(c.reason(now))
	return clock.Never
}

func (c *Context) unwatch(a *alarm) {
	if a != nil {
		a.Release()
		c.timer.alarms.Put(a)
	}
}

// reason returns the End of an attempt whose function returns at now.
func (c *Context) reason(now time.Duration) End {
	switch {
	case c.parent.Err() != nil:
		return Interrupted
	case now >= c.Due():
		return Expired
	}
	return Returned
}

// End reports why the attempt is over.
func (c *Context) End() End { return End(c.end.Load()) }

// Running reports whether the attempt has yet to end.
func (c *Context) Running() bool { return c.End() == running }

// stop ends the attempt, unless it has ended.
func (c *Context) stop(why End) {
	first := c.end.CompareAndSwap(uint32(running), uint32(why))
	if !first {
		return
	}
	if r := c.real.Load(); r != nil {
		r.settle()
	}
	if why != Returned {
		c.Drop()
	}
}

// Own returns what is worth reporting of err, which the function returned after
// it had been told to stop. A bare context error only echoes that, and gives nil.
func (c *Context) Own(err error) error {
	switch {
	case err == context.Canceled || err == context.DeadlineExceeded: //nolint:errorlint // only a bare one is an echo
		return nil
	case c.End() == Expired:
		return errs.Overdue(err)
	}
	return err
}

// Keeps reports whether [Keep] has made a context in this attempt that has not been dropped.
func (c *Context) Keeps() bool {
	k := c.kept.Load()
	return k != nil && k != dropped
}

// MarkDiscarded notes that the attempt's result is being disposed of, and
// reports whether this is the first time. Only the result's holder calls it.
func (c *Context) MarkDiscarded() (first bool) {
	first, c.discarded = !c.discarded, true
	return first
}

// NumberKey is the context key under which [Number] finds the attempt.
type NumberKey struct{}

// Number returns the number of the innermost attempt around ctx, or 0.
func Number(ctx context.Context) int {
	if c, ok := ctx.Value(NumberKey{}).(*Context); ok {
		return int(c.number)
	}
	return 0
}

// Deadline returns the earlier of the attempt's deadline and the parent's.
func (c *Context) Deadline() (time.Time, bool) {
	theirs, ok := c.parent.Deadline()
	if c.Due() == clock.Never {
		return theirs, ok
	}
	if ours := c.anchor.Time(c.Due()); !ok || ours.Before(theirs) {
		return ours, true
	}
	return theirs, true
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.current().Done() }

// Err implements context.Context.
func (c *Context) Err() error {
	if c.real.Load() == nil && c.End() == running && c.parent.Err() == nil {
		if c.watched || c.anchor.Now() < c.Due() {
			return nil
		}
		c.stop(Expired)
	}
	return c.current().Err()
}

// Value implements context.Context. Going through the real context lets the
// context package attach children to it directly, with no goroutine.
func (c *Context) Value(key any) any {
	switch key.(type) {
	case KeepKey, NumberKey:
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
		r = c.install(c.newReal())
	}
	if c.watched && c.End() == running && c.parent.Err() != nil {
		c.stop(Interrupted)
	}
	if c.End() != running {
		r.settle()
	}
	return r.ctx
}

// install makes r the real context, unless another goroutine was quicker.
func (c *Context) install(r *realContext) *realContext {
	installed := c.real.CompareAndSwap(nil, r)
	if installed {
		return r
	}
	if r.cancel != nil {
		r.cancel()
	}
	return c.real.Load()
}
