package bulkhead

import (
	"context"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/layers/permits"
)

// ErrFull is the rejection of a call that found no permit in time.
var ErrFull = permits.ErrFull

// Bulkhead hands out permits. It is safe for concurrent use.
type Bulkhead permits.Bulkhead

// Stats is a bulkhead at one moment.
type Stats struct {
	InFlight int // permits in use
	Streams  int // open streams, which count only against a limit that the user gave
	Queued   int // callers waiting
	Limit    int // the limit in force, or in Observe mode the one that would be; 0 if off
	// Lowered says that Limit has been learned from an overload.
	Lowered bool
	// UsualLatency is the mean time of a success with no queue before it. It is
	// zero unless the limit is learned.
	UsualLatency time.Duration
	// Reason says why the limit was last lowered or lifted, such as "limit 12:
	// latency rose from 10 ms to 38 ms". It is empty if it never was.
	Reason string
}

// New returns a bulkhead with every permit free. It refuses settings that are
// switched off, unless they are otherwise the defaults: they would do nothing.
func New(s Settings) (*Bulkhead, error) {
	off := DefaultSettings()
	off.Enabled = false
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if err := check.Acts("bulkhead", s.Enabled, s == off); err != nil {
		return nil, err
	}
	return (*Bulkhead)(permits.New(permits.Settings(s), permits.Options{Epoch: time.Now()})), nil
}

func (b *Bulkhead) inner() *permits.Bulkhead { return (*permits.Bulkhead)(b) }

// Configure changes the settings at once. A higher limit wakes waiters; under
// a lower one, the calls that are running finish first.
func (b *Bulkhead) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	b.inner().Configure(permits.Settings(s))
	return nil
}

// TryAcquire takes a permit if one is free for a caller of any priority, and
// nobody is waiting for it.
func (b *Bulkhead) TryAcquire() bool { return b.inner().TryAcquire() }

// Acquire takes a permit, waiting for at most MaxWait or half the time that ctx
// has left, and less if calls take longer than the other half, so that one that
// queued still has time to run. The error is [ErrFull] or ctx's.
func (b *Bulkhead) Acquire(ctx context.Context) error {
	return b.inner().AcquireWithin(ctx, clock.Never)
}

// Release gives back a permit. Call it once for each one taken.
func (b *Bulkhead) Release() { b.inner().Release() }

// Observe tells the bulkhead that a call succeeded after took, or timed out.
// Call it with each [Bulkhead.Release], so that the limit can be learned. Leave
// out other failures: a quick error says nothing about capacity.
func (b *Bulkhead) Observe(took time.Duration, timedOut bool) { b.inner().ObserveNow(took, timedOut) }

// Stats returns the current counts and what has been learned.
func (b *Bulkhead) Stats() Stats { return Stats(b.inner().Stats()) }

// Do calls fn while holding a permit, which comes back even if fn panics.
func Do[T any](ctx context.Context, b *Bulkhead, fn func(context.Context) (T, error)) (T, error) {
	return permits.Do(ctx, b.inner(), fn)
}
