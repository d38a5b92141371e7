package circuit

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/priority"
)

// Do calls fn if b allows it. An error or a panic is a failure. If ctx has ended,
// the call is ignored, unless that was a deadline and the call had run for
// [Settings.DeadlineFloor]. A panic reaches the caller.
//
// A refusal takes [Breaker.RefusalDelay], or until ctx ends.
func Do[T any](ctx context.Context, b *Breaker, fn func(context.Context) (T, error)) (value T, err error) {
	if ctx.Err() != nil {
		return value, errs.Ended(ctx)
	}
	began := b.now()
	t, err := b.Admit(ctx, began)
	if err != nil {
		_ = clock.Sleep(ctx, b.RefusalDelay()) // the refusal is the answer either way
		return value, err
	}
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

// Allow returns a ticket, or an error that matches [ErrOpen]. It never waits.
func (b *Breaker) Allow() (Ticket, error) {
	if err := b.Refusal(); err != nil {
		return Ticket{}, err
	}
	return b.Admit(context.Background(), b.now())
}

// Admit is Allow for a caller that has read the clock: see [Options.Epoch]. The
// context gives the call's priority in [Throttle] mode.
func (b *Breaker) Admit(ctx context.Context, now time.Duration) (Ticket, error) {
	r, p := b.rules.Load(), b.phase.Load()
	switch {
	case r.forced != nil:
		return Ticket{}, r.forced
	case !r.Enabled:
		return Ticket{}, nil
	case p.outage == nil && int64(now) < b.knownUntil.Load() && !b.throttle.shedding.Load():
		return Ticket{phase: p}, nil
	case p.outage != nil && !r.observe:
		if w := p.wait.Load(); w.covers(now) {
			return Ticket{}, w.refuse(now)
		}
	}
	return b.decide(ctx, now)
}

// AdmitNoProbe is Admit for a call that should not be risked on a probe. It is
// refused unless the circuit is closed.
func (b *Breaker) AdmitNoProbe(ctx context.Context, now time.Duration) (Ticket, error) {
	r := b.rules.Load()
	if o := b.phase.Load().outage; o != nil && r.forced == nil && r.Enabled && !r.observe {
		return Ticket{}, &o.wait.Load().refusal
	}
	return b.Admit(ctx, now)
}

// decide admits or refuses a call under the lock.
func (b *Breaker) decide(ctx context.Context, now time.Duration) (Ticket, error) {
	importance := priority.Of(ctx)
	b.mu.Lock()
	defer b.unlock()
	r := b.rules.Load()
	b.advance(r, now)
	p := b.phase.Load()
	if p.outage != nil {
		return b.probe(r, p, now)
	}
	if share := b.throttle.share(r, b.tally.window.Sum(), now); share > 0 && b.throttle.shed(share, importance) {
		b.throttle.shedCalls.Add([1]int64{1})
		return Ticket{}, ErrThrottled
	}
	t := Ticket{phase: p}
	if b.history.admit(r) {
		t.flags = amongFirst
	}
	return t, nil
}

// Admits reports, without a lock or a change of state, whether a call that came
// at now would be sent, if only as a probe.
func (b *Breaker) Admits(now time.Duration) bool {
	r, o := b.rules.Load(), b.phase.Load().outage
	return r.forced == nil && (o == nil || !r.Enabled || r.observe || !o.wait.Load().covers(now))
}

// Refusal returns the error for a call if the circuit is sure to refuse it, and
// else nil. It reads no clock, so asking it before Admit makes most refusals cheaper.
func (b *Breaker) Refusal() error {
	r := b.rules.Load()
	if r.forced != nil {
		return r.forced
	}
	if o := b.phase.Load().outage; o != nil && r.Enabled && !r.observe {
		if w := o.wait.Load(); w.sure.Load() {
			return &w.refusal
		}
	}
	return nil
}

// RefusalDelay returns how long a caller that was refused should be kept, unless
// something else answers it. A loop then goes no faster than if its calls were
// sent. It is the time of a usual success or a recent failure, whichever is shorter,
// and at most a second. It is 0 in [ForceOpen] mode, and if FailureRate or OpenFor
// is a number.
func (b *Breaker) RefusalDelay() time.Duration {
	if r := b.rules.Load(); r.forced != nil || r.FailureRate != AutoFailureRate || !r.learnsWait {
		return 0
	}
	return b.pulse.delay.Get()
}

// CutShort returns the outcome of a call that ran for took and was then ended
// by its caller with cause: a failure only if that was a deadline, and the call
// had had [Settings.DeadlineFloor].
func (b *Breaker) CutShort(cause error, took time.Duration) Outcome {
	if took >= b.rules.Load().DeadlineFloor && errors.Is(cause, context.DeadlineExceeded) {
		return Failure
	}
	return Ignored
}
