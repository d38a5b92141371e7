package bulkhead

import (
	"cmp"
	"math"
)

// control is the limit while shedding. It is the limit at which latency would be
// on target: by Little's law, the limit that recent calls were sent under, times
// the target over their latency.
type control struct {
	from   float64
	proved float64 // the longest budget for which the backlog was hopeless
	speed  float64 // of the dependency at that time
	base   float64 // the latency with no queue; 0 until a call has been answered

	// These are averages over recent calls.
	limit, load, latency float64

	hung   hung
	dip    dip
	review review
	trial  trial
}

func (s *state) beginShedding(x *sample, proved float64) {
	d := &s.dependency
	s.stage, s.cause = shedding, tooSlow
	if d.mute {
		s.cause = unanswered
	}
	base := min(d.usual.value(), mostBase*s.callers.budget())
	s.control = control{
		from: x.now, proved: proved, speed: d.speed(), base: base,
		hung:   hung{from: x.now, boundary: x.taken, earlier: x.running},
		dip:    dip{wall: x.wall, settled: s.cause == tooSlow && base == d.usual.value()},
		review: review{from: x.now},
	}
	s.control.restart()
}

// restart puts the limit where the speed at the time of the proof asks for it. A
// limit that has fallen for the wrong reason would take long to grow back.
func (c *control) restart() {
	c.latency = max(c.base, instant)
	c.load = max(c.speed*c.base, 1)
	c.limit = c.load
}

// shed is a step while shedding.
func (s *state) shed(x *sample) {
	c, e := &s.control, x.event
	switch {
	case x.now-s.lulls.cameAt > max(min(s.callers.budget(), longestIdle), s.reviewPeriod()):
		s.stage, s.cause = watching, unused
		return
	case e.limit == 0 || c.dip.times(e):
	case e.kind == answered && x.running < e.limit/2 && e.took < s.target(): // a lull says nothing of the limit
	case e.kind == answered:
		s.steer(x, min(e.took, outlier*max(s.target(), c.latency)))
	case e.ended() && e.kind != failed && e.number > s.dependency.front.number:
		s.steer(x, min(e.took, timedOutFor*s.target()))
	}
	s.lulls.learn(x, c.flow())
	c.hung.learn(x, s.dependency.front.number, hungAfter*s.target())
	s.followReview(x)
	s.followDip(x)
}

// steer takes the latency of a call that was sent under the limit.
func (s *state) steer(x *sample, took float64) {
	c := &s.control
	weight := 1 / (max(min(c.limit, x.running), leastCalls) + tailCalls*s.dependency.variance())
	c.limit += weight * (x.event.limit - c.limit)
	c.load += weight * (max(x.running-c.hung.count, 1) - c.load)
	c.latency += weight * (max(took, instant) - c.latency)
	if surely*c.latency < c.base {
		c.dip.settled = false // what was taken for the base had a queue in it
	}
}

// flow returns how many calls a second the dependency serves.
func (c *control) flow() float64 { return c.load / c.latency }

// target returns the latency at which to hold the dependency.
func (s *state) target() float64 {
	c, budget := &s.control, s.callers.budget()
	workers := max(c.flow()*c.base, 2)
	wanted := c.base * (headroom + spareCalls/workers + tailRoom*s.dependency.variance()/math.Sqrt(workers))
	return max(min(wanted, mostTarget*budget), slower(c.base, budget), c.base+leastQueue)
}

// limit returns how many calls may run while shedding, apart from those that hang.
func (s *state) limit() float64 { return cmp.Or(s.control.dip.level, s.usualLimit()) }

// usualLimit is the limit between dips. It is never far above the calls that run,
// since that has not been tried.
func (s *state) usualLimit() float64 {
	c := &s.control
	least := 2.0 // one call that is served and one that is ready, if there is time for both
	if c.latency > mostTarget*s.callers.budget() {
		least = 1
	}
	wanted := min(c.limit, clearly*c.load+1) * s.target() / c.latency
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
