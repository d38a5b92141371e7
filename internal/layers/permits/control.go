package permits

import (
	"math"
	"time"

	"github.com/resilient/resilient/internal/layers/priority"
)

// control is a learned limit in force.
//
// It begins on trial: callers beyond it wait, and are sent if they can wait no
// longer, so a burst or a false alarm fails nobody. It becomes firm if the
// backlog goes on growing. Callers beyond it are then refused at once.
type control struct {
	limit   int64
	firm    bool
	crowded bool // more callers, not a slower dependency, began it
	trial   trial
	round   round

	share    float64 // of callers, those who succeed in calm times
	capacity float64 // successes a second while the dependency is saturated
	debt     float64 // the backlog that there would be with no limit, up to a bound
	before   reading // the latest round before the limit began to fall
	latest   reading // the latest round
	measured reading // the round before the latest dip
	resume   int64   // while calls only time out, the limit to go back to
	doubted  bool    // the calm latency is a guess, which a dip should check soon
	dipping  bool
	dippedAt time.Time

	pressedAt time.Duration // when a caller last met the limit, or timed out
	shedAt    time.Duration // the same for a caller above Low priority
}

// trial is the evidence for making a limit firm.
type trial struct {
	began     time.Duration // when the backlog began to grow
	latency   float64       // when the limit came into force
	confirmed bool          // the limit has brought latency down, and cost no throughput
	high      gauges        // at the backlog's latest rise
	timeouts  float64       // since then
}

func newControl(limit int64, capacity float64, began time.Duration, g gauges) *control {
	c := &control{
		limit: limit, capacity: capacity, dippedAt: time.Now(), pressedAt: g.now, shedAt: g.now,
		trial: trial{began: began, high: g}, round: round{unsettled: true},
	}
	c.debt = c.mostDebt()
	return c
}

// open returns the part of the limit that Low callers may use while others are
// being refused.
func (c *control) open() int64 { return max(c.limit-(c.limit+3)/4, 1) }

// admit returns the limit for a caller, and how many callers may wait before it.
func (c *control) admit(p priority.Priority, room int64, now time.Duration) (int64, int64) {
	switch {
	case p == priority.Low && now-c.shedAt < time.Second:
		return c.open(), 0
	case !c.firm:
		return c.limit, room
	case p == priority.High:
		return c.limit, min(room, max(c.limit/4, 1))
	}
	return c.limit, 0
}

// press notes a caller that found no permit.
func (c *control) press(p priority.Priority, now time.Duration) {
	c.pressedAt = now
	if p != priority.Low {
		c.shedAt = now
	}
}

// spares reports whether a caller with this much time left is sent in spite of the limit.
func (c *control) spares(running int64, p priority.Priority, left time.Duration) bool {
	wait := float64(running) * c.share / c.capacity
	if p == priority.Low {
		wait *= 2
	}
	return !c.firm && wait < min(left, assumedBudget).Seconds()
}

func (c *control) mostDebt() float64 { return 20 + float64(c.limit) + c.capacity/4 }

// steer takes a sample while a limit is in force.
func (t *tuner) steer(s Sample, g gauges) {
	c := t.control
	t.calm.allow(s.budget)
	if s.TimedOut {
		c.pressedAt = g.now
	}
	c.round.add(s, max(min(g.count.running()+1, c.limit), g.count.running()), c.limit, c.share)
	if c.resume > 0 && !s.TimedOut && s.Took.Seconds() < t.calm.target() {
		c.limit, c.resume = c.resume, 0
		c.round.unsettle()
		c.firm, c.trial = c.crowded, trial{began: g.now, high: g}
	}
	if !c.firm {
		t.judge(s, g)
	}
	if t.control != nil && c.round.complete(&t.calm, c.limit, g.now) {
		t.conclude(g)
	}
	if t.control != nil && c.firm && !c.dipping && c.resume == 0 && c.dipDue(&t.calm) {
		c.dip(t)
	}
	t.age(g)
}

// judge ends the trial if the backlog has gone on growing, or has long stopped.
func (t *tuner) judge(s Sample, g gauges) {
	c := t.control
	backlog := func(g gauges) int64 { return g.count.running() + g.waiting + g.refused }
	offered := g.offeredSince(c.trial.high)
	c.trial.lost(s)
	grown := float64(backlog(g)-backlog(c.trial.high)) + c.trial.timeouts
	if grown <= 2*math.Sqrt(offered) {
		if g.now-c.trial.high.now > seconds(max(5, 10*t.calm.target())) {
			t.lift("limit lifted: the backlog has stopped growing")
		}
		return
	}
	c.trial.high, c.trial.timeouts = g, 0
	age := (g.now - c.trial.began).Seconds()
	wait := float64(g.count.running()+g.waiting) * c.share / c.capacity
	c.firm = s.TimedOut || age >= 4 || (c.crowded || c.trial.confirmed) && (age >= 1 || wait > t.calm.budget/2) || wait > t.calm.budget
}

func (t *trial) lost(s Sample) {
	if s.TimedOut {
		t.timeouts++
	}
}

// conclude ends a round and moves the limit.
func (t *tuner) conclude(g gauges) {
	c, r, old := t.control, t.control.round, t.control.limit
	elapsed := max((g.now - t.last.now).Seconds(), 1e-6)
	offered := g.offeredSince(t.last)
	t.last = g
	if r.n == 0 {
		c.resume = max(c.resume, c.limit)
		c.limit, c.dipping, c.round = max(c.limit/2, 1), false, round{unsettled: true}
		return
	}
	c.resume = 0
	now := r.reading(g.now)
	if c.dipping {
		c.dipped(t, now, r)
	} else {
		if now.latency > 0.85*t.calm.target() || now.rate > c.capacity {
			c.capacity += (now.rate - c.capacity) * min(r.n/100, 0.5)
		}
		c.aim(t, now)
	}
	c.limit = min(c.limit, g.ceiling)
	change := float64(c.limit) / float64(old)
	c.round = round{unsettled: change < 0.85 || change > 1.18, began: g.now}

	most := c.mostDebt()
	c.debt = min(c.debt+max(offered*c.share-c.capacity*elapsed, -most/3), most)
	if c.debt < 0 && g.waiting == 0 {
		t.lift("limit lifted: the dependency keeps up with its callers again")
	}
}

// aim moves the limit to where latency would be on target.
func (c *control) aim(t *tuner, now reading) {
	target := t.calm.target()
	if now.latency < 0.75*c.trial.latency && !now.fell(c.before, 0.8) {
		c.trial.confirmed = true
	}
	switch {
	case now.latency > 1.3*target && now.load < 0.8*c.before.load && now.fell(c.before, 0.75):
		// Fewer calls were no faster: the dependency is slower, not fuller.
		t.calm.latency = now.latency
		c.limit = ceil(max(c.before.flow, now.flow) * t.calm.target())
		c.before, c.doubted = reading{}, true
	case now.latency > target:
		if c.before.load == 0 || now.load > 0.9*c.before.load {
			c.before = now
		}
		c.limit = min(c.limit, max(ceil(now.flow*target), c.limit/2))
	default:
		c.before = now
		c.limit = max(c.limit, min(ceil(now.flow*target), 2*c.limit))
	}
	c.latest = now
}
