package breaker

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/serial"
)

// Options are the parts of a breaker that do not change.
type Options struct {
	// OnChange gets each change, in order, one at a time and with no lock held.
	OnChange func(Change)
	// Epoch is the origin of every time that is given to the breaker.
	Epoch time.Time
}

// Change is a new state, or the start of a hold.
type Change struct {
	State   State
	Holding bool // the state is still Closed, but new calls are being held
	Reason  string
}

// Breaker is a circuit breaker. It is safe for concurrent use.
type Breaker struct {
	rules atomic.Pointer[rules]
	phase atomic.Pointer[phase] // replaced under mu
	hold  atomic.Pointer[hold]  // replaced under mu
	pulse pulse
	// troubledUntil is when the latest failure leaves the window.
	troubledUntil atomic.Int64

	options Options
	changes serial.Queue[Change]
	guard   guard.Guard

	mu       sync.Mutex
	tally    tally
	history  history
	throttle throttle
	usedAt   time.Duration // when a call last came or ended under the lock
	fadedAt  time.Duration // when the peak latency last decayed
	reason   string        // of the latest change
	changed  bool          // changes has something to deliver
}

// rules are the settings with the mode decoded for the hot path.
type rules struct {
	Settings
	observe, throttle bool
	learnsRate        bool // failure_rate is auto, in a mode that opens
	learnsWait        bool // open_for is auto
	forced            *OpenError
}

// A phase is one stay in one state.
type phase struct {
	breaker  *Breaker
	state    State
	*opening // nil while closed
}

// New returns a closed breaker. The settings must be valid.
func New(s Settings, o Options) *Breaker {
	b := &Breaker{options: o}
	b.phase.Store(&phase{breaker: b})
	b.usedAt = b.now()
	b.Configure(s)
	return b
}

// Configure changes the settings and keeps the state. They must be valid.
func (b *Breaker) Configure(s Settings) {
	r := &rules{Settings: s, observe: s.Mode == Observe, throttle: s.Mode == Throttle, learnsWait: s.OpenFor == 0}
	r.learnsRate = s.FailureRate == 0 && !r.throttle
	if s.Mode == ForceOpen {
		r.forced = &OpenError{forced: s.OpenFor}
		if r.learnsWait {
			r.forced.forced = forcedHint
		}
	}
	now := b.now()
	b.mu.Lock()
	defer b.unlock()
	old := b.rules.Swap(r)
	if old == nil || old.learnsRate != r.learnsRate {
		b.history.forget(r, &b.pulse)
	}
	b.advance(r, now)
	b.throttle.share(r, b.tally.window.Sum(), now)
	if old != nil && old.Settings != s {
		b.release()
	}
}

// advance brings everything that was counted without the lock, and everything
// that ages, up to now. The lock is held.
func (b *Breaker) advance(r *rules, now time.Duration) {
	before := b.tally.successes
	b.tally.advance(r, &b.pulse, now)
	b.history.advance(r, &b.pulse, b.tally.successes, now)
	if b.tally.successes != before {
		b.usedAt = max(b.usedAt, min(now, clock.Add(b.usedAt, r.Window)))
	}
	if b.history.known && b.forgotten(now) {
		b.history.forget(r, &b.pulse)
	}
}

// forgotten reports whether no call has come for so long that nothing known is
// worth keeping. The lock is held.
func (b *Breaker) forgotten(now time.Duration) bool {
	since := b.usedAt
	if o := b.phase.Load().opening; o != nil {
		since = max(since, o.until)
	}
	return now-since >= forgetAfter
}

// fade lets the peak latency decay. It is called with an answer at hand, so the
// peak stays as it is while calls go unanswered. The lock is held.
func (b *Breaker) fade(took, now time.Duration) {
	if passed := now - b.fadedAt; passed >= peakHalfLife/16 {
		b.fadedAt = now
		b.pulse.peak.Store(int64(float64(b.pulse.peak.Load()) * math.Exp2(-float64(passed)/float64(peakHalfLife))))
	}
	b.pulse.took(took)
}

