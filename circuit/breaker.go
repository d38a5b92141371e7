package circuit

import (
	"context"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/layers/breaker"
)

// Options are the parts of a breaker that do not change. All are optional.
type Options struct {
	// OnChange gets each new state, in order, one at a time and with no lock
	// held, so it may use the breaker. Its panics are logged and contained.
	OnChange func(State)
}

// Breaker is a circuit breaker. It is safe for concurrent use.
type Breaker breaker.Breaker

// New returns a closed breaker. It refuses settings that are switched off,
// unless they are otherwise the defaults: they would do nothing.
func New(s Settings, o Options) (*Breaker, error) {
	off := DefaultSettings()
	off.Enabled = false
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if err := check.Acts("circuit", s.Enabled || s.Mode == ForceOpen, s == off); err != nil {
		return nil, err
	}
	inner := breaker.Options{Epoch: time.Now()}
	if o.OnChange != nil {
		inner.OnChange = func(c breaker.Change) {
			if !c.Holding {
				o.OnChange(c.State)
			}
		}
	}
	return (*Breaker)(breaker.New(breaker.Settings(s), inner)), nil
}

func (b *Breaker) inner() *breaker.Breaker { return (*breaker.Breaker)(b) }

// Configure changes the settings and keeps the state. OpenFor, MaxOpenFor and
// Probes apply from the next opening.
func (b *Breaker) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	b.inner().Configure(breaker.Settings(s))
	return nil
}

// Ticket is the permission for one call. Its holder calls Done once. The zero
// Ticket counts nothing.
type Ticket breaker.Ticket

// Allow returns a ticket, or an error that matches [ErrOpen]. It never waits:
// while calls are overdue it lets through those that [Do] would hold.
func (b *Breaker) Allow() (Ticket, error) {
	t, err := b.inner().Allow()
	return Ticket(t), err
}

// Done reports the outcome of a call that ran for took.
func (t Ticket) Done(o Outcome, took time.Duration) { breaker.Ticket(t).Done(o, took) }

// State returns the state: Open in [ForceOpen] mode, and otherwise Closed while
// the breaker is off. It uses no probe.
func (b *Breaker) State() State { return b.inner().State() }

// Healthy reports, without a lock or a change of state, whether every call is
// let through as usual: the circuit is off, or closed and neither holding nor
// shedding calls.
func (b *Breaker) Healthy() bool { return b.inner().Healthy() }

// Stats returns the state, the window's counts and what has been learned.
func (b *Breaker) Stats() Stats { return Stats(b.inner().Stats()) }

// Reset closes the circuit, empties the window and forgets what was learned. It
// leaves the mode alone.
func (b *Breaker) Reset() { b.inner().Reset() }

// Do calls fn if b allows it, and may first wait while earlier calls are overdue.
// An error or a panic is a failure. If ctx has
// ended, the call is ignored, unless that was a deadline and the call had run
// for [Settings.DeadlineFloor]. A panic reaches the caller.
func Do[T any](ctx context.Context, b *Breaker, fn func(context.Context) (T, error)) (T, error) {
	return breaker.Do(ctx, b.inner(), fn)
}
