package breaker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/priority"
)

const (
	// holdShare is the share of the time limit for which a hold lasts. It leaves a
	// caller that was held from the start more than half of its time.
	holdShare = 0.44
	// assumedLimit stands in for the time limit of a call that has none.
	assumedLimit = 5 * time.Second
	// maxHeld bounds the callers that wait in one hold.
	maxHeld = 1 << 14
)

// A hold keeps new callers waiting, unsent, while it is not known whether the
// dependency is down or has only paused. Refusing them would fail calls that a
// pause lets succeed, and sending them would bury a dependency that has stalled.
// The breaker's lock guards it.
type hold struct {
	began     time.Duration
	nextProbe atomic.Int64 // when another call may be sent to find out
	waiting   int
	over      chan struct{} // closed when the hold ends
	turn      chan struct{} // wakes one waiter to be the next probe
}

// Refusal returns the error for a call if the circuit is sure to refuse it. It
// reads no clock, so a caller that has not read one either asks this first.
func (b *Breaker) Refusal() error {
	r, p := b.rules.Load(), b.phase.Load()
	switch {
	case r.forced != nil:
		return r.forced
	case p.state == Closed || !r.Enabled || r.observe || p.ending.Load():
		return nil
	}
	return p.refusal
}

// Admit returns a ticket for a call that came at now and must end by deadline,
// or an error that matches ErrOpen, or ctx's. It may hold the caller first, and
// returns the time at which it let the caller go.
func (b *Breaker) Admit(ctx context.Context, now, deadline time.Duration) (Ticket, time.Duration, error) {
	r, p := b.rules.Load(), b.phase.Load()
	if b.clear(r, p, now) {
		return Ticket{phase: p}, now, nil
	}
	return b.await(ctx, now, deadline)
}

// clear reports whether a call passes with nothing to decide.
func (b *Breaker) clear(r *rules, p *phase, now time.Duration) bool {
	return p.state == Closed && r.Enabled && r.forced == nil &&
		b.hold.Load() == nil && !b.pulse.overdue(now) && !b.throttle.shedding.Load()
}

// Allow is Admit and Sent for a caller that cannot wait. A call that would be
// held is sent while the circuit is closed, and refused otherwise.
func (b *Breaker) Allow() (Ticket, error) {
	if err := b.Refusal(); err != nil {
		return Ticket{}, err
	}
	now := b.now()
	if p := b.phase.Load(); b.clear(b.rules.Load(), p, now) {
		return Ticket{phase: p}.Sent(now), nil
	}
	t, _, err := b.decide(caller{priority: priority.Normal, limit: assumedLimit}, now)
	return t.Sent(now), err
}

// caller is what a decision needs to know of a call.
type caller struct {
	priority priority.Priority
	limit    time.Duration // its time limit
	canWait  bool
}

// holdEnds returns when this caller would take the hold for an outage.
func (c caller) holdEnds(h *hold) time.Duration {
	return clock.Add(h.began, time.Duration(holdShare*float64(c.limit)))
}

func (b *Breaker) await(ctx context.Context, now, deadline time.Duration) (Ticket, time.Duration, error) {
	if r := b.rules.Load(); r.forced == nil && !r.Enabled {
		return Ticket{}, now, nil
	}
	c := caller{priority: priority.Of(ctx), limit: deadline - now, canWait: true}
	if deadline == clock.Never {
		c.limit = assumedLimit
	}
	// A caller waits only while it would still have the time for a usual call.
	left := max(min(deadline-now, clock.Left(ctx)), 0)
	giveUp := clock.Add(now, left-min(time.Duration(b.pulse.peak.Load()), left/2))
	for {
		t, h, err := b.decide(c, now)
		if h == nil {
			return t, now, err
		}
		ended := b.wait(ctx, h, min(giveUp, c.holdEnds(h))-now)
		now = b.now()
		switch {
		case ctx.Err() != nil:
			return Ticket{}, now, errs.Ended(ctx)
		case !ended && now >= giveUp && now < c.holdEnds(h):
			return Ticket{}, now, &OpenError{held: true}
		}
	}
}

// wait waits in a hold for at most d, and reports whether the hold has ended.
func (b *Breaker) wait(ctx context.Context, h *hold, d time.Duration) (ended bool) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-h.over:
		return true
	case <-h.turn:
	case <-timer.C:
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	h.waiting--
	return false
}

// decide admits or refuses a call, or returns the hold that it has joined.
func (b *Breaker) decide(c caller, now time.Duration) (Ticket, *hold, error) {
	if err := b.Refusal(); err != nil {
		return Ticket{}, nil, err
	}
	b.mu.Lock()
	defer b.unlock()
	r := b.rules.Load()
	if !r.Enabled {
		return Ticket{}, nil, nil
	}
	c.canWait = c.canWait && !r.observe
	b.advance(r, now)
	b.refresh(r, now)
	b.usedAt = now
	b.watchSilence(r, c, now)

	p, h := b.phase.Load(), b.hold.Load()
	if p.state != Closed {
		t, refusal := b.probe(r, p, now)
		if refusal == nil || r.observe {
			return t, nil, nil
		}
		if h == nil || !c.canWait || h.waiting >= maxHeld {
			return Ticket{}, nil, refusal
		}
		h.waiting++
		return Ticket{}, h, nil
	}

	switch share := b.throttle.share(r, b.tally.window.Sum(), now); {
	case share > 0 && b.throttle.shed(share, c.priority):
		b.throttle.shedCalls.Add([1]int64{1})
		return Ticket{}, nil, ErrThrottled
	case h == nil:
		return Ticket{phase: p}, nil, nil
	case int64(now) >= h.nextProbe.Load() || !c.canWait:
		h.nextProbe.Store(int64(now + max(firstWait, (now-h.began)/2)))
		return Ticket{phase: p, flags: scout}, nil, nil
	case h.waiting >= maxHeld:
		return Ticket{}, nil, &OpenError{held: true}
	}
	h.waiting++
	return Ticket{}, h, nil
}

// watchSilence begins a hold if too many calls are overdue, and opens the
// circuit if the hold has lasted too long. The lock is held.
func (b *Breaker) watchSilence(r *rules, c caller, now time.Duration) {
	p, h := b.phase.Load(), b.hold.Load()
	switch {
	case h == nil && p.state == Closed && b.pulse.overdue(now):
		b.beginHold(now)
		// An answer that came just now may have missed the hold, so look again.
		if !b.pulse.overdue(now) {
			b.release()
			return
		}
		b.announce(Change{Holding: true, Reason: holdReason(&b.pulse)})
	case h == nil || now < c.holdEnds(h):
	case p.state == Closed:
		b.open(r, h.began, now, silenceReason(&b.pulse, now-h.began+b.pulse.patience()))
	default:
		b.reopen(r, p.opening, now)
	}
}

func (b *Breaker) beginHold(now time.Duration) {
	b.hold.Store(&hold{began: now, over: make(chan struct{}), turn: make(chan struct{}, 1)})
}

// release ends the hold, if there is one, and its callers ask again. The lock is held.
func (b *Breaker) release() {
	h := b.hold.Swap(nil)
	if h == nil {
		return
	}
	close(h.over)
	if b.phase.Load().state == Closed {
		b.reason = ""
	}
}

// passTurn lets another call find out, after one that ended with no answer.
// The lock is held.
func (h *hold) passTurn() {
	h.nextProbe.Store(0)
	select {
	case h.turn <- struct{}{}:
	default:
	}
}
