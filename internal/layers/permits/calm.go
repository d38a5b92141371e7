package permits

import "math"

// calm is what the dependency and its callers are like with no queue between them.
type calm struct {
	latency float64 // the mean of successes
	fastest float64 // the mean of the fastest call in a step
	spread  float64 // their mean distance from it, as a share of it
	rate    float64 // of callers; 0 until a whole block has been seen
	share   float64 // of callers, those who succeed
	budget  float64 // how long callers are prepared to wait

	steps int // that spread and budget have been learned from, up to a bound
	block struct{ seconds, offered, ended, successes, sum float64 }
}

// target returns the latency at which to hold an overloaded dependency. The queue
// must be long enough that no worker idles, and longer if calls vary.
func (c *calm) target() float64 {
	wanted := c.latency * (1.5 + 1.4*c.spread)
	return max(min(wanted, c.budget/2), 1.25*c.latency, c.latency+0.0004)
}

// delayed reports whether even the fastest call of the step was slow.
func (c *calm) delayed(s step) bool {
	bound := raised * c.latency
	if s.successes >= 2*stepSamples {
		bound = min(bound, c.fastest+c.latency/2)
	}
	return c.latency > 0 && s.fastest > bound
}

// sample learns from one call of a calm step.
func (c *calm) sample(took float64) {
	c.steps = min(c.steps+1, 64)
	c.spread += (min(math.Abs(took/c.latency-1), 8) - c.spread) / float64(c.steps)
}

// allow learns how long a caller was prepared to wait. Short budgets weigh more.
func (c *calm) allow(budget float64) {
	if c.budget == 0 {
		c.budget = budget
	}
	c.budget = 1 / (1/c.budget + (1/budget-1/c.budget)/8)
}

// add learns from a calm step. Steps are gathered into blocks, and a block lowers
// the latency faster than it raises it, so that a queue that creeps up is not
// taken for the dependency's own time.
func (c *calm) add(s step) {
	b := &c.block
	b.seconds += s.seconds
	b.offered += s.offered
	b.ended += s.ended
	b.successes += s.successes
	c.fastest += (s.fastest - c.fastest) / float64(c.steps+1)
	b.sum += s.latency * s.successes
	if b.successes == 0 {
		return
	}
	latency := max(b.sum/b.successes, 1e-6)
	if c.rate == 0 {
		c.latency, c.share = latency, 1
	}
	if b.seconds < max(1, 4*latency) || b.successes < 64 && b.seconds < 10 {
		return
	}
	rate, share := b.offered/b.seconds, min(b.successes/max(b.ended, 1), 1)
	if c.rate == 0 {
		c.rate = rate
	}
	weight := 0.15
	if latency < c.latency {
		weight = 0.3
	}
	c.latency += weight * (latency - c.latency)
	c.rate += 0.15 * (rate - c.rate)
	c.share += 0.3 * (share - c.share)
	c.block = calm{}.block
}
