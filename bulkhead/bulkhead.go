package bulkhead

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/refusal"
	"github.com/resilient/resilient/internal/serial"
)

// ErrFull is the rejection of a call that found no permit in time. A learned limit
// wraps it with its reason, so test for it with [errors.Is].
var ErrFull = errors.New("bulkhead full: too many calls are running")

// errHeld is the rejection of a caller who was held until its time had run out.
var errHeld = fmt.Errorf("%w: the dependency has fallen behind, and would not have answered in time", ErrFull)

const unlimited = math.MaxInt64

// Bulkhead hands out permits. It is safe for concurrent use.
type Bulkhead struct {
	// Permits are a counter, so taking a free one is one atomic step, and the limit
	// can move.
	count counter
	meter meter
	delay refusal.Delay

	// These change under mu.
	limit   atomic.Int64 // calls that may run, whatever has been learned
	total   atomic.Int64 // calls and streams together: the number that the user gave
	queued  atomic.Int64
	learns  atomic.Bool
	engaged atomic.Bool // the learned limit looks at each call

	options Options
	changes serial.Queue[Change]
	guard   guard.Guard

	progress atomic.Bool // since the latest step, a call has shown that it is under way

	changed  bool // under mu: changes has something to deliver
	mu       sync.Mutex
	settings Settings
	learned  *state              // nil unless the limit is learned
	taken    int64               // permits ever taken, at the latest look
	recent   recentTime          // at a fixed limit
	turn     *semaphore.Weighted // held by the first who waits; nil until somebody has
	nudge    chan struct{}       // tells that caller to look again
	latest   *news               // nil until a learned limit has come into force
}

// Options are the parts of a bulkhead that do not change.
type Options struct {
	// OnChange gets each change, in order, one at a time and with no lock held.
	OnChange func(Change)
	// Epoch is the origin of the times that [Bulkhead.Admit] and [Permit.Report]
	// are given. The default is when the bulkhead was made.
	Epoch time.Time
}

// Change says that a learned limit has come into force, or has been lifted.
type Change struct {
	Lowered bool   // it has come into force
	Reason  string // as in [Stats]
}

// New returns a bulkhead with every permit free. It refuses settings that are
// switched off, unless they are otherwise the defaults: they would do nothing.
func New(s Settings) (*Bulkhead, error) {
	off := DefaultSettings()
	off.Enabled = false
	if err := errors.Join(s.Validate(), check.Acts("bulkhead", s.Enabled, s == off)); err != nil {
		return nil, err
	}
	return NewWith(s, Options{})
}

// NewWith is [New] with options. It accepts any valid settings.
func NewWith(s Settings, o Options) (*Bulkhead, error) {
	if o.Epoch.IsZero() {
		o.Epoch = time.Now()
	}
	b := &Bulkhead{options: o}
	if err := b.Configure(s); err != nil {
		return nil, err
	}
	return b, nil
}

// Configure changes the settings at once. A higher limit wakes waiters; under
// a lower one, the calls that are running finish first.
func (b *Bulkhead) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.unlock()
	learns := s.Enabled && (s.Limit == AutoLimit || s.Adaptive)
	if b.learned != nil && (!learns || (b.settings.Mode == Observe) != (s.Mode == Observe)) {
		if b.learned.stage == shedding {
			b.announce(false, "no longer learned: the settings have changed")
		}
		b.learned = nil
	}
	if learns && b.learned == nil {
		b.learned = &state{last: b.gauges(b.now())}
	}
	b.settings = s
	b.publish()
	return nil
}

// ceiling returns the limit, whatever has been learned. The lock is held.
func (b *Bulkhead) ceiling() int64 { return int64(cmp.Or(b.settings.Limit, Ceiling)) }

// enforces reports whether callers may be delayed or refused. The lock is held.
func (b *Bulkhead) enforces() bool { return b.settings.Enabled && b.settings.Mode != Observe }

// publish shows the settings and the stage to calls that take no lock. The lock is held.
func (b *Bulkhead) publish() {
	limit, total := int64(unlimited), int64(unlimited)
	if b.enforces() {
		limit, total = b.ceiling(), cmp.Or(int64(b.settings.Limit), unlimited)
	}
	b.limit.Store(limit)
	b.total.Store(total)
	b.learns.Store(b.learned != nil)
	b.engaged.Store(b.learned != nil && b.learned.stage != watching)
	b.nudgeFirst()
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

// RefusalTime returns how long a refusal should take in all, from when its caller
// came, so that it does not speed up a loop. That is as long as a usual success or
// a recent failure, whichever is shorter, and at most a second. At a fixed limit it
// is zero.
func (b *Bulkhead) RefusalTime() time.Duration {
	if !b.learns.Load() {
		return 0
	}
	return b.delay.Get()
}
