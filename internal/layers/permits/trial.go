package permits

import (
	"time"

	"github.com/resilient/resilient/internal/layers/priority"
)

const (
	// A burst that is over within shortestTrial is never taken for an overload,
	// unless it is more than the dependency could serve in time.
	shortestTrial = time.Second
	// longestTrial is how long a backlog may grow with no other evidence.
	longestTrial = 4 * time.Second
)

// A learned limit begins on trial. Callers beyond it wait, and are sent if they
// can wait no longer, so a burst or a false alarm fails nobody. It becomes firm if
// the backlog goes on growing.
type trial struct {
	began     time.Duration // when the backlog began to grow
	latency   float64       // when the limit came into force
	crowded   bool          // more callers began it, not a slower dependency
	confirmed bool          // the limit has brought latency down, and cost no throughput

	high            gauges  // at the backlog's latest rise
	offered, served float64 // from the beginning until then
	successes       float64 // since then
	longest         int64   // the queue so far
}

// spares reports whether a caller with this much time left is sent in spite of the limit.
func (t *tuner) spares(running int64, p priority.Priority, left time.Duration) bool {
	c := t.control
	wait := c.wait(running)
	if p == priority.Low {
		wait *= 2
	}
	return !c.firm && wait < min(left.Seconds(), t.calm.patience())
}

// wait returns how long the dependency takes to serve this many calls.
func (c *control) wait(calls int64) float64 { return float64(calls) * c.share / c.capacity }

// judge takes a sample, and ends the trial if the backlog has gone on growing or
// has long stopped.
func (t *tuner) judge(s Sample, g gauges) {
	c, tr := t.control, &t.control.trial
	if !s.TimedOut {
		tr.successes++
	}
	age, longer := g.now-tr.began, g.waiting > tr.longest
	tr.longest = max(tr.longest, g.waiting)
	// If the limit has worked and a long queue grows behind it, nothing is in doubt.
	if tr.confirmed && longer && age >= shortestTrial && float64(g.waiting) > 20*(1+2*t.calm.variation()) {
		c.harden(t)
		return
	}

	offered := g.offeredSince(tr.high)
	if shortfall(offered, tr.successes, c.share) <= notable {
		if g.now-tr.high.now > seconds(max(5, 10*t.calm.target())) {
			t.lift("limit lifted: the backlog has stopped growing")
		}
		return
	}
	silent := tr.successes == 0
	tr.offered, tr.served = tr.offered+offered, tr.served+tr.successes
	tr.high, tr.successes = g, 0
	wait := c.wait(g.count.running() + g.waiting)
	explained := (tr.crowded || tr.confirmed) && (age >= shortestTrial || wait > t.calm.budget/2)
	if shortfall(tr.offered, tr.served, c.share) >= significant && (explained || silent || age >= longestTrial || wait > t.calm.budget) {
		c.harden(t)
	}
}

// harden makes the limit firm. If lowering it had been useless, other replicas may
// only have been slower to act. They are acting by now, so it is lowered again.
func (c *control) harden(t *tuner) {
	c.firm = true
	if c.frozen {
		c.frozen, c.before = false, c.latest
		c.set(c.latest.flow*t.calm.target() + fairShare)
		c.round.unsettle()
	}
}
