package circuit

import (
	"cmp"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// An outage lasts from the circuit's opening until it closes. The breaker's lock
// guards all but the loading of wait.
type outage struct {
	wait atomic.Pointer[wait]

	began  time.Duration
	reason string
	byRun  bool          // a learned run of failures began it
	since  time.Duration // when that run began: the success of any later call refutes it
	random *rand.Rand    // for the jitter

	openFor time.Duration // the latest wait after a failed probe
	due     time.Duration // when that ends
	rounds  *rounds       // nil if probes are counted
	places  places
}

// A wait is a stretch of time in which calls are refused. They share its error.
type wait struct {
	from, until time.Duration
	refusal     OpenError
	timed       atomic.Bool // a timer has been set to end sure
	sure        atomic.Bool // it is now, and will be for a while: no caller need read the clock
}

func (w *wait) covers(now time.Duration) bool { return w.from <= now && now < w.until }

// refuse returns the error for a call that the wait covers.
func (w *wait) refuse(now time.Duration) error {
	if left := w.until - now; left > timerLead && w.timed.CompareAndSwap(false, true) {
		w.sure.Store(true)
		time.AfterFunc(time.Until(w.refusal.until)-timerLead, func() { w.sure.Store(false) })
	}
	return &w.refusal
}

// refuseBetween sets the time in which calls are refused. The lock is held.
func (b *Breaker) refuseBetween(o *outage, from, until time.Duration) {
	o.wait.Store(&wait{from: from, until: until, refusal: OpenError{until: b.options.Epoch.Add(until), reason: o.reason}})
}

// refuseWhileFull refuses calls until a probe's place is free. The lock is held.
func (b *Breaker) refuseWhileFull(o *outage, now time.Duration) {
	if free := o.places.nextFree(b.machine.wanted(), now); free > now {
		b.refuseBetween(o, 0, free)
	} else {
		b.refuseBetween(o, now, now)
	}
}

// learnedWait returns the wait for a probe while open_for is auto.
func (o *outage) learnedWait(r *rules, now time.Duration) time.Duration {
	wait := min(max(waitShare*float64(now-o.began), float64(shortestWait)), float64(cmp.Or(r.MaxOpenFor, longestWait)))
	wait *= 1 + jitter*(2*o.random.Float64()-1)
	return max(min(time.Duration(wait), cmp.Or(r.MaxOpenFor, clock.Never)), time.Millisecond)
}

// open follows the machine's opening, at the start of an outage or after a probe
// that failed. The lock is held.
func (b *Breaker) open(r *rules, o *outage, now time.Duration) {
	reason := reopenedReason
	if o.random == nil {
		// The clock seeds the jitter: replicas differ, and a run in virtual time repeats.
		reason, o.random = o.reason, rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 0))
	}
	o.openFor = max(min(clock.Add(o.openFor, o.openFor), r.MaxOpenFor), r.OpenFor)
	if r.learnsWait {
		o.openFor = o.learnedWait(r, now)
	}
	o.due, o.places, o.rounds = clock.Add(now, o.openFor), places{}, nil
	if r.inRounds {
		o.rounds = newRounds(&b.history, o.byRun)
	}
	b.refuseBetween(o, 0, o.due)
	b.phase.Store(&phase{breaker: b, outage: o})
	b.tell(Open, reason, now)
}

// close starts a closed phase with an empty window. The lock is held.
func (b *Breaker) close(reason string, now time.Duration) {
	b.phase.Store(&phase{breaker: b})
	b.pulse.collect()
	b.tally = tally{}
	b.throttle.reset()
	b.tell(Closed, reason, now)
}

// age makes the changes that time alone brings to an outage. The lock is held.
//
// While open_for is auto, probes are frequent, and the state stays Open as they
// fail: an outage is one event, not hundreds. It turns HalfOpen when nobody comes.
func (b *Breaker) age(r *rules, o *outage, now time.Duration) {
	switch unused := now - o.wait.Load().until; {
	case r.learnsWait && unused >= forgetAfter:
		b.close(forgottenReason, now)
		b.forget()
	case r.learnsWait && unused >= staleAfter, !r.learnsWait && now >= o.due:
		b.tell(HalfOpen, probingReason, now)
	}
}

// probe admits a call during an outage, unless a wait covers it. The lock is held.
func (b *Breaker) probe(r *rules, p *phase, now time.Duration) (Ticket, error) {
	t, w := Ticket{phase: p}, p.wait.Load()
	switch {
	case w.covers(now) && r.observe:
		return Ticket{}, nil
	case w.covers(now):
		return Ticket{}, w.refuse(now)
	case p.rounds == nil:
		t.place = p.places.take(now, cmp.Or(r.OpenFor, p.learnedWait(r, now)))
		b.refuseWhileFull(p.outage, now)
	case now >= w.until:
		ends := p.rounds.begin(now, now-w.until)
		t.place = p.rounds.number
		p.openFor = p.learnedWait(r, now)
		b.refuseBetween(p.outage, ends, clock.Add(ends, p.openFor))
	}
	if !r.observe {
		t.flags = probing
	}
	return t, nil
}

// recover takes the outcome of a call that ends during an outage. The lock is held.
func (b *Breaker) recover(r *rules, p *phase, t Ticket, o Outcome, took, now time.Duration) {
	good := o == Success && !t.is(slow)
	switch {
	case t.is(streaming):
	case good && (t.phase == p || p.rounds != nil && p.byRun && now-took > p.since):
		b.probeSucceeded(r, p, t, now)
	case t.phase != p:
	case o == Ignored:
		b.replace(p, t, now)
	case p.rounds != nil && r.inRounds:
		if w := p.wait.Load(); p.rounds.ends < w.from && now < w.from {
			ends := max(p.rounds.ends, now)
			b.refuseBetween(p.outage, ends, clock.Add(ends, p.openFor))
		}
		b.tell(Open, reopenedReason, now)
	case o.Failed() && b.trips(r, errFailed), !o.Failed() && b.trips(r, errSlow):
		b.open(r, p.outage, now)
	}
}

func (b *Breaker) probeSucceeded(r *rules, p *phase, t Ticket, now time.Duration) {
	b.machine.report(nil)
	if b.machine.closed() {
		b.tell(HalfOpen, probingReason, now)
		b.history.resume(r, now, p.byRun)
		b.knownUntil.Store(int64(clock.Add(now, forgetAfter)))
		b.close(closedReason(now-p.began), now)
	} else if p.rounds == nil {
		b.tell(HalfOpen, probingReason, now)
		b.replace(p, t, now)
	}
}

// replace lets another call take the place of a probe, or begin its round anew.
func (b *Breaker) replace(p *phase, t Ticket, now time.Duration) {
	if p.rounds == nil {
		p.places.free(t.place)
		b.refuseWhileFull(p.outage, now)
	} else if t.place == p.rounds.number {
		b.refuseBetween(p.outage, now, now)
	}
}
