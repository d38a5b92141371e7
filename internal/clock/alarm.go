package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

// An Alarm serves one subject after another, and is meant to be pooled. It stays
// set in between, and so may ring early for the subject that it then has. A
// subject that is over quickly touches no timer at all.
//
// Invariant: Set stores the subject before it looks at ringAt, and ring clears
// ringAt before it looks at the subject, so one of the two sets the timer.
type Alarm[T any] struct {
	clock   *Clock
	look    func(subject *T, now time.Duration) (again time.Duration)
	subject atomic.Pointer[T]
	ringAt  atomic.Int64 // changed under mu; Never while not set
	far     atomic.Bool  // it may be set further off than firstRing
	uses    int

	mu    sync.Mutex
	timer *time.Timer
}

// firstRing bounds how long an unused alarm keeps itself and its last subject alive.
const firstRing = time.Second

// busy is after how many subjects an alarm is left set in between. Those made
// for one burst of calls would only all ring for nothing.
const busy = 32

// NewAlarm returns an alarm that calls look when it rings, perhaps early, and
// perhaps for a subject that has been released. look returns when to ring for
// that subject again, or Never if the alarm will not be set for it again.
func NewAlarm[T any](c *Clock, look func(subject *T, now time.Duration) (again time.Duration)) *Alarm[T] {
	a := &Alarm[T]{clock: c, look: look}
	a.ringAt.Store(int64(Never))
	return a
}

// Set makes the alarm ring for subject, at the given time or sooner.
func (a *Alarm[T]) Set(subject *T, now, at time.Duration) {
	a.subject.Store(subject)
	if at = min(at, now+firstRing); time.Duration(a.ringAt.Load()) > at {
		a.advance(subject, now, at)
	}
}

// advance moves the timer to an earlier time, if the alarm still has the subject.
func (a *Alarm[T]) advance(subject *T, now, at time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Duration(a.ringAt.Load()) <= at || a.subject.Load() != subject {
		return
	}
	a.ringAt.Store(int64(at))
	if a.timer == nil {
		a.timer = time.AfterFunc(at-now, a.ring)
	} else {
		a.timer.Reset(at - now)
	}
}

func (a *Alarm[T]) ring() {
	a.mu.Lock()
	a.ringAt.Store(int64(Never))
	a.mu.Unlock()
	subject := a.subject.Load()
	if subject == nil {
		return
	}
	now := a.clock.Now()
	again := a.look(subject, now)
	if again == Never {
		a.subject.CompareAndSwap(subject, nil)
		return
	}
	a.far.Store(true)
	a.advance(subject, now, again)
}

// Release readies the alarm to lie unused, once its subject needs it no more.
func (a *Alarm[T]) Release() {
	a.uses++
	if a.uses <= busy || a.far.Load() {
		a.stop()
	}
}

func (a *Alarm[T]) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
	}
	a.ringAt.Store(int64(Never))
	a.far.Store(false)
	a.subject.Store(nil)
}
