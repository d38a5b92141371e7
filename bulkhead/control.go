package bulkhead

import (
	"math"
	"time"
)

// queued is the multiple of the calm latency above which calls have had to queue.
const queued = 1.2

// fairShare is added to the limit in each round. The rest of the change is in
// proportion to the limit, so this makes replicas that share a dependency converge
// on equal limits.
const fairShare = 0.5

// control is a learned limit in force. After each round of calls it moves towards
// the limit at which latency is on target. By Little's law that is the rate at
// which calls are served, times the target.
type control struct {
	limit int64
	exact float64 // the limit before it is rounded down
	firm  bool    // its trial is over: callers beyond it and the slack are refused at once
	slack int64   // callers who are kept beyond a firm limit, to bridge the lulls

	trial   trial
	round   round
	lulls   lulls
	answers answers

	share    float64 // of callers, those who would succeed if there were no overload
	capacity float64 // successes a second while the dependency is saturated
	debt     float64 // the backlog that there would be with no limit, up to a bound
	latest   reading
	before   reading // the latest round before the limit began to fall
	frozen   bool    // the limit is not lowered until the next dip
	resume   int64   // while calls only time out, the limit to go back to

	drained   bool          // the backlog that the limit found is gone
	drainFrom time.Duration // the first success under the limit

	dip      *dip // the one under way
	dippedAt time.Time
	dipCost  float64 // of the latest, in seconds of capacity
	measured reading // the round before the latest
	doubted  bool    // the calm latency is a guess, which a dip should check soon

	counted   gauges // when callers were last counted
	sampledAt time.Duration
	pressedAt time.Duration // when a caller last met the limit, or timed out
	shedAt    time.Duration // when a caller above Low priority last met it
}

// mostDebt bounds the debt, so that the limit lifts soon after a long overload too.
func (c *control) mostDebt() float64 { return 20 + float64(c.limit+c.slack) + c.capacity/4 }

// steer takes a sample while a limit is in force.
func (t *tuner) steer(s sample, g gauges) {
	c := t.control
	t.calm.allow(s.budget())
	t.countArrivals(g)
	c.sampledAt = g.now
	if s.TimedOut || g.running() > c.limit {
		c.pressedAt = g.now
	}
	c.answers.add(s, &t.calm)
	c.round.add(s, max(min(g.running()+1, c.limit), g.running()), c.limit, &t.calm)
	if c.resume > 0 && !s.TimedOut && s.Took.Seconds() < t.calm.target() {
		c.set(float64(c.resume))
		c.resume = 0
		c.round.unsettle()
		c.firm, c.trial = c.trial.crowded, trial{began: g.now, crowded: c.trial.crowded, slow: c.trial.slow, high: g}
	}
	c.drained = c.drained || c.round.fitAt > 0
	if !c.drained && !s.TimedOut {
		c.drain(t, g)
	}
	if !c.firm {
		t.judge(s, g)
	}
	if t.control != nil && c.round.complete(&t.calm, c.limit, c.dip != nil, g.now) {
		t.conclude(g)
	}
	if t.control != nil && c.firm && c.dip == nil && c.resume == 0 && c.dipDue(&t.calm) {
		c.beginDip(t)
	}
	t.age(g)
}

// drain learns from the backlog that the limit found. Until that is gone the
// dependency is saturated, so what it serves meanwhile is its capacity.
func (c *control) drain(t *tuner, g gauges) {
	if c.round.successes == 1 { // a pause before that says nothing of it
		c.drainFrom = g.now
	}
	lasted := (g.now - c.drainFrom).Seconds()
	if c.round.successes < 16 || lasted < t.calm.latency {
		return
	}
	c.capacity = (c.round.successes - 1) / lasted
	c.before.flow, c.before.rate = c.capacity, c.capacity
	t.calm.workers = c.capacity * t.calm.latency
	c.set(min(c.capacity*t.calm.target()+1, float64(g.ceiling)))
}

