// Package clock tells time as a monotonic offset from an epoch, which costs
// half of a time.Now and fits in one atomic word.
package clock

import (
	"context"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// Never is a time that does not come.
const Never = time.Duration(math.MaxInt64)

// Add returns t + d for non-negative values, or Never if that would overflow.
func Add(t, d time.Duration) time.Duration {
	if d > Never-t {
		return Never
	}
	return t + d
}

// Spread returns a wait of up to a quarter more than d, so that callers who were
// all told to wait for d do not come back in the same instant.
// It takes at most half of what d leaves of the time that is left.
func Spread(d, left time.Duration) time.Duration {
	return Add(d, rand.N(max(min(d/4, (left-d)/2), 0)+1))
}

// Clock measures from the moment it was made.
type Clock struct {
	epoch  time.Time
	anchor atomic.Pointer[Anchor]
}

// New starts a clock.
func New() *Clock {
	c := &Clock{epoch: time.Now()}
	c.anchor.Store(&Anchor{time: c.epoch})
	return c
}

// Epoch is the time at which Now was zero.
func (c *Clock) Epoch() time.Time { return c.epoch }

// Now returns the time since the epoch.
func (c *Clock) Now() time.Duration { return time.Since(c.epoch) }

// Anchor returns an anchor taken within a second of now, so that times made
// from it follow a wall clock that was stepped or suspended.
func (c *Clock) Anchor(now time.Duration) *Anchor {
	if a := c.anchor.Load(); now-a.at < time.Second {
		return a
	}
	return c.reanchor()
}

func (c *Clock) reanchor() *Anchor {
	t := time.Now()
	a := &Anchor{time: t, at: t.Sub(c.epoch)}
	c.anchor.Store(a)
	return a
}

// An Anchor ties one reading of a Clock to a time.Time. It is immutable.
type Anchor struct {
	time time.Time
	at   time.Duration
}

// Now is the Now of the anchor's clock.
func (a *Anchor) Now() time.Duration { return a.at + time.Since(a.time) }

// Time converts a reading of the anchor's clock.
func (a *Anchor) Time(t time.Duration) time.Time { return a.time.Add(t - a.at) }

// Reading is the inverse of Time.
func (a *Anchor) Reading(t time.Time) time.Duration { return a.at + t.Sub(a.time) }

// Left returns the time until ctx's deadline, or Never if it has none.
func Left(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return Never
}

// Sleep waits for d, and returns ctx's error if ctx has ended by then.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

var over = func() chan time.Time {
	c := make(chan time.Time)
	close(c)
	return c
}()

// After is time.After with no timer for a wait that is over. Go's race detector can
// crash if two goroutines of a synctest bubble start such timers at once.
func After(d time.Duration) <-chan time.Time {
	if d <= 0 {
		return over
	}
	return time.After(d)
}
