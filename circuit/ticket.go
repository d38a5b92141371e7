package circuit

import (
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// Ticket is the permission for one call. Its holder calls Done or DoneAt once,
// also if the call is not made after all. The zero Ticket counts nothing.
type Ticket struct {
	phase *phase
	place uint32 // of a probe that is counted, or the number of the round that it began
	flags flags
}

// flags are bits, so that a Ticket is passed in registers.
type flags uint8

const (
	probing    flags = 1 << iota // it was let through where others are refused
	amongFirst                   // it is one of the first calls to a dependency with no history
	streaming                    // it has had its first data
	slow                         // its answer took over SlowCall
)

func (t Ticket) is(f flags) bool { return t.flags&f != 0 }

// Probe reports whether the call is sent to find out if the dependency is back.
func (t Ticket) Probe() bool { return t.is(probing) }

// Done reports the outcome of a call that ran for took.
func (t Ticket) Done(o Outcome, took time.Duration) {
	if t.phase != nil {
		t.DoneAt(o, took, t.phase.breaker.now())
	}
}

// DoneAt is Done for a caller that has read the clock: see [Options.Epoch].
func (t Ticket) DoneAt(o Outcome, took, now time.Duration) {
	if t.phase == nil {
		return
	}
	b := t.phase.breaker
	if t.is(streaming) {
		took = 0 // its time was that to its first data
	} else {
		t.flags |= b.timed(o, took)
	}
	usual := b.phase.Load() == t.phase && t.phase.outage == nil && !t.is(slow|amongFirst)
	if usual && (o == Ignored || o == Success && b.pulse.add(&b.pulse.successes, now)) {
		return
	}
	b.mu.Lock()
	defer b.unlock()
	switch r, p := b.rules.Load(), b.phase.Load(); {
	case p.outage != nil:
		b.recover(r, p, t, o, took, now)
	case p == t.phase:
		b.record(r, t, o, took, now)
	}
}

// FirstData says that a stream has begun to answer, after took. That decides a
// probe, shows that the dependency is there, and is the latency that is learned.
// How the stream ends is the outcome to give to the returned ticket.
func (t Ticket) FirstData(took, now time.Duration) Ticket {
	if t.phase == nil || t.is(streaming) {
		return t
	}
	b := t.phase.breaker
	t.flags |= b.timed(Success, took)
	stream := Ticket{phase: t.phase, flags: streaming | t.flags&slow}
	if b.phase.Load() == t.phase && t.phase.outage == nil && b.pulse.add(&b.pulse.firstData, now) {
		return stream
	}
	b.mu.Lock()
	defer b.unlock()
	switch r, p := b.rules.Load(), b.phase.Load(); {
	case p.outage != nil:
		b.recover(r, p, t, Success, took, now)
		if stream.phase = b.phase.Load(); stream.phase.outage != nil {
			return Ticket{}
		}
	case p == t.phase:
		b.advance(r, now)
		if b.machine.run() == 0 || r.learnsRate && !b.history.breaking(now) {
			b.succeeded(r, 1, now)
			b.quieten(r, now)
		} else if b.history.breaking(now) {
			b.history.learnGap(now-b.history.run.latest, gain)
		}
	}
	return stream
}

// timed learns how long a call took, and returns the flag of a slow one.
func (b *Breaker) timed(o Outcome, took time.Duration) flags {
	if o == Success {
		b.pulse.delay.Succeeded(took)
	} else if o.Failed() {
		b.pulse.delay.Failed(took)
	}
	if b.rules.Load().isSlow(took) {
		return slow
	}
	return 0
}

// record takes the outcome of a call to a closed circuit. The lock is held.
func (b *Breaker) record(r *rules, t Ticket, o Outcome, took, now time.Duration) {
	b.advance(r, now)
	if t.is(amongFirst) {
		b.history.firstOut = max(b.history.firstOut-1, 0)
	}
	if o == Ignored {
		return
	}
	b.tally.add(o.Failed(), t.is(slow))
	b.throttle.count(r, o.Failed(), now)
	b.throttle.share(r, b.tally.window.Sum(), now)
	if o.Failed() {
		b.failed(r, t, o, took, now)
		return
	}
	b.succeeded(r, 1, now)
	if reason := b.tally.verdict(r, 0); reason != "" && b.trips(r, errRate) {
		b.open(r, &outage{began: now, reason: reason}, now)
		return
	}
	b.quieten(r, now)
}

// failed adds a call to the run of failures, and opens the circuit if that is
// proof. The lock is held.
func (b *Breaker) failed(r *rules, t Ticket, o Outcome, took, now time.Duration) {
	h := &b.history
	if r.learnsRate && h.run.broken && !h.breaking(now) {
		b.succeeded(r, 1, h.run.latest) // streams broke together, and those that followed held
	}
	b.troubledUntil.Store(int64(clock.Add(now, max(r.Window, halfLife))))
	run := b.machine.run() + 1
	h.fail(run == 1, t.is(streaming), took, now, b.neededTime())
	if !b.trips(r, errFailed) {
		return
	}
	out := &outage{began: now, reason: b.tally.verdict(r, run)}
	if out.reason == "" {
		out.byRun, out.reason = true, runReason(run, h)
		out.began, out.since = now-min(h.run.lasted, shortestOutage), now-h.run.lasted
	}
	if o == TimedOut && !t.is(streaming) {
		out.reason += timeoutClause(took)
	}
	b.open(r, out, now)
}

// trips gives the machine a call that went badly, and reports whether it is then
// open. The lock is held.
func (b *Breaker) trips(r *rules, outcome error) bool {
	if b.machine == nil || b.machine.probes != r.Probes {
		b.machine = newMachine(r.Probes, b.opens)
	}
	b.machine.report(outcome)
	return !b.machine.closed()
}

// opens is the rule for opening, after a run of that many failures. The lock is held.
func (b *Breaker) opens(run int) bool {
	r := b.rules.Load()
	return b.phase.Load().outage != nil || b.tally.verdict(r, run) != "" ||
		r.learnsRate && b.history.proves(r, run, b.neededTime())
}

// quieten lets successes go without the lock for as long as they can decide
// nothing. It follows one. The lock is held.
func (b *Breaker) quieten(r *rules, now time.Duration) {
	if failing, slow := b.tally.reached(r); !failing && !slow && !b.throttle.shedding.Load() {
		b.pulse.quietUntil.Store(int64(min(b.tally.window.Until(), clock.Add(now, collectEvery))))
	}
}
