package bulkhead

import "math"

// A caller asks for a permit.
type caller struct {
	priority Priority
	came     float64
	allowed  float64 // by its deadline, from then
	leaveAt  float64 // by max_wait
	queued   bool    // it is waiting already
	putOff   bool    // its refusal has been put off
	first    bool    // nobody waits before it
	others   float64 // callers who wait
	room     float64 // callers who may wait
}

// A verdict is what a caller does next.
type verdict struct {
	action action
	until  float64 // when one who waits asks again
}

type action uint8

const (
	refuse action = iota
	send
	wait   // in the queue
	putOff // outside it, for a refusal that may yet be withdrawn
)

// decide is the learned limit's verdict on a caller. free says that the ceiling
// would let it run.
func (s *state) decide(c caller, g gauges, free bool) verdict {
	d, budget := &s.dependency, s.callers.bound(c.allowed)
	left, latency, fits := c.came+budget-g.now, d.usual.value(), true
	switch s.stage {
	case watching:
	case holding:
		fits = s.fitsInTime(g, left, budget)
	case shedding:
		latency, fits = s.target(), g.running-s.control.hung.count < s.limitFor(c.priority, g.now)
	}
	leaveAt, probeAt := min(c.leaveAt, c.came+budget-slower(latency, budget)), d.probeAt(latency)

	isProved := s.stage == shedding && budget <= clearly*s.control.proved // for a caller with this much time
	isRefused := isProved && c.putOff
	hasTurn := c.first && (fits || g.now >= probeAt) && !isRefused
	isSample := s.stage == holding && s.proof.sample && !c.queued
	canWait := g.now < leaveAt && (c.queued || c.others < c.room)
	switch {
	case free && (hasTurn || isSample):
		return verdict{action: send}
	case isRefused || isProved && s.turnsAway(c):
		if until := s.control.trial.until; g.now < until && until < leaveAt {
			return verdict{putOff, min(g.now+max(latency, tick), until)}
		}
	case canWait && c.first && free:
		return verdict{wait, min(leaveAt, probeAt)}
	case canWait:
		return verdict{wait, leaveAt}
	case free && !s.foreseesFailure(g):
		return verdict{action: send} // it can wait no longer
	}
	return verdict{action: refuse}
}

// foreseesFailure reports whether there is more than suspicion against sending a call.
func (s *state) foreseesFailure(g gauges) bool {
	return s.stage == shedding || s.stage == holding && (s.proof.late > 0 || !s.dependency.mute && s.hopeless(g))
}

// fitsInTime reports whether a call that is sent now would be answered within left,
// with room for error. Until the backlog is hopeless, a call that would take about
// as long as the latest one needs no such room.
func (s *state) fitsInTime(g gauges, left, budget float64) bool {
	d := &s.dependency
	longest := max(margin*left, min(slower(d.front.took, budget), left))
	if s.hopeless(g) {
		longest = squeeze * left
	}
	ahead := d.ahead(g)
	return !d.mute && (ahead <= few || d.wait(ahead) < max(longest, slower(d.usual.value(), budget)))
}

// limitFor leaves some of the permits to callers above Low priority, while they need them.
func (s *state) limitFor(p Priority, now float64) float64 {
	if p == Low && now-s.control.review.shedAt < leastReview {
		return max(math.Floor(lowShare*s.limit()), 1)
	}
	return s.limit()
}

// turnsAway reports whether there is no room for a caller to wait while shedding.
// Those who were waiting when it began leave, oldest first, until the rest fit.
func (s *state) turnsAway(c caller) bool {
	room := s.room()
	if c.priority == High {
		room += math.Ceil(s.usualLimit() / 2)
	}
	return c.others >= room && (!c.queued || c.came < s.control.from || c.others >= 2*room)
}
