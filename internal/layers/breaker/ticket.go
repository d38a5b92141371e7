package breaker

import (
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// Ticket is the permission for one call. Its holder calls Sent when the call
// leaves, FirstData if it becomes a stream, and Done or DoneAt once. The zero
// Ticket counts nothing.
type Ticket struct {
	phase   *phase
	probe   *probe // set if the circuit was not closed
	answers uint32 // the pulse's count when the call was sent, or got its first data
	flags   flags
}

// flags are bits, so that a Ticket is passed in registers.
type flags uint8

const (
	sent      flags = 1 << iota
	scout           // it was sent during a hold, to find out
	witness         // the run of failures waits for its outcome
	early           // as a witness, it was sent before the first failure
	opened          // it is a stream that may stay quiet
	streaming       // it has had its first data
	wasSlow         // its first data was slow
)

func (t Ticket) is(f flags) bool { return t.flags&f != 0 }

// Sent says that the call leaves for the dependency at now, and so can become
// overdue. A call that waits for a permit, or shares another's run, is not sent.
func (t Ticket) Sent(now time.Duration) Ticket {
	if t.phase == nil || t.probe != nil || t.is(sent) {
		return t
	}
	b := t.phase.breaker
	t.flags |= sent
	if b.history.recruiting.Load() || t.is(scout) {
		return b.recruit(t, now)
	}
	t.answers = b.pulse.send(now)
	return t
}

func (b *Breaker) recruit(t Ticket, now time.Duration) Ticket {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.phase.Load() != t.phase {
		return t
	}
	r := b.rules.Load()
	b.advance(r, now)
	b.usedAt = now
	t.answers = b.history.run.answers
	if !t.is(scout) {
		t.answers = b.pulse.send(now)
	}
	if t.answers == b.history.run.answers {
		b.history.recruit(r, &t, clock.Add(now, min(b.pulse.patience(), assumedLimit)))
	}
	return t
}

// Opened says that the call has become a stream, whose data may be long in coming.
// It can no longer be overdue. That decides no probe, and teaches nothing.
func (t Ticket) Opened() Ticket {
	if t.phase == nil || t.is(opened) || t.is(streaming) {
		return t
	}
	b := t.phase.breaker
	if t.is(sent) && !t.is(scout) {
		b.pulse.withdraw(t.answers)
	}
	if b.hold.Load() != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.reviewHold(t)
	}
	t.flags |= opened
	return t
}

// FirstData says that a stream has begun to answer, after took. That decides a
// probe, ends the call's being overdue, and is the latency that is learned. The
// outcome that is given to the returned ticket is how the stream ended.
func (t Ticket) FirstData(took, now time.Duration) Ticket {
	if t.phase == nil || t.is(streaming) {
		return t
	}
	b := t.phase.breaker
	stream := Ticket{phase: t.phase, flags: streaming}
	if b.rules.Load().isSlow(took) {
		stream.flags |= wasSlow
	}
	if t.probe != nil || b.phase.Load() != t.phase {
		closed := b.recover(t, Success, took, now)
		if closed == nil {
			return Ticket{}
		}
		stream.phase = closed
	}
	if !b.tally.quiet(now) {
		b.mu.Lock()
		b.advance(b.rules.Load(), now)
		b.fade(took, now)
		b.usedAt = now
		b.mu.Unlock()
	}
	b.pulse.took(took)
	stream.answers = b.pulse.answer()
	b.endHold()
	return stream
}

// Done reports the outcome of a call that ran for took.
func (t Ticket) Done(o Outcome, took time.Duration) {
	if t.phase != nil {
		t.DoneAt(o, took, t.phase.breaker.now())
	}
}

// DoneAt is Done for a caller that has just read the clock. For a stream, took
// is not used.
func (t Ticket) DoneAt(o Outcome, took, now time.Duration) {
	if t.phase == nil {
		return
	}
	b := t.phase.breaker
	if t.is(streaming) || t.is(opened) {
		took = 0
	}
	if b.rules.Load().isSlow(took) {
		t.flags |= wasSlow
	}
	switch {
	case t.probe != nil || b.phase.Load() != t.phase:
		b.recover(t, o, took, now)
	case o == Success && !t.is(wasSlow) && b.tally.quiet(now):
		b.pulse.took(took)
		b.pulse.succeed()
		b.endHold()
	case o != Ignored || t.is(sent) || t.is(scout):
		b.record(t, o, took, now)
	}
}

func (r *rules) isSlow(took time.Duration) bool { return r.SlowCall > 0 && took > r.SlowCall }

// Alive says that the dependency is taking in a request, though it has not yet
// answered. The calls that are out do not then count as unanswered.
func (b *Breaker) Alive() {
	if b.phase.Load().state == Closed {
		b.pulse.answer()
		b.endHold()
	}
}

// endHold follows an answer that was counted without the lock.
func (b *Breaker) endHold() {
	if b.hold.Load() == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.phase.Load().state == Closed {
		b.release()
	}
}

// record takes the outcome of a call that began in a closed circuit.
func (b *Breaker) record(t Ticket, o Outcome, took, now time.Duration) {
	b.mu.Lock()
	defer b.unlock()
	if b.phase.Load() != t.phase {
		return
	}
	r := b.rules.Load()
	b.advance(r, now)
	b.usedAt = now
	if o == Success {
		if !t.is(streaming) && !t.is(opened) {
			b.fade(took, now)
		}
		b.pulse.answer()
		b.release()
	} else {
		if t.is(sent) && !t.is(scout) && !t.is(opened) {
			b.pulse.withdraw(t.answers)
		}
		b.reviewHold(t)
	}
	if o == Ignored {
		b.history.excuse(t)
		return
	}

	if o == Failure {
		b.troubledUntil.Store(int64(clock.Add(now, max(r.Window, time.Minute))))
	}
	b.tally.add(o == Failure, t.is(wasSlow))
	b.throttle.count(r, o == Failure, now)
	reason, quietUntil := b.tally.verdict(r)
	if o == Success {
		b.history.advance(r, &b.pulse, b.tally.successes, now)
	} else if r.learnsRate {
		if run := b.history.fail(r, t, now); run != nil {
			reason = runReason(run.failures, &b.history)
		}
	}
	if reason != "" {
		b.open(r, now, now, reason)
	} else if b.throttle.share(r, b.tally.window.Sum(), now) == 0 {
		b.tally.quietUntil.Store(int64(quietUntil))
	}
}

// reviewHold follows a call that will bring no answer soon. A hold ends once none
// of the calls that it waits for is left. The lock is held.
func (b *Breaker) reviewHold(t Ticket) {
	switch h := b.hold.Load(); {
	case h == nil || b.phase.Load().state != Closed:
	case b.pulse.unanswered() == 0:
		b.release()
	case t.is(scout):
		h.passTurn()
	}
}
