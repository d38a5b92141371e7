package permits

import (
	"math"
	"time"
)

const (
	// raised is the multiple of the calm latency above which a step's fastest call
	// shows that every call is being delayed.
	raised = 1.05
	// assumedBudget stands in for the time limit of calls that have none, or a longer one.
	assumedBudget = 5 * time.Second
)

// A step is a few samples and what happened meanwhile.
type step struct {
	seconds, offered, ended, successes, timeouts float64
	latency, fastest                             float64
}

// An episode is a series of steps in which even the fastest call was slow.
//
// A dependency that has only become slower falls behind once, and then keeps up
// again. One that is overloaded falls further behind in every step. So the
// episode adds up the shortfall of successes, and counts the times that it rose
// by more than chance.
type episode struct {
	raisedAt time.Duration // when the calls became slow
	growth
}

// growth is the part of an episode since the dependency last kept up.
type growth struct {
	began                       time.Duration
	seconds, offered, successes float64
	rises                       int // of the shortfall
	slower                      int // those with which latency rose too
	mark                        mark
}

// A mark is an episode at its latest rise.
type mark struct {
	at                          time.Duration
	seconds, offered, successes float64
	latency                     float64
}

// stepLength returns the least time of a step.
func (t *tuner) stepLength() time.Duration {
	return min(max(seconds(t.calm.latency/4), 5*time.Millisecond), time.Second)
}

// watch takes a step while no limit is in force. last is its latest sample.
func (t *tuner) watch(b batch, last Sample, g gauges) {
	t.age(g)
	s := step{
		seconds: max((g.now - t.last.now).Seconds(), 1e-6), offered: g.offeredSince(t.last),
		successes: float64(b.successes), timeouts: float64(b.timeouts),
		latency: b.mean().Seconds(), fastest: b.fastest.Seconds(),
	}
	s.ended = float64(g.count.takenSince(t.last.count) - g.count.running() + t.last.count.running())
	t.last = g
	t.calm.allow(last.budget)
	if !t.calm.delayed(s) {
		t.lift("limit lifted: latency is back to usual")
		t.calm.add(s)
		if !last.TimedOut && t.calm.latency > 0 {
			t.calm.sample(last.Took.Seconds())
		}
		return
	}

	if t.episode == nil {
		t.episode = new(episode)
	}
	e := t.episode
	if e.raisedAt == 0 {
		*e = episode{raisedAt: g.now, growth: newGrowth(s, g.now)}
		return
	}
	e.add(s, t.calm.share, g.now)
	switch {
	case t.proposed > 0 && e.rises > 0:
	case t.overloaded(e, s, g):
		t.engage(e, s, g)
	case e.rises == 0 && s.timeouts < s.successes && g.now-e.raisedAt > seconds(max(10, 10*s.latency)):
		t.lift("limit lifted: the dependency is slower, but keeps up")
		t.calm.latency = s.latency
	}
}

func newGrowth(s step, now time.Duration) growth {
	return growth{began: now, mark: mark{at: now, latency: s.latency}}
}

// shortfall returns how many more calls would have succeeded in calm times, and
// the standard deviation of that by chance.
func shortfall(offered, successes, share float64) (missing, deviation float64) {
	return offered*share - successes, math.Sqrt(offered*share + successes)
}

func (e *episode) add(s step, share float64, now time.Duration) {
	e.seconds += s.seconds
	e.offered += s.offered
	e.successes += s.successes
	m := e.mark
	missing, deviation := shortfall(e.offered-m.offered, e.successes-m.successes, share)
	switch {
	case missing < -2*deviation || now-m.at > seconds(max(4, 4*s.latency)):
		e.growth = newGrowth(s, now)
	case missing > 2*deviation:
		e.rises++
		if s.fastest > m.latency && s.successes > 0 {
			e.slower++
		}
		e.mark = mark{at: now, seconds: e.seconds, offered: e.offered, successes: e.successes, latency: s.latency}
	}
}

// crowded reports whether callers have become so many more that they explain the delay.
func (t *tuner) crowded(e *episode, g gauges) bool {
	expected := t.calm.rate * e.seconds
	return e.offered > 1.2*expected+3*math.Sqrt(expected) ||
		g.count.running()+1 >= g.ceiling ||
		t.liftedAt > 0 && g.now-t.liftedAt < 10*time.Second
}

// overloaded reports whether the episode calls for a limit.
func (t *tuner) overloaded(e *episode, s step, g gauges) bool {
	missing, deviation := shortfall(e.offered, e.successes, t.calm.share)
	if e.mark.at != g.now || e.rises == 0 || missing < 3.5*deviation {
		return false
	}
	crowded := t.crowded(e, g)
	if s.timeouts > s.successes {
		return crowded || e.rises >= 3
	}
	if s.latency < t.calm.target() {
		return false
	}
	// By Little's law, this is how long a call sent now will take.
	wait := float64(g.count.running()) * t.calm.share * e.seconds / e.successes
	urgent, age := wait > t.calm.budget/2, (g.now - e.began).Seconds()
	switch {
	case crowded:
		return urgent || e.rises >= 2 && age >= 0.05
	case e.slower < 2:
		return urgent && e.slower == 1 && wait > t.calm.budget
	}
	return wait > 0.8*t.calm.budget || e.slower >= 3 && (s.latency < 0.25 && age >= 0.1 || age >= 3+s.latency)
}

// engage puts a limit on trial.
func (t *tuner) engage(e *episode, s step, g gauges) {
	capacity, latency := e.successes/e.seconds, s.latency
	if s.timeouts > s.successes {
		capacity, latency = max(capacity, t.calm.rate*t.calm.share), 0
	}
	limit := min(ceil(capacity*t.calm.target()), g.ceiling)
	t.lower(limit, latency)
	if t.observing {
		t.proposed = limit
		return
	}
	t.control = newControl(limit, capacity, e.began, g)
	t.control.crowded, t.control.share = t.crowded(e, g), t.calm.share
	t.control.before = reading{load: float64(g.count.running()), flow: capacity, rate: capacity}
	t.control.trial.latency = latency
}
