package breaker

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/resilient/resilient/internal/clock"
)

// A phase is one stay in one state. A ticket from an earlier phase moves nothing.
type phase struct {
	state   State
	until   time.Duration // Open: when it ends
	refusal *OpenError    // Open: what callers get
	*recovery
}

// recovery is the way from one opening back to closed, or to the next opening.
// A gobreaker made for it times the opening and counts the probes' outcomes.
// The slots for probes are kept here, because a hung probe would hold
// gobreaker's for ever. The breaker's lock guards it.
type recovery struct {
	machine *gobreaker.CircuitBreaker[struct{}]
	openFor time.Duration
	ending  atomic.Bool // the opening's end is near or past, so callers must read the clock
	needed  int         // successes still to come
	slots   []slot      // probes that are out, oldest first
	issued  uint64
}

// lead is how much sooner than needed ending is set, in case its timer is late.
const lead = 100 * time.Millisecond

type slot struct {
	id      uint64
	until   time.Duration
	refusal *OpenError
}

func (b *Breaker) open(r *rules, openFor, now time.Duration) {
	probes := min(r.Probes, math.MaxInt32)
	machine := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: uint32(probes),
		Timeout:     openFor - 1, // it is still open at exactly its Timeout
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
	})
	feed(machine, ErrOpen)
	rec := &recovery{machine: machine, openFor: openFor, needed: probes}
	if openFor > lead {
		time.AfterFunc(openFor-lead, func() { rec.ending.Store(true) })
	} else {
		rec.ending.Store(true)
	}
	b.enter(&phase{
		state:    Open,
		until:    clock.Add(now, openFor),
		refusal:  &OpenError{until: time.Now().Add(openFor)},
		recovery: rec,
	})
}

func (b *Breaker) close() {
	b.tally.reset()
	b.enter(&phase{state: Closed})
}

// feed gives the machine one outcome.
func feed(machine *gobreaker.CircuitBreaker[struct{}], outcome error) {
	_, _ = machine.Execute(func() (struct{}, error) { return struct{}{}, outcome })
}

// refresh makes the move to half-open if it is due, and returns the phase.
func (b *Breaker) refresh() *phase {
	if p := b.phase.Load(); p.state == Open && p.machine.State() == gobreaker.StateHalfOpen {
		p.ending.Store(true)
		b.enter(&phase{state: HalfOpen, recovery: p.recovery})
	}
	return b.phase.Load()
}

// probe admits a call to a circuit that was not closed a moment ago.
func (b *Breaker) probe(now time.Duration) (Ticket, *OpenError) {
	b.mu.Lock()
	defer b.unlock(b.phase.Load())
	p := b.refresh()
	switch p.state {
	case Closed:
		return Ticket{breaker: b, phase: p}, nil
	case Open:
		return Ticket{}, p.refusal
	}
	for len(p.slots) > 0 && p.slots[0].until <= now {
		p.slots = p.slots[1:]
	}
	if len(p.slots) >= p.needed {
		return Ticket{}, p.slots[0].refusal
	}
	p.issued++
	hold := b.rules.Load().OpenFor
	p.slots = append(p.slots, slot{id: p.issued, until: clock.Add(now, hold), refusal: &OpenError{until: time.Now().Add(hold)}})
	return Ticket{breaker: b, phase: p, probe: p.issued}, nil
}

// probed takes the outcome of a probe of the current phase. A slow one has failed.
func (b *Breaker) probed(r *rules, t Ticket, o Outcome, slow bool, now time.Duration) {
	p := t.phase
	p.slots = slices.DeleteFunc(p.slots, func(s slot) bool { return s.id == t.probe })
	switch {
	case o == Ignored:
		return
	case o == Failure || slow:
		feed(p.machine, ErrOpen)
	default:
		p.needed--
		feed(p.machine, nil)
	}
	if p.machine.State() == gobreaker.StateClosed {
		b.close()
	} else if o == Failure || slow {
		b.open(r, max(min(clock.Add(p.openFor, p.openFor), r.MaxOpenFor), r.OpenFor), now)
	}
}
