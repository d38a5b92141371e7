package bulkhead

import "math"

// Under the limit the dependency always has a short queue, so its base latency
// cannot be seen, and may have changed. Now and then a check therefore times a few
// calls under another limit.
//
// A dip lowers the limit to below the dependency's workers, and may lower the base
// latency. If it finds a higher one, either the dependency has become slower, or
// other processes keep a queue there. A rise then doubles the dip's limit. Only if
// that is no slower was there no queue, and only then is the base latency raised.
//
// One process among many would see no effect of its own limit. So checks begin at
// fixed times of the wall clock, and a fleet makes them together.
type timing struct {
	rise        bool // it is not a dip
	common      bool
	level       float64 // the limit
	sending     bool    // that is in force
	first, last int64   // the calls to time are after the first, up to the last
	at          float64 // when it began, and then when its last call was sent
	ended       float64 // of the calls
	latency     average // of those that were answered
	dipped      float64 // what the dip before a rise found

	wall    float64 // when it ended, on the wall clock; 0 until then
	doubted bool    // it calls for another check soon
}

// timed reports whether the event is about one of the check's calls.
func (k *timing) timed(e event) bool { return e.number > k.first && e.number <= k.last }

func (s *state) beginDip(x *sample) {
	c := &s.control
	level := max(math.Round(dipLevel*c.flow()*min(c.base, c.latency)), 1)
	c.check = timing{level: level, sending: true, first: x.taken, last: math.MaxInt64, at: x.now}
}

// beginCheck begins the check whose time has come, if any. Periods are powers of
// two, so that processes with different ones still meet.
func (s *state) beginCheck(x *sample) {
	c, k, spread := &s.control, s.control.check, s.dependency.spread.value()
	period := math.Exp2(math.Ceil(math.Log2(max(checkEvery*c.base*(1+tailRoom*spread*spread), leastCheck))))
	passed := func(period, phase float64) bool {
		return math.Floor(x.wall/period-phase) > math.Floor(k.wall/period-phase)
	}
	switch soon := max(period/doubtSoon, leastReview); {
	case k.common && !k.rise && k.latency.value() > max(delayed*c.base, c.latency/alike):
		if passed(soon, 0.5) {
			c.check = timing{rise: true, level: 2 * k.level, sending: true, first: x.taken, last: math.MaxInt64, at: x.now, dipped: k.latency.value()}
		}
	case passed(period, 0) || (k.doubted || c.latency > changed*s.target()) && passed(soon, 0):
		s.beginDip(x)
		c.check.common = true
	}
}

// check is the part of a step that begins, follows and ends checks.
func (s *state) check(x *sample) {
	k, spread := &s.control.check, s.dependency.spread.value()
	if k.wall > 0 {
		s.beginCheck(x)
		return
	}
	if e := x.event; e.ended() && k.timed(e) {
		k.ended++
		if e.kind == answered {
			k.latency.add(e.took, 1, 1)
		}
	}
	switch sent := float64(min(x.taken, k.last) - k.first); {
	case k.sending && x.now-k.at < clockSkew:
		k.first, k.ended, k.latency = x.taken, 0, average{}
	case k.sending:
		if sent >= checkCalls+checkTail*spread*spread && x.now-k.at >= 2*clockSkew {
			k.sending, k.last, k.at = false, x.taken, x.now
		}
	case k.ended >= sent || k.latency.weight > 0 && x.now-k.at > outlier*max(s.target(), k.latency.value()):
		s.endCheck(x)
	}
}

// endCheck moves the base latency to what the check found. A few calls that vary
// much move it only part of the way.
func (s *state) endCheck(x *sample) {
	c, k, spread := &s.control, &s.control.check, s.dependency.spread.value()
	found, calls, old := k.latency.value(), k.latency.weight, c.base
	if k.rise {
		found, calls = (found+k.dipped)/2, 2*calls
	}
	switch {
	case calls == 0:
	case !k.rise && found <= delayed*old, k.rise && max(k.latency.value(), k.dipped) < alike*min(k.latency.value(), k.dipped):
		c.base += (found - old) * calls / (calls + 2*checkTail*spread*spread)
	}
	if c.base > changed*old {
		c.restart()
	}
	k.wall, k.doubted = x.wall, k.doubted || c.base > changed*old || old > changed*c.base || !k.common && !k.rise && found > delayed*old
}
