package attempt

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// An alarm expires one attempt after another. It stays set in between, and when
// it rings early sets itself for the attempt it then has, so a quick attempt
// touches no timer at all.
//
// Invariant: set stores the attempt before it looks at ringAt, and ring clears
// ringAt before it looks at the attempt, so one of the two sets the timer.
type alarm struct {
	attempt atomic.Pointer[Context]
	ringAt  atomic.Int64 // changed under mu; clock.Never while not set
	far     atomic.Bool  // it is set further off than firstRing
	wake    chan<- struct{}
	uses    int

	mu    sync.Mutex
	timer *time.Timer
}

// firstRing bounds how long an unused alarm keeps itself and its last attempt alive.
const firstRing = time.Second

// busy is after how many attempts an alarm is left set in between. Those made
// for one burst of calls would only all ring for nothing.
const busy = 32

// newAlarm returns an alarm that, after an expiry, offers a token on wake.
func newAlarm(wake chan<- struct{}) *alarm {
	a := &alarm{wake: wake}
	a.ringAt.Store(int64(clock.Never))
	return a
}

func (a *alarm) set(c *Context, now time.Duration) {
	a.attempt.Store(c)
	if at := min(c.Due(), now+firstRing); time.Duration(a.ringAt.Load()) > at {
		a.mu.Lock()
		a.reset(now, at)
		a.mu.Unlock()
	}
}

func (a *alarm) reset(now, at time.Duration) {
	a.ringAt.Store(int64(at))
	if a.timer == nil {
		a.timer = time.AfterFunc(at-now, a.ring)
	} else {
		a.timer.Reset(at - now)
	}
}

func (a *alarm) ring() {
	a.mu.Lock()
	a.ringAt.Store(int64(clock.Never))
	c, now := a.attempt.Load(), time.Duration(0)
	if c != nil {
		now = c.anchor.Now()
		if c.End() == running && now < c.Due() {
			a.far.Store(true)
			a.reset(now, c.Due())
			c = nil
		} else {
			a.attempt.CompareAndSwap(c, nil)
		}
	}
	a.mu.Unlock()
	if c != nil && c.End() == running {
		c.stop(c.reason(now))
		signal(a.wake)
	}
}

// release readies the alarm to lie unused, once its attempt has ended.
func (a *alarm) release() {
	a.uses++
	if a.uses > busy && !a.far.Load() {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
	}
	a.ringAt.Store(int64(clock.Never))
	a.far.Store(false)
	a.attempt.Store(nil)
}

// signal offers a token on wake without waiting.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
