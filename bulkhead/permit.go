package bulkhead

import (
	"context"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// NoDeadline is the deadline of a call that has none.
const NoDeadline time.Duration = clock.Never

// Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	Succeeded Outcome = iota // it was answered
	Failed                   // it ended in an error of its own
	TimedOut                 // its deadline passed
	Canceled                 // its caller gave up, which shows how patient callers are
)

// A Permit is the right of one call to run. Call Report when the call's outcome is
// known, and then Release when it has stopped running. The zero value is no permit,
// and does nothing.
type Permit struct {
	b            *Bulkhead
	at, deadline time.Duration
	terms        terms
}

// terms are apart so that a Permit has few enough fields to stay in registers.
type terms struct {
	number number
	waited float32 // seconds
	limit  uint16  // the learned one under which it was given; 0 if none
	stream bool
}

// Admit takes a permit, and may wait for it. now and deadline count from
// [Options.Epoch]; ctx may have an earlier deadline. The error is [ErrFull] or
// ctx's. Admit does not wait out [Bulkhead.RefusalTime]: that is for its caller,
// who may have another way to answer.
func (b *Bulkhead) Admit(ctx context.Context, now, deadline time.Duration) (Permit, error) {
	if n, ok := b.takeFree(); ok {
		if n.running() > few && b.meter.due(now) {
			b.glance(ctx, now, deadline)
		}
		return Permit{b, now, deadline, terms{number: n.taken()}}, nil
	}
	return b.admitSlowly(ctx, now, deadline)
}

// Readmit is [Bulkhead.Admit] for the retry of a call that had a permit, and was cut off
// only because it seemed to hang. The retry takes that call's place, so a learned limit
// neither holds nor refuses it.
func (b *Bulkhead) Readmit(ctx context.Context, now, deadline time.Duration) (Permit, error) {
	if n, ok := b.count.take(b.limit.Load(), b.total.Load()); ok {
		return Permit{b, now, deadline, terms{number: n.taken()}}, nil
	}
	return b.admitSlowly(ctx, now, deadline)
}

// TryAdmit is [Bulkhead.Admit] for a call that must not wait.
func (b *Bulkhead) TryAdmit(now, deadline time.Duration) (Permit, bool) {
	n, ok := b.takeFree()
	if ok && n.running() > few && b.meter.due(now) {
		b.glance(context.Background(), now, now)
	}
	if !ok && b.engaged.Load() {
		return b.trySlowly(now, deadline)
	}
	if !ok {
		return Permit{}, false
	}
	return Permit{b, now, deadline, terms{number: n.taken()}}, true
}

// takeFree takes a permit if one is free, and there is nothing to decide.
func (b *Bulkhead) takeFree() (count, bool) {
	if b.engaged.Load() || b.queued.Load() > 0 {
		return 0, false
	}
	return b.count.take(b.limit.Load(), b.total.Load())
}

// glance lets a caller make the step that is due, if nobody holds the lock. While
// no answers come, nothing else would.
func (b *Bulkhead) glance(ctx context.Context, now, deadline time.Duration) {
	if b.learns.Load() {
		e := event{kind: arrived, budget: timeLeft(ctx, now, deadline).Seconds()}
		if b.mu.TryLock() {
			defer b.unlock()
			b.step(now, e, nil)
		}
	}
}

func timeLeft(ctx context.Context, now, deadline time.Duration) time.Duration {
	return min(deadline-now, clock.Left(ctx))
}

// Held reports whether p is a permit, and not the zero value.
func (p Permit) Held() bool { return p.b != nil }

// At returns when the permit was given.
func (p Permit) At() time.Duration { return p.at }

// Report tells the limit how the call ended. Call it at most once, with the context
// that Admit was given, and not for a call that was never sent.
func (p Permit) Report(ctx context.Context, o Outcome, now time.Duration) {
	b, took := p.b, now-p.at
	switch {
	case b == nil:
	case !b.learns.Load():
		if o == Succeeded {
			b.noteFixed(took, now)
		}
	case o != Succeeded || b.engaged.Load():
		e := p.event(ctx, now)
		b.mu.Lock()
		defer b.unlock()
		b.ended(p.terms.number, o, e, now)
	case took >= quick:
		p.count(ctx, now, 1)
	case p.terms.number%quickStride == 0:
		p.count(ctx, now, quickStride)
	}
}

// count adds a success to the meter, and makes a step if one is due.
func (p Permit) count(ctx context.Context, now time.Duration, weight uint64) {
	b := p.b
	if b.meter.add(p.terms.number, now-p.at, weight) >= leastCalls && b.meter.due(now) {
		e := p.event(ctx, now)
		if b.mu.TryLock() {
			defer b.unlock()
			b.step(now, e, &p.terms.number)
		}
	}
}

// event describes the call, as one that was answered.
func (p Permit) event(ctx context.Context, now time.Duration) event {
	took := (now - p.at).Seconds()
	e := event{kind: answered, mark: mark{took: took}, limit: float64(p.terms.limit), spent: took + float64(p.terms.waited)}
	if p.deadline != p.at { // which says that it is unknown
		e.budget = e.spent + timeLeft(ctx, now, p.deadline).Seconds()
	}
	return e
}

// ended makes the step for one call. A failure that took about as long as the
// newest answer has been through the same queue, so it is an answer too. The lock
// is held.
func (b *Bulkhead) ended(n number, o Outcome, e event, now time.Duration) {
	if b.learned == nil {
		return
	}
	switch {
	case o == TimedOut:
		e.kind = timedOut
	case o == Canceled:
		e.kind = gaveUp
	case o == Failed && b.learned.dependency.quick(e.took):
		e.kind = failed
	default:
		b.meter.add(n, seconds(e.took), 1)
	}
	if o == Failed || o == TimedOut {
		b.delay.Failed(seconds(e.took))
	}
	b.step(now, e, &n)
	b.nudgeFirst()
}

// Progress says that the dependency has just taken more of a call that was sent ran
// ago, such as a part of an upload. A dependency that does so is not silent.
func (b *Bulkhead) Progress(ran time.Duration) {
	if ran.Seconds() > tick { // a socket takes the first bytes even if nobody reads them
		b.progress.Store(true)
	}
}

// Renewed returns the permit of a call whose time limit began anew at that time.
func (p Permit) Renewed(at time.Duration) Permit {
	p.at, p.deadline = at, clock.Add(p.deadline, at-p.at)
	return p
}

// OpenStream turns the permit into that of an open stream, which counts only against
// a limit that the user gave. Release the result in place of p.
func (p Permit) OpenStream() Permit {
	if p.b != nil && !p.terms.stream {
		p.b.count.add(oneStream - oneRunning)
		p.b.wake()
		p.terms.stream = true
	}
	return p
}

// Release gives the permit back. Call it once.
func (p Permit) Release() {
	switch {
	case p.terms.stream:
		p.b.count.sub(oneStream)
		p.b.wake()
	case p.b != nil:
		p.b.Release()
	}
}
