package breaker

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// forgetAfter is how long a circuit that sees no call keeps what it has learned.
	forgetAfter = 5 * time.Minute

	peakHalfLife  = 15 * time.Second
	usualHalfLife = time.Minute
	// runWeight is the share of the mean run that the latest run decides. It is
	// large, so that a partial outage is told from a total one within a few successes.
	runWeight = 1.0 / 8
	// The failure rate that a run is weighed against stays within these bounds.
	leastRate, mostRate = 0.3, 0.98
)

// history is what a closed circuit has learned of the dependency's failures,
// and the run of failures that is under way. The breaker's lock guards it.
//
// If calls fail independently at a rate p, n in a row fail with a chance of p^n.
// The circuit opens when that is below e^-MinCalls.
//
// Failures often come back sooner than successes, and calls that are out
// together often fail together. So a run is not counted in the order of the
// outcomes. The calls that are sent next after a failure become its witnesses,
// and the run is complete when all of those have failed too.
type history struct {
	recruiting atomic.Bool // the run lacks witnesses; read without the lock
	known      bool        // a call has been answered
	// tolerated is twice the latest run that was over before the first probe, and decays.
	tolerated float32

	run    run
	broken run // streams that failed after their first data

	meanRun         float64       // failures for each success, lately
	successes       int64         // of the window's total, those that have been learned from
	calls, failures float64       // decaying totals, without the runs that opened the circuit
	at              time.Duration // up to which they have decayed
}

type run struct {
	answers   uint32        // the pulse's count when it began; the next answer ends it
	failures  int           // all of them
	witnessed int           // the first, and those of witnesses
	out       int           // witnesses that have not ended
	early     int           // those among them that were sent before the first failure
	overdueAt time.Duration // of the latest witness
}

// advance learns from what has happened without the lock, and lets time pass.
// successes is the total that the window has collected.
func (h *history) advance(r *rules, p *pulse, successes int64, now time.Duration) {
	if h.run.answers != p.answers() {
		h.known = true
		h.learn(r, &h.run)
		h.run.answers = p.answers()
		h.recruiting.Store(false)
	}
	if n := float64(successes - h.successes); n > 0 {
		h.meanRun *= math.Pow(1-runWeight, n)
		h.learn(r, &h.broken)
		h.calls, h.successes = h.calls+n, successes
	}
	if passed := now - h.at; passed > 0 {
		h.at = now
		kept := math.Exp2(-float64(passed) / float64(usualHalfLife))
		h.calls, h.failures = h.calls*kept, h.failures*kept
		h.tolerated *= float32(kept)
	}
	enough := 0
	if r.learnsRate {
		enough = min(h.needed(r), math.MaxInt32)
	}
	p.expect(uint32(enough), now)
}

// learn ends a run that did not open the circuit.
func (h *history) learn(r *rules, ended *run) {
	h.calls += float64(ended.failures)
	h.failures += float64(ended.failures)
	h.weigh(r, ended.failures)
	*ended = run{}
}

// weigh adds a run to the mean. It counts only as far as the circuit would have
// let it go, so that many calls that fail together explain no outage.
func (h *history) weigh(r *rules, failures int) {
	h.meanRun += runWeight * float64(min(failures, h.needed(r)))
}

// tolerate learns from a run that opened the circuit for nothing. Failures may
// come in runs that their rate does not explain, as when a full server sheds
// calls for a few milliseconds.
func (h *history) tolerate(r *rules, failures int) {
	h.tolerated = 2 * float32(min(failures, h.needed(r), 25*r.MinCalls))
}

// forget makes the dependency one with no history.
func (h *history) forget(r *rules, p *pulse) {
	p.peak.Store(0)
	h.run, h.broken = run{answers: p.answer()}, run{}
	h.known, h.tolerated, h.meanRun, h.calls, h.failures = false, 0, 0, 0, 0
	h.recruiting.Store(r.learnsRate)
}

// needed returns how many failures in a row open the circuit.
func (h *history) needed(r *rules) int {
	if !h.known {
		return r.MinCalls
	}
	rate := min(max(h.meanRun/(1+h.meanRun), leastRate), mostRate)
	n := int(math.Ceil(min(max(float64(r.MinCalls)/-math.Log(rate), float64(h.tolerated)), math.MaxInt32)))
	if h.calls < float64(r.MinCalls) {
		return max(n, r.MinCalls)
	}
	return n
}

// usualRate returns the share of calls that have failed lately, outages apart.
func (h *history) usualRate() float64 {
	if h.calls == 0 {
		return 0
	}
	return h.failures / h.calls
}

// recruit makes a call that is being sent a witness, if the run lacks one. With
// no history, the very first calls are witnesses, so that MinCalls failures are enough.
func (h *history) recruit(r *rules, t *Ticket, overdueAt time.Duration) {
	if !h.recruiting.Load() {
		return
	}
	t.flags |= witness
	if h.run.failures == 0 {
		t.flags |= early
	}
	h.run.count(*t, 1)
	h.run.overdueAt = overdueAt
	h.recruiting.Store(h.run.witnessed+h.run.out < h.needed(r))
}

// count adds to the witnesses that are out.
func (r *run) count(t Ticket, n int) {
	r.out += n
	if t.is(early) {
		r.early += n
	}
}

// excuse takes back a witness that ended with no verdict.
func (h *history) excuse(t Ticket) {
	if t.is(witness) && t.answers == h.run.answers {
		h.run.count(t, -1)
		h.recruiting.Store(true)
	}
}

// fail counts a failure, and returns the run if that is now too long to explain.
func (h *history) fail(r *rules, t Ticket, now time.Duration) *run {
	needed, current := h.needed(r), &h.run
	switch {
	case t.is(streaming):
		current = &h.broken
		if current.failures == 0 {
			current.answers, current.witnessed = h.run.answers, 1
		} else if int32(t.answers-current.answers) > 0 {
			current.witnessed++
		}
	case t.is(witness) && t.answers == current.answers:
		current.count(t, -1)
		current.witnessed++
	case current.witnessed == 0:
		current.witnessed = 1
	}
	current.failures++
	h.recruiting.Store(h.run.witnessed+h.run.out < needed && (h.run.failures > 0 || !h.known))
	// Witnesses that hang must not keep the circuit closed while all else fails.
	// Nor must a single one from before the run.
	excused := now >= current.overdueAt || current.out == 1 && current.early == 1
	if current.witnessed >= needed || excused && current.witnessed+current.out >= needed && current.failures >= needed {
		return current
	}
	return nil
}
