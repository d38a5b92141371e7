package circuit

import (
	"slices"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// rounds are how a circuit probes by default. After each wait it lets every call
// through for as long as it usually takes two successes to come. A single probe
// would go to whoever calls most often, and that may be one caller whose calls all
// fail. A round has the others' calls too.
//
// A dependency with no history has no such time, and its circuit opened without
// waiting for one. Its rounds double in length until they add up to the second
// that any other would have had, and are single calls after that.
type rounds struct {
	number uint32        // of the latest round, from 1
	length time.Duration // of the next round
	blind  time.Duration // what is left of that second
	ends   time.Duration // when the latest round ends, if one of its calls fails
}

func newRounds(h *history, byRun bool) *rounds {
	switch {
	case h.known:
		return &rounds{length: roundGaps * h.gap}
	case byRun:
		return &rounds{length: firstBlindRound, blind: shortestOutage}
	}
	return new(rounds)
}

// begin starts a round that has been due for a while, and returns when it ends.
// Proof goes stale while nobody calls, so the round is longer by that while, up to
// a second, unless one of its calls fails.
func (r *rounds) begin(now, due time.Duration) time.Duration {
	r.number++
	r.ends = clock.Add(now, r.length)
	if r.blind > 0 {
		r.blind -= r.length
		r.length = min(2*r.length, r.blind)
	}
	if due < shortestWait {
		return r.ends
	}
	return clock.Add(r.ends, min(due, shortestOutage))
}

// places are those of the probes that are out, when the user's numbers say how
// many there may be. A probe gives up its place after a time, so that one that
// hangs blocks no other. Its outcome still counts.
type places struct {
	taken []place // oldest first
	ids   uint32
}

type place struct {
	id    uint32
	until time.Duration
}

// take gives a probe a place for at most keep.
func (p *places) take(now, keep time.Duration) (id uint32) {
	p.ids++
	p.taken = append(p.taken, place{id: p.ids, until: clock.Add(now, keep)})
	return p.ids
}

func (p *places) free(id uint32) {
	p.taken = slices.DeleteFunc(p.taken, func(other place) bool { return other.id == id })
}

// nextFree returns when fewer than wanted places will be taken.
func (p *places) nextFree(wanted int, now time.Duration) time.Duration {
	p.taken = slices.DeleteFunc(p.taken, func(other place) bool { return other.until <= now })
	if over := len(p.taken) - wanted; over >= 0 {
		return p.taken[over].until
	}
	return now
}
