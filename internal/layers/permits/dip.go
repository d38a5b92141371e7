package permits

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
	dipShare = 0.6
	// shortestPeriod is the time between dips for a quick dependency. The periods of
	// slower ones are multiples of it.
	shortestPeriod = 4 * time.Second
)

// dipDue reports whether a time for a dip has passed since the latest.
func (c *control) dipDue(calm *calm) bool {
	period := shortestPeriod
	drifted := c.doubted || c.latest.fell(c.measured, 0.7)
	for !drifted && period < time.Hour && period.Seconds() < 50*calm.latency*(1+6*calm.spread) {
		period *= 4
	}
	return c.latest.flow > 0 && time.Now().Truncate(period).After(c.dippedAt)
}

func (c *control) dip(t *tuner) {
	c.dipping, c.doubted, c.measured = true, false, c.latest
	c.limit = max(min(int64(dipShare*c.latest.flow*t.calm.latency+0.5), c.limit-1), 1)
	c.round.unsettle()
}

// dipped takes a round under a lowered limit. If that served as many calls as
// before, there was still a queue, and the dip goes deeper.
func (c *control) dipped(t *tuner, now reading, r round) {
	if !now.fell(c.measured, 0.85) && c.limit > 1 && now.latency < 0.9*c.latest.latency {
		c.latest = now
		c.limit = max(int64(dipShare*float64(c.limit)), 1)
		return
	}
	// A few calls that vary much say little, unless they differ beyond doubt.
	doubt := r.variation(&t.calm) / r.n
	weight := 1 / (1 + 30*doubt)
	if math.Abs(math.Log(now.latency/t.calm.latency)) > 2.5*math.Sqrt(doubt) {
		weight = 1
	}
	t.calm.latency += weight * (now.latency - t.calm.latency)
	c.dipping, c.dippedAt, c.before, c.latest = false, time.Now(), reading{}, c.measured
	c.limit = ceil(min(c.measured.flow, c.measured.load/t.calm.latency) * t.calm.target())
}
