package bulkhead

import (
	"math"
	"time"
)

// Callers may come in groups: from a ticker, from a request that fans out, or
// because this process has just had the CPU back. A few groups that come close
// together are no overload. And if it is one, refusing most of each group would
// leave the dependency idle until the next.

const (
	// arrivalSlice is the least time, in seconds, over which callers are counted together.
	arrivalSlice = 0.02
	// arrivalMemory is the half-life, in seconds, of what is known of them.
	arrivalMemory = 10
	// byChance is the largest group that independent callers may seem to form.
	byChance = 3
)

func kept(seconds float64) float64 { return math.Exp2(-seconds / arrivalMemory) }

// groups measures how many callers come together, as the variance of their number
// over its mean. It compares each slice of time only with the one before, so that a
// change of their rate does not count.
type groups struct {
	open, before   slice
	seen, expected float64 // the variance, and what it would be for independent callers
}

type slice struct{ calls, seconds float64 }

// add takes the callers of a stretch of time. A long one is a slice of its own, so
// that a group is not spread over the silence that follows it.
func (g *groups) add(calls, seconds float64) {
	if g.open.calls > 0 && seconds > 2*arrivalSlice {
		seconds -= arrivalSlice - g.open.seconds
		g.compare(slice{g.open.calls, arrivalSlice})
	}
	g.open = slice{g.open.calls + calls, g.open.seconds + seconds}
	if g.open.seconds >= arrivalSlice {
		g.compare(g.open)
	}
}

func (g *groups) compare(s slice) {
	part, both := s.seconds/(g.before.seconds+s.seconds), g.before.calls+s.calls
	off, k := s.calls-part*both, kept(s.seconds)
	g.seen, g.expected = k*g.seen+off*off, k*g.expected+both*part*(1-part)
	g.open, g.before = slice{}, s
}

// size returns the size of a group, which is 1 for independent callers.
func (g *groups) size() float64 {
	if g.seen <= byChance*g.expected {
		return 1
	}
	return g.seen / g.expected
}

// lulls measures the stretches in which fewer callers come than the dependency could serve.
type lulls struct {
	depth               float64 // the calls that it has lacked in this one
	sum, calls, seconds float64 // give the recent mean of that, and of the callers' rate
}

func (l *lulls) add(calls, capacity, seconds float64) {
	// Lulls that do not come again are forgotten within a few times their length.
	k := math.Exp2(-seconds / min(0.5+4*max(l.bridge(), 0)/capacity, arrivalMemory))
	served := capacity * seconds
	l.sum = k*l.sum + max(l.depth+(served-calls)/2, 0)*seconds
	l.calls, l.seconds = k*l.calls+calls, k*l.seconds+seconds
	l.depth = max(l.depth+served-calls, 0)
}

// bridge returns how many callers must be waiting for the dependency to work
// through the lulls. Those that chance alone brings are too short to matter.
func (l *lulls) bridge() float64 { return 4*l.sum/max(l.seconds, 0.5) - 6 }

// burst is the largest backlog that has lately gone away by itself.
type burst struct {
	calls float64
	at    time.Duration
}

// usualBurst returns what is remembered of that backlog at now.
func (t *tuner) usualBurst(now time.Duration) float64 {
	if t.episode == nil {
		return 0
	}
	b := t.episode.burst
	return b.calls * kept((now - b.at).Seconds())
}

// countArrivals takes the callers who have come since it was last called. A limit is in force.
func (t *tuner) countArrivals(g gauges) {
	c := t.control
	calls, lasted := g.offeredSince(c.counted), max(g.now-c.counted.now, 0).Seconds()
	c.counted = g
	c.trial.groups.add(calls, lasted)
	if !c.answers.timingOut() { // an open circuit may be keeping callers away
		c.lulls.add(calls*c.share, c.capacity, lasted)
	}
	c.slack = 0
	// Independent callers leave long lulls only if they are hardly more than can be served.
	if c.trial.groups.size() > 1 || c.lulls.calls > 1.5*c.capacity*c.lulls.seconds {
		// Calls under the limit that wait for a worker bridge a part of each lull.
		c.slack = int64(max(c.lulls.bridge()-max(float64(c.limit)-t.calm.workers, 0), 0))
	}
}
