package bulkhead

import (
	"math"
	"time"
)

// A round gathers samples under one limit. After the limit has moved, it first
// lets things settle: the calls that run must fit the limit, and then be replaced
// once. Until then, latency and load belong to different limits.
type round struct {
	unsettled bool
	fitAt     time.Duration // when the calls first fitted the limit; 0 until then
	skipped   float64       // successes since then

	began               time.Duration // of the samples
	n, timeouts         float64
	sum, squares, loads float64
	successes           float64 // all since the last round, skipped or not
}

// A reading is what a round found. By Little's law, flow is load over latency.
// It is steadier than rate, the successes a second that were counted, but calls
// that fail slowly add to it.
type reading struct{ load, latency, flow, rate, doubt float64 }

// unsettle drops the samples so far.
func (r *round) unsettle() { *r = round{unsettled: true, successes: r.successes} }

// add takes a sample. load is the calls that ran, this one too.
func (r *round) add(s sample, load, limit int64, c *calm) {
	if !s.TimedOut {
		r.successes++
	}
	if load > limit && !r.unsettled {
		r.unsettle()
	}
	switch {
	case r.unsettled && (r.fitAt == 0 || load > limit):
		r.fitAt, r.skipped = 0, 0
		if load <= limit+1 {
			r.fitAt = s.Now
		}
	case s.TimedOut:
		if s.Now-s.Took >= r.fitAt {
			r.timeouts++
		}
	case r.unsettled:
		r.skipped++
		r.unsettled = s.Now-s.Took < r.fitAt || r.skipped < float64(load)*c.share || (s.Now-r.fitAt).Seconds() < c.latency*c.variation()
		r.began = s.Now
	case s.Now-s.Took < r.fitAt && s.Took.Seconds() > 3*c.target(): // it waited under the earlier limit, and was overtaken
	default:
		took := max(s.Took, time.Microsecond).Seconds()
		r.n++
		r.sum += took
		r.squares += took * took
		r.loads += float64(load)
	}
}

// variation returns the variance of the latencies over their mean squared.
func (r *round) variation() float64 { return r.squares*r.n/(r.sum*r.sum) - 1 }

// doubt returns the variance of the round's mean latency, over its square. Few
// samples cannot show it, so it is at least what calm times suggest.
func (r *round) doubt(c *calm) float64 {
	return max(r.variation(), c.variation()) / r.n
}

// complete reports whether the round has seen every permit used once, and either
// gives a mean that is precise or has lasted long. A dip costs throughput, so it is hurried.
func (r *round) complete(c *calm, limit int64, hurried bool, now time.Duration) bool {
	if r.n == 0 {
		return r.skipped == 0 && r.timeouts >= float64(max(limit, 2))
	}
	lasted := (now - r.began).Seconds()
	if r.n < max(2, r.loads/r.n*c.share) || lasted < c.latency*c.variation() {
		return false
	}
	if hurried {
		return lasted > 0.06 && (r.doubt(c) < 0.015 || r.n >= stepSamples && lasted > 3*max(r.sum/r.n, c.latency))
	}
	return r.n >= stepSamples && (r.doubt(c) < 0.005 || lasted > max(8*r.sum/r.n, 0.1))
}

func (r *round) reading(c *calm, now time.Duration) reading {
	load, latency := r.loads/r.n, r.sum/r.n
	return reading{load: load, latency: latency, flow: load / latency, rate: r.n / max((now-r.began).Seconds(), latency/2), doubt: r.doubt(c)}
}

// fell reports whether fewer calls were served than in an earlier reading, by both
// measures and beyond their doubt.
func (r reading) fell(from reading, to float64) bool {
	to /= 1 + math.Sqrt(r.doubt+from.doubt)
	return r.flow < to*from.flow && r.rate < (to+0.15)*from.rate
}
