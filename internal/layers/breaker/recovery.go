package breaker

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/resilient/resilient/internal/clock"
)

const (
	// While open_for is auto, the wait for a probe is a tenth of the outage so far,
	// within these bounds and give or take a tenth.
	firstWait   = 25 * time.Millisecond
	longestWait = 1150 * time.Millisecond
	// staleAfter is how long nobody must have called for the outage to be in doubt.
	staleAfter = 5 * time.Second
	// An outage that is over within briefOutage may have been a partial one.
	briefOutage = 2 * time.Second
	// lead is how much sooner than needed ending is set, in case its timer is late.
	lead = 100 * time.Millisecond
	// forcedHint is the wait that a forced circuit suggests while open_for is auto.
	forcedHint = 5 * time.Second
)

// errNoVerdict makes gobreaker free a probe's place and count nothing.
var errNoVerdict = errors.New("no verdict")

// An outage lasts from the circuit's opening until it closes.
type outage struct {
	began    time.Duration
	failures int // in the run that began it
	// If silence opened the circuit, it was that of the calls of this phase that
	// were sent after this many answers.
	silent  *phase
	answers uint32
	jitter  *rand.Rand
}

// An opening is one wait within an outage, and the probes that follow it. A
// gobreaker does the work: it times the wait, admits the probes, counts their
// outcomes and decides. It is made anew each time, because its settings are fixed.
// The breaker's lock guards all but the atomic fields.
type opening struct {
	*outage
	machine   *gobreaker.TwoStepCircuitBreaker[struct{}]
	wait      time.Duration
	until     time.Duration
	refusal   *OpenError
	ending    atomic.Bool  // the wait's end is near or past, so callers must read the clock
	nextProbe atomic.Int64 // when a call is next admitted, unless a probe ends sooner
	probes    []*probe     // those that hold a place, oldest first
}

// A probe gives up its place at until, so that one that hangs blocks no other.
type probe struct {
	done    func(error) // gobreaker's; nil once the place is given up
	until   time.Duration
	refusal *OpenError
}

// open begins an outage, which began earlier than now if a hold led to it. The
// lock is held.
func (b *Breaker) open(r *rules, began, now time.Duration, reason string) {
	// The clock seeds the jitter: replicas differ, and a run in virtual time repeats.
	o := &outage{began: began, answers: b.pulse.answers(),
		jitter: rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 0))}
	if began < now {
		o.silent = b.phase.Load()
	}
	o.failures = max(b.history.run.failures, b.history.broken.failures)
	b.history.run, b.history.broken = run{answers: o.answers}, run{}
	b.history.recruiting.Store(false)
	b.beginWait(r, o, cmp.Or(r.OpenFor, o.learnedWait(r, now)), now, reason)
}

// reopen follows a probe that failed. The lock is held.
func (b *Breaker) reopen(r *rules, last *opening, now time.Duration) {
	wait := max(min(clock.Add(last.wait, last.wait), r.MaxOpenFor), r.OpenFor)
	if r.learnsWait {
		wait = last.learnedWait(r, now)
	}
	b.beginWait(r, last.outage, wait, now, reopenedReason)
}

func (o *outage) learnedWait(r *rules, now time.Duration) time.Duration {
	longest := cmp.Or(r.MaxOpenFor, longestWait)
	wait := float64(min(max((now-o.began)/10, firstWait), longest)) * (0.9 + 0.2*o.jitter.Float64())
	if r.MaxOpenFor > 0 {
		wait = min(wait, float64(longest))
	}
	return max(time.Duration(wait), time.Millisecond)
}

func (b *Breaker) beginWait(r *rules, out *outage, wait, now time.Duration, reason string) {
	o := &opening{outage: out, wait: wait, until: clock.Add(now, wait), refusal: &OpenError{until: time.Now().Add(wait)}}
	o.machine = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: uint32(min(r.Probes, math.MaxInt32)),
		Timeout:     wait - 1, // it is still open at exactly its Timeout
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNoVerdict) },
	})
	o.report(ErrOpen)
	o.nextProbe.Store(int64(o.until))
	if wait > lead {
		time.AfterFunc(wait-lead, func() { o.ending.Store(true) })
	} else {
		o.ending.Store(true)
	}
	b.enter(Open, o, reason)
	b.release()
}

func (b *Breaker) close(reason string) *phase {
	b.history.run.answers = b.pulse.answer()
	b.tally.reset(&b.pulse)
	b.throttle.reset()
	b.release()
	return b.enter(Closed, nil, reason)
}

