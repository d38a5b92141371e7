package bulkhead

import (
	"math"
	"time"
)

const (
	// assumedBudget stands in for the time limit of quick calls that have none, or a longer one.
	assumedBudget = 5 * time.Second
	// silence is how many timeouts in a row show that nothing gets through.
	silence = 16
)

// A step is a few samples, and what happened while they were gathered.
type step struct {
	seconds, offered, ended, successes, timeouts float64
	latency, fastest                             float64
}

// stepLength returns the least time of a step.
func (t *tuner) stepLength() time.Duration {
	return min(max(seconds(t.calm.latency/4), 5*time.Millisecond), time.Second)
}

// watch takes a step while no limit is in force. last is its latest sample.
func (t *tuner) watch(b batch, last sample, g gauges) {
	t.age(g)
	s := step{
		seconds: max((g.now - t.last.now).Seconds(), 1e-6), offered: g.offeredSince(t.last),
		ended:     float64(g.count.takenSince(t.last.count) - g.count.running() + t.last.count.running()),
		successes: float64(b.successes), timeouts: float64(b.timeouts),
		latency: b.mean().Seconds(), fastest: b.fastest.Seconds(),
	}
	overflowing := g.refused > t.last.refused && g.waiting > 0 && s.successes > s.timeouts
	t.last = g
	t.calm.allow(last.budget())
	switch {
	case overflowing && t.calm.latency > 0 && !t.calm.delayed(s):
		// The ceiling keeps the dependency calm, and the queue has grown here instead.
		capacity := float64(g.ceiling) * t.calm.share / t.calm.latency
		t.engage(capacity, t.calm.share, trial{began: g.now, crowded: true}, "the queue before it is full", g)
	case !t.calm.delayed(s):
		t.lift("limit lifted: latency is back to usual")
		t.calm.add(s)
		if !last.TimedOut && t.calm.latency > 0 {
			t.calm.sample(last.Took.Seconds())
		}
	case t.episode == nil || t.episode.raisedAt == 0:
		if t.episode == nil {
			t.episode = new(episode)
		}
		t.episode.raisedAt = g.now
		t.episode.restart(s, g.now)
		// The first step lags behind however the calls became slow, and so is left out,
		// unless it is brief and callers have multiplied.
		if s.seconds < 2*t.calm.latency+0.01 && shortfall(s.offered, 3*t.calm.rate*s.seconds, 1) > notable {
			t.follow(t.episode, s, g)
		}
	default:
		t.follow(t.episode, s, g)
	}
}

// follow takes a further step of an episode.
func (t *tuner) follow(e *episode, s step, g gauges) {
	crowded := t.crowded(e, s, g)
	// A server may shed load with errors. But if callers are no more than usual,
	// errors do not come from their number, and a limit would not mend them.
	share := t.calm.share
	if !crowded && e.timeouts == 0 {
		share = min(share, (e.totals.successes+s.successes)/max(e.totals.ended+s.ended-s.timeouts, 1))
	}
	e.add(s, share, g.now)
	switch {
	case t.proposed > 0 && e.rises > 0:
	case t.overloaded(e, s, share, crowded, g):
		tr := trial{
			began: e.began, latency: s.latency, crowded: crowded, slow: int(e.timeouts),
			offered: e.totals.offered, served: e.totals.successes, groups: e.groups,
		}
		capacity, cause := e.totals.successes/e.totals.seconds, t.calm.roseTo(s.latency)
		if crowded || s.successes == 0 { // it can still serve what it served before
			capacity = max(capacity, t.calm.rate*share)
		}
		if s.successes == 0 {
			capacity, cause = max(capacity, 1/t.calm.latency), t.calm.timingOut()
		}
		t.engage(capacity, share, tr, cause, g)
	case e.rises == 0 && s.successes > 0 && g.now-e.raisedAt > seconds(max(10, 10*s.latency)):
		t.lift("limit lifted: the dependency is slower, but keeps up")
		t.calm.latency, t.calm.share = s.latency, share
	}
}

// crowded reports whether callers have become so many more that they explain the delay.
func (t *tuner) crowded(e *episode, s step, g gauges) bool {
	expected := t.calm.rate * (e.totals.seconds + s.seconds)
	return e.totals.offered+s.offered > 1.2*expected+3*math.Sqrt(expected) ||
		g.count.running()+1 >= g.ceiling ||
		t.liftedAt > 0 && g.now-t.liftedAt < 10*time.Second
}

// overloaded reports whether the episode calls for a limit. The less a trial
// would cost, or the more waiting would, the less evidence is needed.
func (t *tuner) overloaded(e *episode, s step, share float64, crowded bool, g gauges) bool {
	age, target, budget := (g.now - e.began).Seconds(), t.calm.target(), t.calm.budget
	// The first calls to end are the quickest of all, and the others pile up meanwhile.
	if t.calm.rate == 0 && s.successes > 0 && (e.climbs < 4 || s.fastest < 2*t.calm.latency) {
		return false
	}
	// While calls are quick, a steady climb is enough. A replica among many sees
	// that long before its own shortfall shows.
	if e.climbedAt == g.now && e.climbs >= 4 && age >= 0.1 && s.latency > 2*target && s.latency < min(0.25, budget/4) {
		return true
	}
	if e.roseAt != g.now || e.rises == 0 || shortfall(e.totals.offered, e.totals.successes, share) < significant {
		return false
	}
	if s.successes == 0 {
		return e.timeouts >= silence && (crowded || e.rises >= 3)
	}
	// By Little's law, this is how long a call that is sent now will take.
	wait := float64(g.count.running()) * share * e.totals.seconds / e.totals.successes
	// After a step in latency the answers first thin out, and then come as often as before.
	if lately := s.successes - 2*math.Sqrt(s.successes); lately > 0 && !crowded {
		wait = min(wait, float64(g.count.running())*share*s.seconds/lately)
	}
	switch {
	case crowded:
		return wait > budget/2 || s.latency > target && e.rises >= 2 && age >= 0.05
	case s.latency < target || e.climbs == 0:
		return false
	case e.climbs == 1:
		return wait > budget && e.rises >= 2
	}
	return wait > 0.8*budget || e.climbs >= 3 && age >= 3+s.latency
}

// engage puts a limit on trial, for a dependency that serves capacity successes a second.
func (t *tuner) engage(capacity, share float64, tr trial, cause string, g gauges) {
	t.calm.workers = capacity * t.calm.latency
	// Few successes give a rough capacity, and too high a limit costs less than too low.
	generous := 1 + 1.5/math.Sqrt(tr.served+4)
	limit := int64(min(max(math.Ceil(generous*capacity*t.calm.target()), 1), float64(g.ceiling)))
	if t.proposed == 0 {
		t.lower(limit, cause)
	}
	if t.observing {
		t.proposed = limit
		return
	}
	tr.high = g
	now := reading{load: float64(g.count.running()), flow: capacity, rate: capacity}
	c := &control{
		trial: tr, round: round{unsettled: true}, share: share, capacity: capacity, before: now,
		dippedAt: time.Now(), counted: g, sampledAt: g.now, pressedAt: g.now, shedAt: g.now,
		// Calm times had some queue too, which matters most where workers are few and
		// calls vary little.
		doubted: !tr.crowded || t.calm.blocks < 3 || t.calm.variation() < 0.1 && t.calm.workers < 8,
	}
	c.set(float64(limit) + fairShare)
	c.debt, t.control = c.mostDebt(), c
}
