package circuit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/serial"
)

// Options are the parts of a breaker that do not change. All are optional.
type Options struct {
	// OnChange gets each new state, in order, one at a time and with no lock
	// held, so it may use the breaker. Its panics are logged and contained.
	OnChange func(State)
	// OnTransition is OnChange with the reason.
	OnTransition func(Transition)
	// Epoch is the origin of the times that methods take as now: pass them
	// time.Since(Epoch). It must not be in the future. Default: the time of [New].
	Epoch time.Time
}

// Breaker is a circuit breaker. It is safe for concurrent use.
type Breaker struct {
	rules atomic.Pointer[rules]
	phase atomic.Pointer[phase] // replaced under mu
	pulse pulse
	// knownUntil is when the history would be forgotten, and 0 while there is none.
	knownUntil atomic.Int64
	// troubledUntil is when the latest failure stops being recent.
	troubledUntil atomic.Int64

	options     Options
	transitions serial.Queue[Transition]
	guard       guard.Guard

	mu       sync.Mutex
	machine  *machine // nil until a call has failed
	tally    tally
	history  history
	throttle throttle
	told     Transition // the latest
	toldAt   time.Duration
	untold   bool // transitions has something to deliver
}

// A phase lasts until the circuit opens, opens again or closes. A ticket belongs
// to the phase that gave it.
type phase struct {
	breaker *Breaker
	*outage // nil while closed
}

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
	if o.Epoch.IsZero() {
		o.Epoch = time.Now()
	}
	b := &Breaker{options: o}
	b.rules.Store(newRules(s))
	b.phase.Store(&phase{breaker: b})
	b.forget()
	return b, nil
}

// Configure changes the settings and keeps the state. OpenFor, MaxOpenFor and
// Probes apply from the next opening.
func (b *Breaker) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	r, now := newRules(s), b.now()
	b.mu.Lock()
	defer b.unlock()
	if old := b.rules.Swap(r); old.Probes != r.Probes && b.phase.Load().outage == nil {
		b.machine = nil
	}
	b.advance(r, now)
	b.throttle.share(r, b.tally.window.Sum(), now)
	return nil
}

// State returns the state: Open in [ForceOpen] mode, and otherwise Closed while
// the breaker is off. It uses no probe.
func (b *Breaker) State() State {
	if b.rules.Load().forced == nil && b.phase.Load().outage == nil {
		return Closed
	}
	return b.Stats().State
}

// Healthy reports, without a lock or a change of state, whether every call is
// let through as usual: the circuit is off, or closed and not shedding calls.
func (b *Breaker) Healthy() bool {
	r := b.rules.Load()
	return r.forced == nil && (!r.Enabled || b.phase.Load().outage == nil && !b.throttle.shedding.Load())
}

// Remembers reports, without a lock, whether the circuit knows of failures that
// are recent as of now, so that a new one in its place would protect less.
func (b *Breaker) Remembers(now time.Duration) bool {
	if o := b.phase.Load().outage; o != nil {
		return now-o.wait.Load().until < forgetAfter
	}
	return int64(now) < b.troubledUntil.Load()
}

// Stats returns the state, the window's counts and what has been learned.
func (b *Breaker) Stats() Stats {
	now := b.now()
	b.mu.Lock()
	defer b.unlock()
	r := b.rules.Load()
	var st Stats
	if r.Enabled {
		b.advance(r, now)
		sum := b.tally.window.Sum()
		st.Calls, st.Failures, st.Slow = int(sum[calls]), int(sum[failures]), int(sum[slowCalls])
		st.State, st.Reason, st.Shedding = b.told.State, b.told.Reason, b.throttle.share(r, sum, now)
		if st.Reason != "" {
			st.ReasonAt = b.options.Epoch.Add(b.toldAt)
		}
	}
	if r.Enabled && r.learnsRate {
		st.UsualFailureRate, st.OpensAfter = b.history.usualRate(), b.history.neededCalls(r)
		if b.history.known {
			st.OpensAfterTime = b.neededTime()
		}
	}
	if r.forced != nil {
		st.State, st.Reason, st.ReasonAt = Open, forcedReason, time.Time{}
	}
	return st
}

// Reset closes the circuit, empties the window and forgets what was learned. It
// leaves the mode alone.
func (b *Breaker) Reset() {
	now := b.now()
	b.mu.Lock()
	defer b.unlock()
	b.close(resetReason, now)
	b.troubledUntil.Store(0)
	b.forget()
}

func (b *Breaker) now() time.Duration { return time.Since(b.options.Epoch) }

// advance collects what was counted without the lock, and makes the changes
// that time alone brings. The lock is held.
func (b *Breaker) advance(r *rules, now time.Duration) {
	successes, firstData, latest := b.pulse.collect()
	b.tally.window.Add(counts{calls: successes})
	b.tally.window.Advance(now, r.Window)
	if n := successes + firstData; n > 0 {
		b.succeeded(r, n, latest)
	}
	if o := b.phase.Load().outage; o != nil {
		b.age(r, o, now)
	} else if b.history.known && now-b.history.latest() >= forgetAfter {
		b.forget()
	}
}

// succeeded ends the run of failures with n successes, the last of them at the
// given time. The lock is held.
func (b *Breaker) succeeded(r *rules, n int64, at time.Duration) {
	b.history.succeed(r, n, at, b.neededTime(), b.machine.run())
	b.knownUntil.Store(int64(clock.Add(at, forgetAfter)))
	if b.machine.run() > 0 {
		b.machine.report(nil)
	}
}

func (b *Breaker) neededTime() time.Duration { return b.history.neededTime(b.pulse.delay.Usual()) }

// forget makes the dependency of a closed circuit one with no history. The lock is held.
func (b *Breaker) forget() {
	b.history, b.machine = history{gap: firstGap}, nil
	b.knownUntil.Store(0)
	b.pulse.delay.Reset()
}

// tell queues a transition for unlock to deliver, if it is one. The lock is held.
func (b *Breaker) tell(state State, reason string, now time.Duration) {
	if state != b.told.State {
		b.told, b.toldAt, b.untold = Transition{State: state, Reason: reason}, now, true
		b.transitions.Push(b.told)
	}
}

// unlock releases the lock and delivers the transitions made under it.
func (b *Breaker) unlock() {
	untold := b.untold
	b.untold = false
	b.mu.Unlock()
	if untold {
		b.transitions.Drain(b.deliver)
	}
}

func (b *Breaker) deliver(t Transition) {
	if b.options.OnChange != nil {
		b.guard.Contain("a circuit's OnChange", func() { b.options.OnChange(t.State) })
	}
	if b.options.OnTransition != nil {
		b.guard.Contain("a circuit's OnTransition", func() { b.options.OnTransition(t) })
	}
}
