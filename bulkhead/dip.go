package bulkhead

import (
	"math"
	"time"
)

// Under a limit the dependency always has a short queue, so its own latency cannot
// be seen, and may have changed. Now and then the limit therefore dips below the
// capacity for a round, to measure that latency anew.
//
// One replica among many cannot empty the queue alone. It would measure the
// others' load, raise its limit, and make them do the same. So dips begin at
// fixed times of the wall clock, and a fleet dips together.

const (
	// dipShare is the share of the capacity that is used during a dip.
	dipShare = 0.65
	// shortestPeriod is the time between dips for a quick dependency. The periods of
	// slower ones are multiples of it.
	shortestPeriod = 4 * time.Second
)

// A dip is the search for the latency with no queue.
type dip struct {
	from   reading // the round before it
	lowest float64 // of the latencies that it has found
	doubt  float64 // the variance of that, over its square

	least, most float64 // the latency that it may find
}

// dipDue reports whether a time for a dip has passed since the latest. Dips cost
// about 2% of the capacity, and come sooner if there is a sign of change.
func (c *control) dipDue(calm *calm) bool {
	if c.latest.latency < queued*calm.latency { // there is no queue to empty
		return false
	}
	if c.answers.hung > c.limit { // its few permits would be lost to calls that hang
		return false
	}
	turn := calm.latency * (1 + 2*calm.variation())
	least := 60 * min(max(c.dipCost, turn), 3*turn)
	since := c.dippedAt.Add(seconds(least / 2))
	if c.doubted || c.measured.flow > 0 && (c.latest.fell(c.measured, 0.75) || c.measured.fell(c.latest, 0.75)) {
		least, since = least/16, c.dippedAt
	}
	period := shortestPeriod
	for period < time.Hour && period.Seconds() < least {
		period *= 2
	}
	return time.Now().Truncate(period).After(since)
}

func (c *control) beginDip(t *tuner) {
	c.dipCost = 0
	c.dip = &dip{from: c.latest, lowest: math.Inf(1), most: math.Inf(1)}
	if !c.doubted {
		// A dependency that has become slower serves that much less. Without that
		// sign, a higher latency is only the load of replicas that have not dipped.
		// And a much lower one only means that the slow calls had yet to end.
		slower := c.measured.flow / c.latest.flow
		c.dip.least, c.dip.most = t.calm.latency*min(0.8, slower), t.calm.latency*max(1.1, slower)
	}
	load := min(c.latest.load, c.latest.flow*t.calm.latency)
	if c.frozen {
		load = c.latest.load
	}
	c.set(min(dipShare*load+0.5, float64(c.limit-1)))
	c.round.unsettle()
}

// dipped takes a round under a lowered limit. If latency has fallen again, or as
// many calls were served as before, there was still a queue, and the dip goes
// deeper. A round that shows just the latency that was expected ends it.
func (c *control) dipped(t *tuner, now reading, lasted float64) {
	d, doubt := c.dip, now.doubt
	c.dipCost += lasted * max(1-now.flow/d.from.flow, 0)
	noise := 1 + max(0.12, 1.5*math.Sqrt(doubt))
	falling := now.latency*noise < min(d.lowest, d.from.latency)
	expected := now.latency < t.calm.latency*noise && now.latency*noise > t.calm.latency
	switch {
	case now.latency*noise < d.lowest:
		d.lowest, d.doubt = now.latency, doubt
	case now.latency < d.lowest*noise:
		d.lowest, d.doubt = (d.lowest+now.latency)/2, (d.doubt+doubt)/4
	}
	if (falling || now.flow > 0.85*d.from.flow) && !expected && c.limit > 1 {
		c.set(dipShare * float64(c.limit))
		return
	}

	// A few calls that vary much say little, unless they differ beyond doubt.
	found := min(max(d.lowest, d.least), d.most)
	if d.lowest > d.from.latency*noise { // it rose with fewer calls, so it is not settled
		found = min(found, t.calm.latency)
	}
	weight, change := 1/(1+30*d.doubt), math.Abs(math.Log(found/t.calm.latency))
	if change > 3*math.Sqrt(d.doubt) && d.doubt < 0.1 {
		weight = 1
	}
	if c.limit == 1 && change < 0.4 { // replicas that differ here would get unequal shares
		weight /= 3
	}
	t.calm.latency += weight * (found - t.calm.latency)
	c.dip, c.dippedAt, c.frozen, c.doubted = nil, time.Now(), false, weight*change > 0.4
	c.before, c.latest, c.measured = reading{}, d.from, d.from
	c.set(min(d.from.flow, d.from.load/t.calm.latency)*t.calm.target() + fairShare)
}
