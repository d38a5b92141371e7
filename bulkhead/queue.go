package bulkhead

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/resilient/resilient/internal/errs"
)

// The queue is a semaphore with one token, the turn. It keeps the waiters in order,
// and lets them leave when their time is up. The one who has the turn is nudged
// whenever something changes, and asks for a verdict again.
//
// Invariant: a waiter announces itself in queued before it looks at the count,
// and a release lowers the count before it looks at queued, so one of the two
// always sees the other.

// A waiter is a caller that found no free permit, or met a learned limit.
type waiter struct {
	caller
	deadline time.Duration
	refusal  error
	queued   bool // it counts in queued
	first    bool // it has the turn
}

func (b *Bulkhead) admitSlowly(ctx context.Context, now, deadline time.Duration) (Permit, error) {
	if ctx.Err() != nil {
		return Permit{}, errs.Ended(ctx)
	}
	w := waiter{deadline: deadline}
	w.priority, w.came, w.allowed = PriorityOf(ctx), now.Seconds(), timeLeft(ctx, now, deadline).Seconds()
	defer b.leave(&w)
	p, v := b.ask(&w, now, event{kind: arrived, budget: w.allowed})
	for v.action == wait || v.action == putOff {
		b.await(ctx, &w, v)
		now = b.now()
		if ctx.Err() != nil {
			b.abandon(&w, now, errs.Canceled(ctx))
			return Permit{}, errs.Ended(ctx)
		}
		p, v = b.ask(&w, now, event{})
	}
	if v.action == refuse {
		return Permit{}, w.refusal
	}
	return p, nil
}

// trySlowly asks the learned limit about a call that must not wait.
func (b *Bulkhead) trySlowly(now, deadline time.Duration) (Permit, bool) {
	b.mu.Lock()
	defer b.unlock()
	b.step(now, event{kind: arrived}, nil)
	w := waiter{caller: caller{came: now.Seconds(), allowed: (deadline - now).Seconds()}, deadline: deadline}
	if b.learned != nil {
		w.allowed = min(w.allowed, b.learned.callers.budget())
	}
	p, v := b.judge(&w, now)
	if v.action != send {
		b.step(now, event{kind: refused}, nil)
	}
	return p, v.action == send
}

// ask returns the verdict on a waiter, and puts it into the queue if it must wait.
func (b *Bulkhead) ask(w *waiter, now time.Duration, e event) (Permit, verdict) {
	b.mu.Lock()
	defer b.unlock()
	b.step(now, e, nil)
	p, v := b.judge(w, now)
	w.putOff = v.action == putOff
	if v.action == wait && !w.queued {
		if b.turn == nil {
			b.turn, b.nudge = semaphore.NewWeighted(1), make(chan struct{}, 1)
		}
		w.queued = true
		b.queued.Add(1)
		w.first = b.turn.TryAcquire(1)
		p, v = b.judge(w, now)
	}
	if v.action == refuse {
		w.refusal = b.refusal()
		b.step(now, event{kind: refused, spent: now.Seconds() - w.came, low: w.priority == Low}, nil)
	}
	return p, v
}

// judge returns the verdict on a waiter, with a permit if that is to send it. The
// lock is held.
func (b *Bulkhead) judge(w *waiter, now time.Duration) (Permit, verdict) {
	g, limit, total := b.gauges(now), b.limit.Load(), b.total.Load()
	c := w.caller
	c.queued, c.others = w.queued, g.waiting
	c.first = w.first || g.waiting == 0
	if w.queued {
		c.others--
	}
	// A call that takes no lock may win the last permit, and then the verdict is another.
	for free := b.count.load().below(limit, total); ; free = false {
		v := b.decide(c, g, free)
		if v.action != send {
			return Permit{}, v
		}
		if n, ok := b.count.take(limit, total); ok {
			return Permit{b, now, w.deadline, terms{number: n.taken(), waited: float32(g.now - w.came), limit: b.learnedLimit()}}, v
		}
	}
}

// decide applies the settings to a caller. The lock is held.
func (b *Bulkhead) decide(c caller, g gauges, free bool) verdict {
	room, longest := b.settings.waiting()
	c.room, c.leaveAt = float64(room), c.came+longest.Seconds()
	switch {
	case !b.enforces():
		return verdict{action: send}
	case b.learned != nil:
		return b.learned.decide(c, g, free)
	}
	return decideFixed(c, g.now, free, b.recent.at(seconds(g.now)).Seconds())
}

// learnedLimit returns the limit while shedding, and otherwise 0. The lock is held.
func (b *Bulkhead) learnedLimit() uint16 {
	if b.learned == nil || b.learned.stage != shedding || !b.enforces() {
		return 0
	}
	return uint16(min(b.learned.limit(), float64(b.ceiling())))
}

// await returns when the waiter should ask again.
func (b *Bulkhead) await(ctx context.Context, w *waiter, v verdict) {
	ctx, cancel := context.WithTimeout(ctx, max(seconds(v.until)-b.now(), 1)) // never 0, which rounding may give
	defer cancel()
	switch {
	case v.action == putOff:
		b.leave(w)
		<-ctx.Done()
	case w.first:
		select {
		case <-b.nudge:
		case <-ctx.Done():
		}
	default:
		w.first = b.turn.Acquire(ctx, 1) == nil
	}
}

// abandon tells the learned limit of a waiter whose context has ended.
func (b *Bulkhead) abandon(w *waiter, now time.Duration, canceled bool) {
	e := event{kind: timedOut, spent: now.Seconds() - w.came}
	if canceled {
		e.kind = gaveUp
	}
	b.mu.Lock()
	defer b.unlock()
	b.step(now, e, nil)
}

// leave takes a waiter out of the queue, if it is in it.
func (b *Bulkhead) leave(w *waiter) {
	if w.queued {
		b.queued.Add(-1)
	}
	if w.first {
		b.turn.Release(1)
	}
	w.queued, w.first = false, false
}

// wake follows the return of a permit.
func (b *Bulkhead) wake() {
	if b.queued.Load() > 0 {
		b.nudgeFirst()
	}
}

// nudgeFirst makes the first waiter look again. The lock is held, or somebody waits.
func (b *Bulkhead) nudgeFirst() {
	select {
	case b.nudge <- struct{}{}:
	default:
	}
}
