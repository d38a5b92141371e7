package bulkhead

import "math"

// Under the limit the dependency always has a short queue, so its base latency
// cannot be seen, and may have changed. Now and then the limit therefore dips below
// the dependency's workers, to time a few calls. What they take is the base latency
// if it is lower. It is if it is higher too, when they were no quicker than other
// calls while far fewer are served than once were: then there was no queue.
//
// One process among many would see no effect of its own limit. So dips begin at
// fixed times of the wall clock, and a fleet makes them together.
type dip struct {
	level       float64 // the limit, or 0 once the calls to time have been sent
	first, last int64   // those calls are after the first, up to the last
	at          float64 // when it began, and then when its last call was sent
	ended       float64 // of the calls
	latency     average // of those that were answered

	wall    float64 // the wall clock at the latest step; 0 while the dip lasts
	settled bool    // the base latency was found about right, or was learned before the trouble
}

// times reports whether the event is about one of the dip's calls.
func (k *dip) times(e event) bool { return e.number > k.first && e.number <= k.last }

// dipIsDue reports whether one of the fixed times has passed since the latest step.
// Periods are powers of two, so that processes with different ones still meet.
func (s *state) dipIsDue(wall float64) bool {
	c := &s.control
	period := math.Exp2(math.Ceil(math.Log2(max(dipEvery*c.base*s.dependency.noise(), leastDip))))
	if !c.dip.settled || c.latency > clearly*s.target() {
		period = max(period/doubtSoon, leastReview)
	}
	return math.Floor(wall/period) > math.Floor(c.dip.wall/period)
}

// followDip is the part of a step that begins, follows and ends dips.
func (s *state) followDip(x *sample) {
	c, k := &s.control, &s.control.dip
	if k.wall > 0 {
		due := s.dipIsDue(x.wall)
		if k.wall = x.wall; due {
			level := max(math.Round(dipLevel*c.flow()*min(c.base, c.latency)), 1)
			*k = dip{level: level, first: x.taken, last: math.MaxInt64, at: x.now}
		}
		return
	}
	if e := x.event; e.ended() && k.times(e) {
		k.ended++
		if e.kind == answered {
			k.latency.add(e.took, 1, 1)
		}
	}
	switch sent := float64(min(x.taken, k.last) - k.first); {
	case k.level > 0 && x.now-k.at < clockSkew:
		k.first, k.ended, k.latency = x.taken, 0, average{}
	case k.level > 0:
		enough := sent >= leastCalls*s.dependency.noise() || sent > 0 && x.now-k.at > s.callers.budget()
		if enough && x.now-k.at >= 2*clockSkew {
			k.level, k.last, k.at = 0, x.taken, x.now
		}
	case k.ended >= sent || k.latency.weight > 0 && x.now-k.at > outlier*max(s.target(), k.latency.value()):
		s.endDip(x)
	}
}

// endDip moves the base latency to what the dip found. A few calls that vary much
// move it only part of the way.
func (s *state) endDip(x *sample) {
	c, k := &s.control, &s.control.dip
	found, calls, old := k.latency.value(), k.latency.weight, c.base
	noQuicker := max(found, c.latency) < alike*min(found, c.latency) || s.proof.slowest > 0 && alike*found > s.proof.slowest
	costsFlow := surely*c.flow() < c.speed
	if calls > 0 && (found < clearly*old || noQuicker && costsFlow) {
		c.base += (found - old) * calls / (calls + dipTail*s.dependency.variance())
	}
	if c.base > surely*old {
		c.restart()
	}
	k.wall, k.settled = x.wall, max(c.base, old) < clearly*min(c.base, old)
}
