package bulkhead

import "math"

// control is the limit while shedding. It is the limit at which latency would be
// on target: by Little's law, the limit that recent calls were sent under, times
// the target over their latency.
type control struct {
	from   float64
	base   float64 // the latency with no queue; 0 until a call has been answered
	proved float64 // the budget for which the backlog was too long
	speed  float64
	muted  bool
	seen   float64 // the latency at that time

	// These are averages over recent calls.
	limit, load, latency float64

	hung   hung
	check  timing
	review review
}

func (s *state) beginShedding(x *sample, proved float64) {
	d, c := &s.dependency, &s.control
	s.stage, s.cause = shedding, tooSlow
	if d.mute {
		s.cause = unanswered
	}
	*c = control{
		from: x.now, proved: proved, seen: x.event.spent,
		base:   min(d.usual.value(), mostBase*s.callers.budget()),
		hung:   hung{from: x.now, boundary: x.taken, earlier: x.running},
		review: review{from: x.now},
	}
	if pace := d.pace.value(); pace > 0 {
		c.speed = 1 / pace
	}
	if s.proof.workers {
		c.review.tried = -Ceiling*c.speed - 1
	}
	c.restart()
	s.beginDip(x)
}

// restart puts the limit where the speed at the time of the proof asks for it. A
// limit that has fallen for the wrong reason would take long to grow back.
func (c *control) restart() {
	c.latency = max(c.base, leastQueue/few)
	c.load = max(c.speed*c.latency, 1)
	c.limit, c.muted = c.load, false
}

// shed is a step while shedding.
func (s *state) shed(x *sample) {
	c, e := &s.control, x.event
	if x.now-s.callers.lulls.cameAt > s.idleAfter() {
		s.stage, s.cause = watching, unused
		return
	}
	s.callers.lulls.learn(x, c.flow())
	c.hung.learn(x, s.dependency.front.number, hungAfter*s.target())
	switch {
	case s.dependency.mute && !c.muted:
		c.muted = true
	case c.muted && e.kind == answered && e.took < s.target():
		c.restart()
	case e.limit == 0 || c.check.timed(e):
	case e.kind == answered:
		s.steer(x, min(e.took, outlier*s.target()))
	case e.ended() && e.kind != failed && e.number > s.dependency.front.number:
		s.steer(x, min(e.took, timedOutFor*s.target()))
	}
	s.check(x)
	s.reviewCallers(x)
}

// steer takes the latency of a call that was sent under the limit.
func (s *state) steer(x *sample, took float64) {
	c, spread := &s.control, s.dependency.spread.value()
	weight := 1 / (max(c.limit, checkCalls) + tailCalls*spread*spread)
	c.limit += weight * (x.event.limit - c.limit)
	c.load += weight * (max(x.running-c.hung.count, 1) - c.load)
	c.latency += weight * (took - c.latency)
	if c.latency*changed < c.base {
		c.base, c.check.doubted = c.latency, true // what was taken for the base had a queue in it
	}
}

// flow returns how many calls a second the dependency serves.
func (c *control) flow() float64 { return c.load / max(c.latency, 1e-6) }

// target returns the latency at which to hold the dependency.
func (s *state) target() float64 {
	c, budget, spread := &s.control, s.callers.budget(), s.dependency.spread.value()
	workers := max(c.flow()*c.base, 2)
	wanted := c.base * (headroom + fewRoom/workers + tailRoom*spread*spread/math.Sqrt(workers))
	return max(min(wanted, mostQueue*budget), slower(c.base, budget), c.base+leastQueue)
}

// limit returns how many calls may run while shedding, apart from those that hang.
func (s *state) limit() float64 {
	c := &s.control
	if c.check.sending {
		return c.check.level
	}
	return s.usualLimit()
}

// usualLimit is the limit between dips.
func (s *state) usualLimit() float64 {
	c := &s.control
	least := 2.0 // one call that is served and one that is ready, if there is time for both
	if c.latency > mostQueue*s.callers.budget() {
		least = 1
	}
	wanted := min(c.limit, overUse*c.load+1) * s.target() / max(c.latency, 1e-6)
	return math.Floor(min(max(wanted+fairShare, least), Ceiling))
}

// hung counts the calls that hang. They put no load on a dependency that answers
// later ones, but would soon hold all of a low limit's permits. A call hangs if it
// has run through a whole period, and one that was sent in that period is answered.
type hung struct {
	count    float64
	from     float64 // of the period
	boundary int64   // the newest call before it
	earlier  float64 // calls up to that one that have not ended
}

func (h *hung) learn(x *sample, front int64, period float64) {
	if x.event.ended() && x.event.number <= h.boundary {
		h.earlier--
	}
	h.count = max(min(h.count, h.earlier), 0)
	if x.now-h.from >= period && front > h.boundary {
		earlier := x.running
		if x.event.ended() {
			earlier-- // its permit is about to come back
		}
		*h = hung{count: max(min(h.earlier, earlier), 0), from: x.now, boundary: x.taken, earlier: earlier}
	}
}