// State returns the state: Open in ForceOpen mode, and otherwise Closed while
// the breaker is off. It uses no probe.
func (b *Breaker) State() State {
	if b.rules.Load().forced == nil && b.phase.Load().state == Closed {
		return Closed
	}
	return b.Stats().State
}

// Healthy reports, without a lock or a change of state, whether the circuit is
// off, or closed and neither holding nor shedding calls.
func (b *Breaker) Healthy() bool {
	r := b.rules.Load()
	if r.forced != nil || !r.Enabled {
		return r.forced == nil
	}
	return b.phase.Load().state == Closed && !b.throttle.shedding.Load() && b.hold.Load() == nil
}

// Admits reports, without a lock or a change of state, whether a call that came
// at now would be sent at once, if only as a probe.
func (b *Breaker) Admits(now time.Duration) bool {
	r, p := b.rules.Load(), b.phase.Load()
	switch {
	case r.forced != nil:
		return false
	case !r.Enabled || r.observe:
		return true
	case p.state != Closed:
		return int64(now) >= p.nextProbe.Load()
	}
	h := b.hold.Load()
	return h == nil || int64(now) >= h.nextProbe.Load()
}

// Probing reports, without a lock, whether any call that is admitted is a probe.
func (b *Breaker) Probing() bool {
	r := b.rules.Load()
	return r.Enabled && !r.observe && (b.phase.Load().state != Closed || b.hold.Load() != nil)
}

// Remembers reports, without a lock, whether the circuit knows of failures that
// are recent as of now, so that a new one in its place would protect less.
func (b *Breaker) Remembers(now time.Duration) bool {
	if o := b.phase.Load().opening; o != nil {
		return now-o.until < forgetAfter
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
		st.State = b.refresh(r, now).state
		sum := b.tally.window.Sum()
		st.Calls, st.Failures, st.Slow = int(sum[calls]), int(sum[failures]), int(sum[slowCalls])
		st.Shedding, st.Reason = b.throttle.share(r, sum, now), b.reason
		if h := b.hold.Load(); h != nil {
			st.Held = h.waiting
		}
		if r.learnsRate {
			st.UsualFailureRate, st.OpensAfter = b.history.usualRate(), b.history.needed(r)
			st.PeakLatency = max(time.Duration(b.pulse.peak.Load())-1, 0)
		}
	}
	if r.forced != nil {
		st.State, st.Reason = Open, forcedReason
	}
	return st
}

// Reset closes the circuit, empties the window and forgets what was learned.
func (b *Breaker) Reset() {
	b.mu.Lock()
	defer b.unlock()
	b.close(resetReason)
	b.troubledUntil.Store(0)
	b.history.forget(b.rules.Load(), &b.pulse)
}

func (b *Breaker) now() time.Duration { return time.Since(b.options.Epoch) }

// enter moves to a new phase. The lock is held.
func (b *Breaker) enter(state State, o *opening, reason string) *phase {
	p := &phase{breaker: b, state: state, opening: o}
	if b.phase.Swap(p).state != state {
		b.announce(Change{State: state, Reason: reason})
	}
	return p
}

// announce queues a change for unlock to deliver. The lock is held.
func (b *Breaker) announce(c Change) {
	b.reason = c.Reason
	if b.options.OnChange != nil {
		b.changes.Push(c)
		b.changed = true
	}
}

// unlock releases the lock and delivers the changes made under it.
func (b *Breaker) unlock() {
	changed := b.changed
	b.changed = false
	b.mu.Unlock()
	if changed {
		b.changes.Drain(func(c Change) { b.guard.Contain("a circuit's OnChange", func() { b.options.OnChange(c) }) })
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

// Do is circuit.Do.
func Do[T any](ctx context.Context, b *Breaker, fn func(context.Context) (T, error)) (value T, err error) {
	if ctx.Err() != nil {
		return value, errs.Ended(ctx)
	}
	t, began, err := b.Admit(ctx, b.now(), clock.Never)
	if err != nil {
		return value, err
	}
	t = t.Sent(began)
	outcome := Failure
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
