package bulkhead

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// The queue is a semaphore that is otherwise empty. It keeps the waiters in
// order, wakes them, and lets them leave when their context ends. Each token put
// into it is a permit that has been taken for the first waiter.
//
// Invariant: a waiter announces itself in queued before it looks at the count,
// and a release lowers the count before it looks at queued, so one of the two
// always sees the other.

// acquire takes a permit for a call that has at most left to finish in.
// The error is ErrFull or ctx's.
func (b *Bulkhead) acquire(ctx context.Context, left time.Duration) error {
	if ctx.Err() != nil {
		return errs.Ended(ctx)
	}
	if b.TryAcquire() {
		return nil
	}
	p := PriorityOf(ctx)
	left = min(left, clock.Left(ctx))
	wait, took := b.enqueue(p, left)
	if took {
		return nil
	}
	if wait <= 0 {
		return ErrFull
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	gotToken := b.line.Acquire(waiting, 1) == nil

	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.dequeue(gotToken):
		return nil
	case ctx.Err() != nil:
		b.refused++
		return errs.Ended(ctx)
	case b.overflow(p, left-wait, b.now()):
		return nil
	}
	return ErrFull
}

// enqueue takes a permit that is free for this caller, or else joins the queue
// and returns how long to wait, or else does neither.
func (b *Bulkhead) enqueue(p Priority, left time.Duration) (wait time.Duration, took bool) {
	now := b.now()
	b.mu.Lock()
	defer b.unlock()
	b.age(now)
	limit, room, c, g := b.limit.Load(), int64(b.settings.Queue), b.control(), b.gauges(now)
	if c != nil {
		var learned int64
		learned, room = c.admit(p, room, g)
		limit = min(limit, learned+g.hung)
	}
	took = b.waiting() == 0 && b.count.take(limit, b.total.Load())
	if took {
		return 0, true
	}
	if c != nil {
		b.tuner.press(p, g)
	}
	usual := b.usual.at(now)
	wait = min(left/2, left-usual-usual/4, b.settings.MaxWait)
	if wait <= 0 || !mayJoin(p, b.waiting(), room) {
		return 0, b.overflow(p, left, now)
	}
	if b.line == nil {
		b.line = semaphore.NewWeighted(math.MaxInt64)
		b.line.TryAcquire(math.MaxInt64)
	}
	b.queued.Add(1)
	b.grant()
	return wait, false
}

// mayJoin reports whether a caller may wait behind queued others, in a queue
// that holds room callers of normal priority.
func mayJoin(p Priority, queued, room int64) bool {
	if p == High {
		queued /= 2
	}
	return p != Low && queued < room
}

// overflow decides on a caller that can wait no longer, and reports whether it
// has a permit. A learned limit may send it anyway. The lock is held.
func (b *Bulkhead) overflow(p Priority, left, now time.Duration) bool {
	spared := b.control() != nil && b.tuner.spares(p, left, b.gauges(now))
	took := spared && b.count.take(b.ceiling(), b.total.Load())
	if !took {
		b.refused++
	}
	return took
}

// waiting returns how many callers have no token yet. The lock is held.
func (b *Bulkhead) waiting() int64 { return max(b.queued.Load()-b.granted, 0) }

// dequeue leaves the queue, and reports whether with a permit. The lock is held.
func (b *Bulkhead) dequeue(gotToken bool) bool {
	queued := b.queued.Add(-1)
	// One who gave up takes back a token that nobody else is left to take.
	if !gotToken && (b.granted <= queued || !b.line.TryAcquire(1)) {
		return false
	}
	b.granted--
	if b.hollow > 0 {
		b.hollow--
		return false
	}
	if !gotToken {
		b.count.sub(oneRunning)
	}
	return gotToken
}

// wake follows the return of a permit.
func (b *Bulkhead) wake() {
	if b.queued.Load() > 0 {
		b.mu.Lock()
		b.grant()
		b.mu.Unlock()
	}
}

// grant passes free permits to waiters. The lock is held.
func (b *Bulkhead) grant() {
	for b.waiting() > 0 && b.count.take(b.limit.Load(), b.total.Load()) {
		b.granted++
		b.line.Release(1)
	}
}

// dismiss turns away those who wait, but for the slack: once overload has proved
// to last, they would only delay everybody behind them. The lock is held.
func (b *Bulkhead) dismiss() {
	n := b.waiting() - b.control().slack
	if n <= 0 {
		return
	}
	b.granted += n
	b.hollow += n
	b.line.Release(n)
}

// usualTime is how long successes have lately taken. A caller does not wait for
// so long that less than this would be left.
type usualTime struct{ took, seenAt time.Duration }

// usualLasts is for how long a usualTime is believed after its latest sample.
const usualLasts = 10 * time.Second

func (u *usualTime) at(now time.Duration) time.Duration {
	if now-u.seenAt > usualLasts {
		return 0
	}
	return u.took
}

func (u *usualTime) add(took, now time.Duration) {
	if u.at(now) == 0 {
		u.took = took
	}
	u.took += (took - u.took) / 8
	u.seenAt = now
}