// conclude ends a round and moves the limit.
func (t *tuner) conclude(g gauges) {
	c, r, old := t.control, t.control.round, t.control.limit
	elapsed := max((g.now - t.last.now).Seconds(), 1e-6)
	offered := g.offeredSince(t.last)
	t.last = g
	if r.n == 0 {
		c.resume = max(c.resume, c.limit)
		c.set(c.exact / 2)
		c.dip, c.round = nil, round{unsettled: true}
		return
	}
	c.resume = 0
	t.calm.widen(r.variation())
	now := r.reading(&t.calm, g.now)
	if c.dip != nil {
		c.dipped(t, now, (g.now - r.fitAt).Seconds())
	} else {
		if now.latency > 0.85*t.calm.target() || now.rate > c.capacity {
			c.capacity += (now.rate - c.capacity) * min(r.n/100, 0.5)
			t.calm.workers = c.capacity * t.calm.latency
		}
		if now.latency > 0.85*t.calm.target() && c.measured.flow == 0 {
			c.measured = now
		}
		c.aim(t, now)
	}
	c.set(min(c.exact, c.most(&t.calm), float64(g.ceiling)+fairShare))
	change := float64(c.limit) / float64(old)
	c.round = round{unsettled: c.dip != nil || change < 0.85 || change > 1.18, began: g.now}

	most := c.mostDebt()
	c.debt = min(c.debt+max(offered*c.share-c.capacity*elapsed, -most/3), most)
	if c.debt < 0 && g.waiting == 0 {
		t.lift("limit lifted: the dependency keeps up with its callers again")
	}
}

// most bounds the limit for calls that vary little. One that waits for each worker
// keeps it busy, and a second would add the whole time of a call.
func (c *control) most(calm *calm) float64 {
	if c.frozen && !c.trial.founded() || calm.variation() > 0.05 || calm.workers < 1.5 || c.latest.latency < queued*calm.latency {
		return fieldMax
	}
	return 2*math.Round(calm.workers) + fairShare
}

// aim moves the limit towards where latency would be on target.
func (c *control) aim(t *tuner, now reading) {
	if now.latency*(1.2+3*math.Sqrt(now.doubt)) < t.calm.latency {
		t.calm.latency, c.doubted = now.latency, true // what was taken for calm had a queue in it
	}
	target := t.calm.target()
	if now.latency < 0.75*c.trial.latency && !now.fell(c.before, 0.8) {
		c.trial.confirmed = true
	}
	unqueued := c.latest.latency > 0 && max(now.latency, c.latest.latency)*(1+2*math.Sqrt(now.doubt)) < queued*t.calm.latency
	c.latest = now
	wanted := c.exact*now.flow/float64(c.limit)*target + fairShare
	gain := 1 / (1 + 10*now.doubt)
	if wanted > 0.7*c.exact && wanted < 1.4*c.exact {
		gain /= 2 // a small move is not given time to settle, so it must not overshoot
	}
	wanted = c.exact + gain*(wanted-c.exact)
	if unqueued && now.load > 0.8*float64(c.limit) {
		wanted = 2 * c.exact // two rounds found no queue, so the capacity may be far off
	}
	noFaster := now.load < 0.8*c.before.load && now.fell(c.before, 0.8)
	switch {
	case now.latency <= target:
		c.before, c.frozen = now, false
		c.set(max(c.exact, min(wanted, 2*c.exact)))
	case c.frozen && !c.firm:
		c.set(max(1.25*c.before.flow*now.latency+fairShare, c.exact))
	case c.frozen:
	case noFaster:
		// Fewer calls were no faster. The dependency has become slower, or others
		// keep it busy. Only a dip can tell which, and until then lowering is useless.
		c.frozen, c.doubted = true, true
		c.set(max(min(c.before.load, 1.25*c.before.flow*now.latency)+fairShare, c.exact))
	default:
		if now.load > 0.9*c.before.load {
			c.before = now
		}
		c.set(min(c.exact, max(wanted, c.exact/2)))
	}
}

func (c *control) set(exact float64) {
	c.exact = min(max(exact, 1), fieldMax)
	c.limit = int64(c.exact)
}
