package attempt

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// Timer makes the contexts for one function, and learns how it uses them.
type Timer struct {
	Clock *clock.Clock

	built   atomic.Int32 // real contexts so far, up to learnAfter
	derives atomic.Bool  // a child has been derived from one
	alarms  sync.Pool
}

// learnAfter is how many real contexts must go without a child before light
// ones are used.
const learnAfter = 1000

func (t *Timer) wantsLight() bool {
	if t.derives.Load() {
		return false
	}
	return t.built.Load() >= learnAfter || t.built.Add(1) > learnAfter
}

// noteLookup learns from a Value call on a real context. The context package
// looks for a parent to attach a child to under a key of type *int.
func (t *Timer) noteLookup(key any) {
	if _, ok := key.(*int); ok && !t.derives.Load() {
		t.derives.Store(true)
	}
}

// light is a real context for a function that only waits on Done: a channel and
// little else. It is as correct as the others, but the context package needs a
// goroutine to watch it for a child, so the first child ends its use for good.
type light struct {
	realContext
	done  <-chan struct{}
	own   chan struct{} // of a watched attempt; an inline one borrows a child of the parent's
	close sync.Once
	alarm *alarm
}

func newLight(c *Context) *realContext {
	l := &light{realContext: realContext{attempt: c}}
	if l.ctx = l; c.watched {
		l.own = make(chan struct{})
		l.done = l.own
		return &l.realContext
	}
	child, cancel := context.WithCancel(c.parent)
	l.done, l.cancel = child.Done(), cancel
	l.alarm = c.watch()
	return &l.realContext
}

func (l *light) end() {
	if l.own == nil {
		l.cancel()
	} else {
		l.close.Do(func() { close(l.own) })
	}
}

func (l *light) Deadline() (time.Time, bool) { return l.attempt.Deadline() }
func (l *light) Done() <-chan struct{}       { return l.done }
func (l *light) Value(key any) any           { return l.attempt.inherited(key) }

func (l *light) Err() error {
	if c := l.attempt; c.End() == running {
		if c.parent.Err() == nil {
			return nil
		}
		c.stop(Interrupted)
	}
	l.end()
	return l.attempt.reasonErr()
}
