package bulkhead

import (
	"context"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// sample is one call that succeeded or ran out of time. Other failures are left
// out, because a quick error says nothing about capacity. A fifth field would
// take it out of registers, and cost every call.
type sample struct {
	Took     time.Duration
	Now      time.Duration // when it ended
	Deadline time.Duration // its own, or clock.Never; its context may have an earlier one
	TimedOut bool
}

// within returns the sample with the deadline of ctx, if that is earlier.
func (s sample) within(ctx context.Context) sample {
	s.Deadline = s.Now + min(s.Deadline-s.Now, clock.Left(ctx))
	return s
}

// budget returns how long the call could have taken, in seconds.
func (s sample) budget() float64 { return max(s.Took.Seconds()+(s.Deadline-s.Now).Seconds(), 0.001) }

// Observe learns from a call, just after its Release.
func (b *Bulkhead) report(ctx context.Context, s sample) {
	if s.weight() > 0 || !b.watched.Load() {
		b.observe(ctx, s)
	}
}

func (b *Bulkhead) observe(ctx context.Context, s sample) {
	switch {
	case b.watched.Load() && !s.TimedOut:
		due := b.meter.add(s)
		if due {
			b.tryStep(s.within(ctx))
		}
	case b.learning():
		s = s.within(ctx)
		b.mu.Lock()
		defer b.unlock()
		b.learn(s)
	}
}

// learning reports whether a call's time is of any use now.
func (b *Bulkhead) learning() bool {
	return b.tuned.Load() || !b.count.load().below(b.limit.Load()-1, b.total.Load()-1)
}

// tryStep lets one call in each step do the sums, if nobody holds the lock.
func (b *Bulkhead) tryStep(s sample) {
	locked := b.mu.TryLock()
	if locked {
		defer b.unlock()
		b.step(s)
	}
}

// step ends a step of watching, if it is still due. The lock is held.
func (b *Bulkhead) step(s sample) {
	if t := b.tuner; t != nil && t.control == nil && b.meter.due(s.Now) {
		m := b.meter.collect()
		if !s.TimedOut {
			b.usual.add(m.mean(), s.Now)
		}
		t.watch(m, s, b.gauges(s.Now))
		b.meter.schedule(s.Now + t.stepLength())
		b.apply()
	}
}

// learn takes a sample that needs the lock.
func (b *Bulkhead) learn(s sample) {
	if !s.TimedOut {
		b.usual.add(s.Took, s.Now)
	}
	switch t := b.tuner; {
	case t == nil:
	case s.TimedOut && s.Took.Seconds() <= raised*t.calm.latency: // its caller gave it too little time
	case t.control == nil:
		b.meter.add(s)
		b.step(s)
	default:
		wasFirm := t.control.firm
		t.steer(s, b.gauges(s.Now))
		if c := t.control; c != nil && c.firm && !wasFirm {
			b.dismiss()
		}
		b.apply()
	}
}