// refresh makes the moves that time alone brings, and returns the phase.
//
// While open_for is auto, probes are frequent, and the state stays Open as they
// fail: an outage is one event, not hundreds. It turns HalfOpen when nobody has
// come to probe. Callers then wait for the first probe and are not refused,
// because the outage may be long over.
func (b *Breaker) refresh(r *rules, now time.Duration) *phase {
	p := b.phase.Load()
	switch {
	case p.state == Closed:
	case r.learnsWait && b.forgotten(now):
		p = b.close(forgottenReason)
		b.history.forget(r, &b.pulse)
	case p.state == HalfOpen || p.machine.State() != gobreaker.StateHalfOpen:
	case !r.learnsWait || now-b.usedAt >= staleAfter:
		p.ending.Store(true)
		p = b.enter(HalfOpen, p.opening, probingReason)
	}
	return p
}

// probe admits a call to a circuit that is not closed. The lock is held.
func (b *Breaker) probe(r *rules, p *phase, now time.Duration) (Ticket, *OpenError) {
	o := p.opening
	for len(o.probes) > 0 && o.probes[0].until <= now {
		o.end(o.probes[0], errNoVerdict)
	}
	done, err := o.machine.Allow()
	switch {
	case errors.Is(err, gobreaker.ErrTooManyRequests):
		return Ticket{}, o.probes[0].refusal
	case err != nil:
		return Ticket{}, o.refusal
	}
	if r.learnsWait && p.state == HalfOpen && b.hold.Load() == nil {
		b.beginHold(now)
	}
	keep := cmp.Or(r.OpenFor, o.learnedWait(r, now))
	sent := &probe{done: done, until: clock.Add(now, keep), refusal: &OpenError{until: time.Now().Add(keep)}}
	o.probes = append(o.probes, sent)
	if len(o.probes)+int(o.machine.Counts().TotalSuccesses) >= r.Probes {
		o.nextProbe.Store(int64(o.probes[0].until))
	}
	return Ticket{phase: p, probe: sent}, nil
}

// end gives gobreaker the outcome of a probe that holds a place.
func (o *opening) end(p *probe, outcome error) {
	p.done(outcome)
	p.done = nil
	o.probes = slices.DeleteFunc(o.probes, func(other *probe) bool { return other == p })
	o.nextProbe.Store(int64(o.until))
}

// report gives gobreaker an outcome that holds no place. If all are taken, the
// oldest probe gives up its own.
func (o *opening) report(outcome error) {
	done, err := o.machine.Allow()
	if errors.Is(err, gobreaker.ErrTooManyRequests) {
		o.end(o.probes[0], errNoVerdict)
		done, err = o.machine.Allow()
	}
	if err == nil {
		done(outcome)
	}
}

// recover takes the outcome of a probe, or of a call from an earlier phase. If
// that closes the circuit, it returns the new phase.
func (b *Breaker) recover(t Ticket, o Outcome, took, now time.Duration) *phase {
	if b.phase.Load().state == Closed {
		return nil
	}
	b.mu.Lock()
	defer b.unlock()
	r, p := b.rules.Load(), b.phase.Load()
	if p.state == Closed {
		return nil
	}
	var outcome error
	if o == Ignored {
		outcome = errNoVerdict
	} else if o == Failure || r.isSlow(took) {
		outcome = ErrOpen
	}

	current := t.probe != nil && t.phase.opening == p.opening
	switch {
	case current && t.probe.done != nil:
		p.end(t.probe, outcome)
	case r.learnsWait && r.Probes == 1 && outcome == nil && p.refutedBy(t):
		return b.recovered(p, took, now)
	case current && (outcome == nil || !r.learnsWait && o != Ignored):
		p.report(outcome)
	default:
		return nil
	}
	switch p.machine.State() {
	case gobreaker.StateClosed:
		return b.recovered(p, took, now)
	case gobreaker.StateOpen:
		b.reopen(r, p.opening, now)
	default:
		if outcome == nil {
			b.enter(HalfOpen, p.opening, probingReason)
		}
		b.release() // a place is free for one of those who wait
	}
	return nil
}

// refutedBy reports whether a late success of this call shows that the outage is
// over: it is one of its probes, or one of the calls whose silence began it.
func (o *outage) refutedBy(t Ticket) bool {
	if t.probe != nil {
		return t.phase.outage == o
	}
	return t.phase == o.silent && t.is(sent) && t.answers == o.answers
}

func (b *Breaker) recovered(p *phase, took, now time.Duration) *phase {
	b.enter(HalfOpen, p.opening, probingReason)
	b.pulse.took(took)
	b.history.known, b.usedAt = true, now
	if now-p.began < briefOutage+took {
		b.history.weigh(b.rules.Load(), p.failures)
	}
	if now-p.began < 2*firstWait+took {
		b.history.tolerate(b.rules.Load(), p.failures)
	}
	return b.close(closedReason(now - p.began))
}
