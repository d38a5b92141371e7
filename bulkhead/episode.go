package bulkhead

import (
	"math"
	"time"
)

// These are shortfalls, in standard deviations.
const (
	notable     = 2
	significant = 3.5
)

// shortfall returns by how many standard deviations the successes are fewer than
// a share of the calls that were offered.
func shortfall(offered, successes, share float64) float64 {
	return (offered*share - successes) / math.Sqrt(max(offered*share+successes, 1))
}

// An episode is a series of steps in which even the fastest call was slow.
//
// A dependency that has only become slower falls behind once, and then keeps up
// again. One that is overloaded falls further behind in every step. So the
// episode counts the times that the shortfall of successes rose by more than
// chance, and the times that latency did.
type episode struct {
	raisedAt time.Duration // when the calls became slow; 0 if they are not
	timeouts float64       // since the latest success
	burst    burst         // of earlier episodes

	// The rest is since the dependency last kept up.
	began  time.Duration
	totals totals
	groups groups

	rises  int
	roseAt time.Duration
	mark   totals // at that time

	climbs    int
	climbedAt time.Duration
	latency   float64 // at that time
}

// totals add up steps.
type totals struct{ seconds, offered, ended, successes float64 }

func (t *totals) add(s step) {
	t.seconds += s.seconds
	t.offered += s.offered
	t.ended += s.ended
	t.successes += s.successes
}

// restart counts anew from the end of a step.
func (e *episode) restart(s step, now time.Duration) {
	*e = episode{raisedAt: e.raisedAt, timeouts: e.timeouts, burst: e.burst, began: now, roseAt: now, latency: s.latency}
}

// add takes a step. share is that of the calls which should succeed.
func (e *episode) add(s step, share float64, now time.Duration) {
	e.totals.add(s)
	e.groups.add(s.offered, s.seconds)
	e.timeouts += s.timeouts
	if s.successes > 0 {
		e.timeouts = 0
	}
	switch short := shortfall(e.totals.offered-e.mark.offered, e.totals.successes-e.mark.successes, share); {
	case short < -notable || now-max(e.roseAt, e.climbedAt) > seconds(max(4, 4*s.latency)):
		e.restart(s, now)
	case short > notable:
		e.rises, e.roseAt, e.mark = e.rises+1, now, e.totals
	}
	if s.successes > 0 && s.fastest > 1.1*e.latency {
		e.climbs, e.climbedAt, e.latency = e.climbs+1, now, s.latency
	}
}
