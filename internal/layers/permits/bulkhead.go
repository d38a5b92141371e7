package permits

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/priority"
)

// ErrFull is the rejection of a call that found no permit in time.
var ErrFull = errors.New("bulkhead full: too many calls are running")

// forgetAfter is how long the usual time of a call is believed.
const forgetAfter = 10 * time.Second

// Bulkhead hands out permits. It is safe for concurrent use.
//
// Permits are a counter, so taking a free one is one atomic step and the limit
// can move. Waiters line up on a semaphore that is otherwise empty: each token
// put into it is a permit already counted in running.
//
// Invariant: a waiter announces itself in queued before it looks at running,
// and a release lowers running before it looks at queued, so one of the two
// always sees the other.
type Bulkhead struct {
	running atomic.Int64
	limit   atomic.Int64 // changed under mu
	queued  atomic.Int64 // changed under mu
	tuner   atomic.Pointer[tuner]

	mu       sync.Mutex
	settings Settings
	line     *semaphore.Weighted
	usual    time.Duration // how long successes have lately taken near the limit
	usualAt  time.Time     // when that was last seen
	granted  int64         // tokens put into line whose takers have not left the queue yet
	hollow   int64         // those among them that carry no permit, and turn their takers away
}

// New returns a bulkhead with every permit free.
func New(s Settings) *Bulkhead {
	b := &Bulkhead{line: semaphore.NewWeighted(math.MaxInt64)}
	b.line.TryAcquire(math.MaxInt64)
	b.Configure(s)
	return b
}

// Configure changes the settings at once. A higher limit wakes waiters; under
// a lower one, the calls that are running finish first.
func (b *Bulkhead) Configure(s Settings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settings = s
	limit := int64(s.Limit)
	switch t := b.tuner.Load(); {
	case !s.Enabled:
		limit = math.MaxInt64
		b.tuner.Store(nil)
	case !s.Adaptive:
		b.tuner.Store(nil)
	case t == nil:
		t = newTuner(b.running.Load())
		b.tuner.Store(t)
		fallthrough
	default:
		limit = t.setCeiling(limit)
	}
	b.limit.Store(limit)
	b.grant()
}

// TryAcquire takes a permit if one is free and nobody is waiting for it.
func (b *Bulkhead) TryAcquire() bool { return b.queued.Load() == 0 && b.take() }

func (b *Bulkhead) take() bool {
	for {
		n := b.running.Load()
		if n >= b.limit.Load() {
			return false
		}
		if b.running.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Acquire takes a permit, waiting for at most MaxWait or half the time that ctx
// has left, and less if calls take longer than the other half, so that one that
// queued still has time to run. The error is [ErrFull] or ctx's.
func (b *Bulkhead) Acquire(ctx context.Context) error { return b.AcquireWithin(ctx, clock.Never) }

// AcquireWithin is Acquire for a call that has at most left to finish in.
func (b *Bulkhead) AcquireWithin(ctx context.Context, left time.Duration) error {
	if ctx.Err() != nil {
		return errs.Ended(ctx)
	}
	if b.TryAcquire() {
		return nil
	}
	wait, took := b.enqueue(priority.Of(ctx), min(left, clock.Left(ctx)))
	if took {
		return nil
	}
	if wait <= 0 {
		return ErrFull
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	switch {
	case b.dequeue(b.line.Acquire(waiting, 1) == nil):
		return nil
	case ctx.Err() != nil:
		return errs.Ended(ctx)
	}
	return ErrFull
}

// enqueue takes a permit that has become free, or else joins the queue and
// returns how long to wait, or else does neither.
func (b *Bulkhead) enqueue(p priority.Priority, left time.Duration) (wait time.Duration, took bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	waiting := b.queued.Load() - b.granted
	if waiting == 0 && b.take() {
		return 0, true
	}
	room, t := int64(b.settings.Queue), b.tuner.Load()
	if t != nil {
		room = t.room(room, p)
	}
	if time.Since(b.usualAt) > forgetAfter {
		b.usual = 0
	}
	if wait = min(left/2, left-b.usual-b.usual/4, b.settings.MaxWait); wait <= 0 || !mayJoin(p, waiting, room) {
		if t != nil {
			t.round.turnedAway = true
		}
		return 0, false
	}
	b.queued.Add(1)
	b.grant()
	return wait, false
}

// mayJoin reports whether a caller may wait behind queued others, in a queue
// that holds room callers of normal priority.
func mayJoin(p priority.Priority, queued, room int64) bool {
	if p == priority.High {
		queued /= 2
	}
	return p != priority.Low && queued < room
}

// dequeue leaves the queue, and reports whether with a permit.
func (b *Bulkhead) dequeue(gotToken bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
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
		b.running.Add(-1)
	}
	return gotToken
}

// grant passes free permits to waiters. The lock is held.
func (b *Bulkhead) grant() {
	for b.granted < b.queued.Load() && b.take() {
		b.granted++
		b.line.Release(1)
	}
}

// Release gives back a permit. Call it once for each one taken.
func (b *Bulkhead) Release() {
	if b.running.Add(-1) < 0 {
		b.running.Add(1)
		panic("bulkhead: Release without a permit")
	}
	if b.queued.Load() > 0 {
		b.mu.Lock()
		b.grant()
		b.mu.Unlock()
	}
}

// Observe tells the bulkhead that a call succeeded after took, or timed
// out. Leave out other failures: a quick error says nothing about capacity.
func (b *Bulkhead) Observe(took time.Duration, timedOut bool) {
	if b.learning() {
		b.learn(took, timedOut)
	}
}

// learning reports whether a call's time is of any use now.
func (b *Bulkhead) learning() bool {
	return b.running.Load() >= b.limit.Load()-1 || b.tuner.Load() != nil
}

func (b *Bulkhead) learn(took time.Duration, timedOut bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !timedOut {
		if time.Since(b.usualAt) > forgetAfter {
			b.usual = 0
		}
		b.usual, b.usualAt = cmp.Or(b.usual, took), time.Now()
		b.usual += (took - b.usual) / 8
	}
	t := b.tuner.Load()
	if t == nil {
		return
	}
	wasLasting, waiting := t.lasting, b.queued.Load()-b.granted
	b.limit.Store(t.observe(took, timedOut, b.running.Load(), waiting))
	if excess := waiting - t.room(waiting, priority.Normal); excess > 0 && !wasLasting {
		// The queue that stood would delay everybody behind it: turn the oldest away.
		b.granted += excess
		b.hollow += excess
		b.line.Release(excess)
	}
	b.grant()
}

// Stats returns the current counts.
func (b *Bulkhead) Stats() Stats {
	st := Stats{InFlight: int(b.running.Load()), Queued: int(b.queued.Load())}
	if limit := b.limit.Load(); limit != math.MaxInt64 {
		st.Limit = int(limit)
	}
	return st
}

// Do calls fn while holding a permit, which comes back even if fn panics.
func Do[T any](ctx context.Context, b *Bulkhead, fn func(context.Context) (T, error)) (value T, err error) {
	if err := b.Acquire(ctx); err != nil {
		return value, err
	}
	defer b.Release()
	if !b.learning() {
		return fn(ctx)
	}
	began := time.Now()
	if value, err = fn(ctx); err == nil || errors.Is(err, context.DeadlineExceeded) {
		b.Observe(time.Since(began), err != nil)
	}
	return value, err
}
