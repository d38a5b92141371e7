package permits

import (
	"math"
	"time"

	"github.com/resilient/resilient/internal/layers/priority"
)

const (
	firstLimit = 4    // low enough to see the dependency unloaded
	headroom   = 1.25 // the limit aimed at, as a multiple of capacity, less one
	unloaded   = 1.1  // latency up to this multiple of the base shows no queueing
	tolerated  = 2    // a limit that is not being reached is lowered only at this multiple
	probeShare = 0.6  // of the limit, while the base is measured anew
	probeEvery = 50   // rounds at the limit between such probes
	soon       = 2    // rounds until the probe that checks a base that has moved
	moved      = 1.15 // a change in latency that is more than noise
	minSamples = 6
	maxSamples = 400
	precision  = 0.06 // the standard error of log latency at which a round ends
)

// tuner finds a dependency's capacity. The bulkhead's lock guards it.
//
// By Little's law, n calls in flight at a latency of r times the unloaded one
// (the base) mean that n/r are being served and the rest wait. After each round
// of samples the limit goes a little above that. The base is measured whenever
// fewer calls turn out to be no faster, and now and then on purpose.
//
// Everything is counted in calls and ratios, never in time, so it behaves alike
// at any latency. Latencies are averaged as logarithms, so a tail cannot sway it.
type tuner struct {
	limit, ceiling int64
	round          round

	base       float64 // unloaded latency; 0 until known
	last       float64 // the latest ordinary round's latency
	before     reading // the last round before the limit began to fall
	starting   bool    // no queueing has been seen yet
	resume     int64   // while probing, the limit to go back to
	untilProbe int
	strain     int // rounds of overload, up to lasting
	lasting    bool
}

// round gathers samples under one limit.
type round struct {
	skip                int64 // calls still to end that began under another limit
	n, timeouts         float64
	logs, squares, load float64
	atLimit             float64 // samples that found the limit reached
	emptied, turnedAway bool    // the queue was seen empty; a caller found no room in it
}

type reading struct{ load, latency float64 }

func (r reading) throughput() float64 { return r.load / r.latency }

func newTuner(running int64) *tuner {
	return &tuner{limit: max(firstLimit, 2*running), starting: true, untilProbe: soon}
}

func (t *tuner) setCeiling(ceiling int64) int64 {
	t.ceiling, t.limit = ceiling, min(t.limit, ceiling)
	return t.limit
}

// room returns how many callers may wait, of the configured number.
func (t *tuner) room(configured int64, p priority.Priority) int64 {
	if !t.lasting {
		return configured
	}
	short := t.limit / 4
	if p == priority.High {
		short = max(short, 1)
	}
	return min(configured, short)
}

// observe takes one sample and returns the limit.
func (t *tuner) observe(took time.Duration, timedOut bool, running, waiting int64) int64 {
	r := &t.round
	if r.skip > 0 {
		r.skip--
		return t.limit
	}
	x := math.Log(float64(max(took, time.Microsecond)))
	r.n++
	r.logs += x
	r.squares += x * x
	r.load += float64(min(running+1, t.limit))
	if running+1 >= t.limit {
		r.atLimit++
	}
	r.emptied = r.emptied || waiting == 0
	if timedOut {
		r.timeouts++
	}
	if t.enough() {
		t.conclude(running)
	}
	return t.limit
}

// enough reports whether the round has seen every call in flight once and
// gives a mean that is precise, or is beyond doubt far above the base.
func (t *tuner) enough() bool {
	r := &t.round
	if r.n < max(minSamples, r.load/r.n) {
		return false
	}
	mean := r.logs / r.n
	doubt := math.Sqrt(max(r.squares/r.n-mean*mean, 0) / (r.n - 1))
	switch {
	case doubt <= precision || r.n >= maxSamples:
		return true
	case t.starting && r.n >= 4*minSamples && doubt <= 3*precision:
		return true
	}
	return t.base > 0 && mean-4*doubt > math.Log(2*t.base)
}

func (t *tuner) conclude(running int64) {
	r, old, starting := t.round, t.limit, t.starting
	now := reading{load: r.load / r.n, latency: math.Exp(r.logs / r.n)}
	full := r.atLimit > r.n/3
	var target float64
	switch {
	case r.timeouts >= r.n/2: // latency is cut off by the time limit, and says nothing
		target, t.starting, t.resume, t.before = now.load/2, false, 0, reading{}
	case t.resume > 0:
		target = t.probed(now)
	default:
		target = t.aim(now, full)
	}
	t.limit = int64(min(max(target, 1), float64(t.ceiling)))
	if starting && !t.starting && !r.emptied {
		t.strain += 2 // the queue has stood all through the search for the capacity
	}
	t.judgeOverload(r, float64(t.limit) > headroom*float64(old))

	if full && !t.starting && t.limit > 1 {
		if t.untilProbe--; t.untilProbe <= 0 {
			t.before, t.resume, t.limit = now, t.limit, max(int64(float64(t.limit)*probeShare), 1)
		}
	}
	t.round = round{}
	if change := float64(t.limit) / float64(old); change < 1/unloaded || change > unloaded {
		t.round.skip = running
	}
}

// aim returns the limit that an ordinary round calls for.
func (t *tuner) aim(now reading, full bool) float64 {
	fewer := now.load / t.before.load
	switch {
	case t.base == 0 || t.limit == 1:
		t.base = now.latency
	case fewer < 0.75 && now.latency/t.before.latency > math.Pow(fewer, 0.3):
		// Fewer calls were no faster: the dependency is slower, not fuller.
		t.base, t.starting, t.untilProbe = now.latency, true, soon
	case now.latency < t.base/moved:
		t.base, t.untilProbe = now.latency, soon
	case now.latency < t.base:
		t.base = (t.base + now.latency) / 2
	case !full && now.latency < tolerated*t.base:
		t.base += (now.latency - t.base) / 16
	}
	ratio := now.latency / t.base
	target := now.load/ratio*headroom + 1
	if ratio > headroom {
		t.starting = false
	}
	switch {
	case t.starting:
		target = max(2*now.load, float64(t.limit))
	case ratio <= unloaded:
		target = max(1.5*now.load+1, float64(t.limit))
	case ratio < tolerated && !full:
		target = max(target, float64(t.limit))
	}
	if now.latency > 1.5*t.last { // part of it may be from before the jump: no yardstick
		t.before = reading{}
	} else if target >= float64(t.limit) || fewer < 0.75 || t.before.load == 0 {
		t.before = now
	}
	t.last = now.latency
	return target
}

// probed takes the base from a round under a lowered limit. If that served as
// many calls, or shows that the old base was too high, this one may be too high
// as well, so the next probe comes soon.
func (t *tuner) probed(now reading) float64 {
	target := float64(t.resume)
	t.untilProbe = probeEvery
	if now.latency < t.base/moved || t.limit > 1 && now.throughput() > t.before.throughput()/unloaded {
		target, t.untilProbe = now.load*headroom+1, soon
	}
	t.base, t.resume, t.before = now.latency, 0, reading{}
	return target
}

// judgeOverload decides whether overload is lasting: a queue has stood for two
// rounds while the limit could not grow. It ends when nobody is turned away.
func (t *tuner) judgeOverload(r round, growing bool) {
	if t.lasting && r.turnedAway || !r.emptied && !growing {
		t.strain = min(t.strain+1, 8)
	} else {
		t.strain = max(t.strain-1, 0)
	}
	t.lasting = t.strain >= 2 || t.lasting && t.strain > 0
}
