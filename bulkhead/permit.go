package bulkhead

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
)

// Options are the parts of a bulkhead that do not change.
type Options struct {
	// OnChange gets each change, in order, one at a time and with no lock held.
	OnChange func(Change)
	// Epoch is the origin of the times that Admit and Report are given.
	Epoch time.Time
}

// Change says that a learned limit has come into force, or has been lifted.
type Change struct {
	Lowered bool
	Reason  string
}

// Stats is a bulkhead at one moment.
type Stats struct {
	InFlight int // permits in use
	Streams  int // open streams, which count only against a limit that the user gave
	Queued   int // callers waiting
	Limit    int // the limit in force, or in Observe mode the one that would be; 0 if off
	// Lowered says that Limit has been learned from an overload.
	Lowered bool
	// Limited says that a limit applies: the user's number, or a learned one.
	Limited bool
	// ReasonAt is when Reason was given.
	ReasonAt time.Time
	// UsualLatency is the mean time of a success with no queue before it.
	UsualLatency time.Duration
	// Reason says why the limit was last lowered or lifted.
	Reason string
}

// New returns a bulkhead with every permit free. It refuses settings that are
// switched off, unless they are otherwise the defaults: they would do nothing.
func New(s Settings) (*Bulkhead, error) {
	off := DefaultSettings()
	off.Enabled = false
	if err := errors.Join(s.Validate(), check.Acts("bulkhead", s.Enabled, s == off)); err != nil {
		return nil, err
	}
	return NewWith(s, Options{Epoch: time.Now()})
}

// NewWith is New with options. It accepts any valid settings.
func NewWith(s Settings, o Options) (*Bulkhead, error) {
	b := &Bulkhead{options: o}
	if err := b.Configure(s); err != nil {
		return nil, err
	}
	return b, nil
}

// Configure changes the settings at once.
func (b *Bulkhead) Configure(s Settings) error {
	err := s.Validate()
	if err == nil {
		b.configure(s)
	}
	return err
}

// NoDeadline is the deadline of a call that has none.
const NoDeadline time.Duration = clock.Never

// Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	Succeeded Outcome = iota // it was answered
	Failed                   // it ended in an error of its own
	TimedOut                 // its deadline passed
	Canceled                 // its caller gave up
)

// A Permit is the right of one call to run. The zero value is no permit.
type Permit struct {
	b            *Bulkhead
	at, deadline time.Duration
	number       uint32
	stream       bool
}

// Admit takes a permit, and may wait for it.
func (b *Bulkhead) Admit(ctx context.Context, now, deadline time.Duration) (Permit, error) {
	if p, ok := b.TryAdmit(now, deadline); ok {
		return p, nil
	}
	if err := b.acquire(ctx, deadline-now); err != nil {
		return Permit{}, err
	}
	return Permit{b: b, at: b.now(), deadline: deadline}, nil
}

// TryAdmit is Admit for a call that must not wait.
func (b *Bulkhead) TryAdmit(now, deadline time.Duration) (Permit, bool) {
	if !b.TryAcquire() {
		return Permit{}, false
	}
	return Permit{b: b, at: now, deadline: deadline}, true
}

// RefusalTime returns how long a refusal should take.
func (b *Bulkhead) RefusalTime() time.Duration { return 0 }

// Held reports whether p is a permit, and not the zero value.
func (p Permit) Held() bool { return p.b != nil }

// At returns when the permit was given.
func (p Permit) At() time.Duration { return p.at }

// Report tells the limit how the call ended.
func (p Permit) Report(ctx context.Context, o Outcome, now time.Duration) {
	if p.b != nil && (o == Succeeded || o == TimedOut) {
		p.b.report(ctx, sample{Took: now - p.at, Now: now, Deadline: p.deadline, TimedOut: o == TimedOut})
	}
}

// OpenStream turns the permit into that of an open stream.
func (p Permit) OpenStream() Permit {
	p.b.count.add(oneStream - oneRunning)
	p.b.wake()
	p.stream = true
	return p
}

// Release gives the permit back.
func (p Permit) Release() {
	switch {
	case p.stream:
		p.b.CloseStream()
	case p.b != nil:
		p.b.Release()
	}
}

// CloseStream is temporary: use Permit.Release.
func (b *Bulkhead) CloseStream() {
	b.count.sub(oneStream)
	b.wake()
}

// OpenStream is temporary: use Permit.OpenStream.
func (b *Bulkhead) OpenStream() { Permit{b: b}.OpenStream() }

// Acquire takes a permit.
func (b *Bulkhead) Acquire(ctx context.Context) error { return b.acquire(ctx, clock.Never) }

// Observe tells the bulkhead that a call succeeded after took, or timed out.
func (b *Bulkhead) Observe(took time.Duration, timedOut bool) {
	b.report(context.Background(), sample{Took: took, Now: b.now(), Deadline: clock.Never, TimedOut: timedOut})
}

// Do calls fn while holding a permit, which comes back even if fn panics.
func Do[T any](ctx context.Context, b *Bulkhead, fn func(context.Context) (T, error)) (value T, err error) {
	if err := b.Acquire(ctx); err != nil {
		return value, err
	}
	began, returned := b.now(), false
	defer func() {
		b.Release()
		if returned && (err == nil || errors.Is(err, context.DeadlineExceeded)) {
			now := b.now()
			b.report(ctx, sample{Took: now - began, Now: now, Deadline: clock.Never, TimedOut: err != nil})
		}
	}()
	value, err = fn(ctx)
	returned = true
	return value, err
}
