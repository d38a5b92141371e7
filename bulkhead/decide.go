package bulkhead

import "math"

// A caller asks for a permit.
type caller struct {
	priority Priority
	came     float64
	allowed  float64 // by its deadline, from then
	leaveAt  float64 // by max_wait
	queued   bool    // it is waiting already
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
	d := &s.dependency
	budget := s.callers.bound(c.allowed)
	deadline := c.came + budget
	left, latency := deadline-g.now, d.usual.value()
	queue := d.wait(d.ahead(g))
	share, needs := margin, latency
	if s.hopeless(g) {
		share = mostQueue
	} else if s.stage == holding && d.steady(g.now, budget) {
		needs = max(needs, d.front.took)
	}
	fits := s.stage == watching || !d.mute && (d.ahead(g) <= few || queue < max(share*left, slower(needs, budget)))
	if s.stage == shedding {
		latency = s.target()
		fits = g.running-s.control.hung.count < s.limitFor(c.priority, g.now)
		needs = latency
	}
	c.leaveAt = min(c.leaveAt, deadline-slower(needs, budget))
	probeAt := d.probeAt(latency)
	switch {
	case free && (c.first && (fits || g.now >= probeAt) || s.stage == holding && s.proof.scout && !c.queued):
		return verdict{action: send}
	case s.stage == shedding && budget <= patient*s.control.proved && s.turnsAway(c):
		if end := s.control.review.trialEnd; end > g.now && end < c.leaveAt {
			return verdict{putOff, end}
		}
	case g.now < c.leaveAt && (c.queued || c.others < c.room):
		if c.first && free {
			return verdict{wait, min(c.leaveAt, probeAt)}
		}
		return verdict{wait, c.leaveAt}
	case free && s.stage != shedding && (s.proof.late == 0 || !d.mute && queue < left):
		return verdict{action: send} // it can wait no longer, and nothing proves that it will fail
	}
	return verdict{action: refuse}
}

// limitFor leaves a quarter of the permits to other callers, while they need them.
func (s *state) limitFor(p Priority, now float64) float64 {
	if p == Low && now-s.control.review.shedAt < leastReview {
		return max(math.Floor(late*s.limit()), 1)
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
