package breaker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/serial"
)

// Options are the parts of a breaker that do not change. All are optional.
type Options struct {
	// OnChange gets each new state, in order, one at a time and with no lock
	// held, so it may use the breaker. Its panics are logged and contained.
	OnChange func(State)
	// Epoch is the origin of the times given to [Ticket.DoneAt].
	Epoch time.Time
}

// Breaker is a circuit breaker. It is safe for concurrent use.
type Breaker struct {
	rules    atomic.Pointer[rules]
	phase    atomic.Pointer[phase] // replaced under mu
	epoch    time.Time
	onChange func(State)
	changes  serial.Queue[State]

	mu    sync.Mutex
	tally tally
}

// rules are the settings with the mode decoded for the hot path.
type rules struct {
	Settings
	observe, throttle bool
	forced            *OpenError
}

// New returns a closed breaker.
func New(s Settings, o Options) *Breaker {
	b := &Breaker{epoch: o.Epoch, onChange: o.OnChange}
	b.phase.Store(&phase{state: Closed})
	b.Configure(s)
	return b
}

// Configure changes the settings and keeps the state. OpenFor, MaxOpenFor and
// Probes apply from the next opening.
func (b *Breaker) Configure(s Settings) {
	r := &rules{Settings: s, observe: s.Mode == Observe, throttle: s.Mode == Throttle}
	if s.Mode == ForceOpen {
		r.forced = &OpenError{forced: s.OpenFor}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rules.Store(r)
	b.tally.quietUntil.Store(0)
}

// Ticket is the permission for one call. Its holder calls Done or DoneAt once.
// The zero Ticket counts nothing.
type Ticket struct {
	breaker *Breaker
	phase   *phase
	probe   uint64
}

// Allow returns a ticket, or an error that matches [ErrOpen].
func (b *Breaker) Allow() (Ticket, error) {
	r, p := b.rules.Load(), b.phase.Load()
	switch {
	case r.forced != nil:
		return Ticket{}, r.forced
	case !r.Enabled:
		return Ticket{}, nil
	case p.state == Closed:
		if r.throttle && b.tally.shedding.Load() && b.shed(r) {
			return Ticket{}, ErrThrottled
		}
		return Ticket{breaker: b, phase: p}, nil
	}
	t, refusal := Ticket{}, p.refusal
	if p.ending.Load() {
		if now := b.now(); p.state == HalfOpen || now >= p.until {
			t, refusal = b.probe(now)
		}
	}
	if refusal == nil || r.observe {
		return t, nil
	}
	return t, refusal
}

// Done reports the outcome of a call that ran for took.
func (t Ticket) Done(o Outcome, took time.Duration) {
	if t.breaker != nil {
		t.DoneAt(o, took, t.breaker.now())
	}
}

// DoneAt is Done for a caller that has just read the clock: now is the time
// since [Options.Epoch].
func (t Ticket) DoneAt(o Outcome, took, now time.Duration) {
	b := t.breaker
	if b == nil || b.phase.Load() != t.phase {
		return
	}
	r := b.rules.Load()
	slow := r.SlowCall > 0 && took > r.SlowCall
	if t.phase.state == Closed && (o == Ignored || o == Success && !slow && b.tally.addQuietly(now)) {
		return
	}
	b.record(t, o, slow, now)
}

func (b *Breaker) record(t Ticket, o Outcome, slow bool, now time.Duration) {
	b.mu.Lock()
	defer b.unlock(b.phase.Load())
	switch r := b.rules.Load(); {
	case b.phase.Load() != t.phase:
	case t.phase.state == HalfOpen:
		b.probed(r, t, o, slow, now)
	case b.tally.add(r, o == Failure, slow, now):
		b.open(r, r.OpenFor, now)
	}
}

func (b *Breaker) shed(r *rules) bool {
	now := b.now()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tally.shed(r, now)
}

// State returns the state: Open in [ForceOpen] mode, and otherwise Closed while
// the breaker is off. It uses no probe.
func (b *Breaker) State() State {
	if b.rules.Load().forced == nil && b.phase.Load().state == Closed {
		return Closed
	}
	return b.Stats().State
}

// Healthy reports, without a lock or a change of state, whether the circuit is
// off, or closed and shedding nothing.
func (b *Breaker) Healthy() bool {
	r := b.rules.Load()
	return r.forced == nil && (!r.Enabled || b.phase.Load().state == Closed && !b.tally.shedding.Load())
}

// Stats returns the state and the window's counts.
func (b *Breaker) Stats() Stats {
	now := b.now()
	b.mu.Lock()
	defer b.unlock(b.phase.Load())
	r := b.rules.Load()
	var st Stats
	if r.Enabled {
		st = b.tally.stats(r, now)
		st.State = b.refresh().state
	}
	if r.forced != nil {
		st.State = Open
	}
	return st
}

// Reset closes the circuit and empties the window. It leaves the mode alone.
func (b *Breaker) Reset() {
	b.mu.Lock()
	defer b.unlock(b.phase.Load())
	b.close()
}

func (b *Breaker) now() time.Duration { return time.Since(b.epoch) }

// enter moves to a new phase. The lock is held.
func (b *Breaker) enter(p *phase) {
	if old := b.phase.Swap(p); old.state != p.state && b.onChange != nil {
		b.changes.Push(p.state)
	}
}

// unlock releases the lock and reports the changes made since the phase was before.
func (b *Breaker) unlock(before *phase) {
	changed := b.phase.Load() != before
	b.mu.Unlock()
	if changed {
		b.changes.Drain(func(s State) { guard.Contain("a circuit's OnChange", func() { b.onChange(s) }) })
	}
}

// CutShort returns the outcome of a call that ran for took and was then ended
// by its caller with cause: a failure only if that was a deadline, and the call
// had had DeadlineFloor.
func (b *Breaker) CutShort(cause error, took time.Duration) Outcome {
	if took >= b.rules.Load().DeadlineFloor && errors.Is(cause, context.DeadlineExceeded) {
		return Failure
	}
	return Ignored
}

// Do calls fn if b allows it. An error or a panic is a failure, unless ctx has
// ended: see [Breaker.CutShort]. A panic reaches the caller.
func Do[T any](ctx context.Context, b *Breaker, fn func(context.Context) (T, error)) (value T, err error) {
	if ctx.Err() != nil {
		return value, errs.Ended(ctx)
	}
	t, err := b.Allow()
	if err != nil {
		return value, err
	}
	outcome, began := Failure, b.now()
	defer func() {
		now := b.now()
		t.DoneAt(outcome, now-began, now)
	}()
	if value, err = fn(ctx); err == nil {
		outcome = Success
	} else if ended := errs.Reason(ctx); ended != nil {
		outcome = b.CutShort(ended, b.now()-began)
	}
	return value, err
}

// Troubled reports whether, as of now, the circuit is not closed or knows of
// recent failures.
func (b *Breaker) Troubled(now time.Duration) bool {
	if b.phase.Load().state != Closed {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tally.streak > 0 || b.tally.window.Sum()[failures] > 0 && now < b.tally.window.Until()+b.rules.Load().Window
}
