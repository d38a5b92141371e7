package bulkhead

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/serial"
)

// ErrFull is the rejection of a call that found no permit in time.
var ErrFull = errors.New("bulkhead full: too many calls are running")

const unlimited = math.MaxInt64

// Bulkhead hands out permits. It is safe for concurrent use.
//
// Permits are a counter, so taking a free one is one atomic step and the limit
// can move. Callers that must wait do so on a semaphore: see queue.go.
type Bulkhead struct {
	count counter
	meter meter
	// These change under mu.
	open    atomic.Int64 // calls that may run before a caller's priority matters
	limit   atomic.Int64 // calls that may run
	total   atomic.Int64 // calls and streams together: the number that the user gave
	queued  atomic.Int64
	tuned   atomic.Bool // the limit is learned
	watched atomic.Bool // and none is in force

	options Options
	changes serial.Queue[Change]
	guard   guard.Guard

	mu       sync.Mutex
	settings Settings
	tuner    *tuner              // nil unless the limit is learned
	line     *semaphore.Weighted // nil until somebody waits
	granted  int64               // tokens put into line whose takers have not left the queue yet
	hollow   int64               // those among them that carry no permit, and turn their takers away
	refused  int64               // callers ever turned away
	usual    usualTime
	changed  bool // changes has something to deliver
}

func (b *Bulkhead) configure(s Settings) {
	b.mu.Lock()
	defer b.unlock()
	if s.Queue == AutoQueue {
		s.Queue = 1024
	}
	if s.MaxWait == AutoWait {
		s.MaxWait = time.Second
	}
	old := b.settings
	b.settings = s
	learns := s.Enabled && (s.Limit == 0 || s.Adaptive)
	if b.tuner != nil && (!learns || (old.Mode == Observe) != (s.Mode == Observe)) {
		b.tuner.lift("limit lifted: the settings have changed")
		b.apply()
	}
	switch {
	case !learns:
		b.tuner = nil
	case b.tuner == nil:
		b.meter.collect()
		b.tuner = newTuner(b.gauges(b.now()))
		fallthrough
	default:
		b.tuner.observing = s.Mode == Observe
	}
	b.apply()
}

// ceiling returns the limit while no lower one has been learned. The lock is held.
func (b *Bulkhead) ceiling() int64 { return int64(cmp.Or(b.settings.Limit, Ceiling)) }

// apply puts the settings and the tuner's decisions into force. The lock is held.
func (b *Bulkhead) apply() {
	s, t := &b.settings, b.tuner
	limit, total := int64(unlimited), int64(unlimited)
	if s.Enabled && s.Mode != Observe {
		limit, total = b.ceiling(), cmp.Or(int64(s.Limit), unlimited)
	}
	open := limit
	if c := b.control(); c != nil {
		c.limit = min(c.limit, limit)
		limit, open = min(c.limit+c.answers.hung, limit), min(c.open()+c.answers.hung, limit)
	}
	b.limit.Store(limit)
	b.open.Store(open)
	b.total.Store(total)
	b.tuned.Store(t != nil)
	b.watched.Store(t != nil && t.control == nil)
	if t != nil && t.news != nil {
		if b.options.OnChange != nil {
			b.changes.Push(*t.news)
			b.changed = true
		}
		t.news = nil
	}
	b.grant()
}

// control returns the learned limit that is in force, if any. The lock is held.
func (b *Bulkhead) control() *control {
	if b.tuner == nil {
		return nil
	}
	return b.tuner.control
}

// unlock releases the lock and delivers the changes made under it.
func (b *Bulkhead) unlock() {
	changed := b.changed
	b.changed = false
	b.mu.Unlock()
	if changed {
		b.changes.Drain(func(c Change) { b.guard.Contain("a bulkhead's OnChange", func() { b.options.OnChange(c) }) })
	}
}

func (b *Bulkhead) now() time.Duration { return time.Since(b.options.Epoch) }

// gauges reads what the tuner needs to know. The lock is held.
func (b *Bulkhead) gauges(now time.Duration) gauges {
	g := gauges{now: now, count: b.count.load(), waiting: b.waiting(), refused: b.refused, ceiling: b.ceiling()}
	if c := b.control(); c != nil {
		g.hung = c.answers.hung
	}
	return g
}

// TryAcquire takes a permit if one is free for a caller of any priority, and
// nobody is waiting for it.
func (b *Bulkhead) TryAcquire() bool {
	return b.queued.Load() == 0 && b.count.take(b.open.Load(), b.total.Load())
}

// Release gives back a permit. Call it once for each one taken.
func (b *Bulkhead) Release() {
	if b.count.sub(oneRunning).running() == fieldMax {
		b.count.add(oneRunning)
		panic("bulkhead: Release without a permit")
	}
	b.wake()
}

// Load returns, without a lock, how many calls run, stream or wait, and whether
// another would get a permit at once.
func (b *Bulkhead) Load() (calls int, free bool) {
	n, queued := b.count.load(), b.queued.Load()
	return int(n.running() + n.streams() + queued), queued == 0 && n.below(b.limit.Load(), b.total.Load())
}

// Stats returns the current counts and what has been learned.
func (b *Bulkhead) Stats() Stats {
	b.mu.Lock()
	defer b.unlock()
	b.age(b.now())
	n := b.count.load()
	st := Stats{InFlight: int(n.running()), Streams: int(n.streams()), Queued: int(b.queued.Load())}
	if b.settings.Enabled {
		st.Limit = int(b.ceiling())
	}
	if t := b.tuner; t != nil {
		st.UsualLatency, st.Reason = seconds(t.calm.latency), t.reason
		if limit, lowered := t.limit(); lowered {
			st.Limit, st.Lowered = min(st.Limit, int(limit)), true
		}
	}
	return st
}

// age lets the tuner drop what has outlived its use. The lock is held.
func (b *Bulkhead) age(now time.Duration) {
	if b.tuner != nil {
		b.tuner.age(b.gauges(now))
		b.apply()
	}
}
