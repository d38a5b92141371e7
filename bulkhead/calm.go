package bulkhead

import (
	"fmt"
	"math"

	"github.com/resilient/resilient/internal/human"
)

// raised is the multiple of the calm latency above which a step's fastest call
// shows that every call is being delayed.
const raised = 1.05

// calm is what the dependency and its callers are like with no queue between them.
type calm struct {
	latency float64 // the mean of successes
	fastest float64 // the mean of the fastest call in a step
	spread  float64 // a success's mean distance from latency, as a share of it
	rate    float64 // of callers; 0 until a whole block has been seen
	share   float64 // of callers, those who succeed
	budget  float64 // how long callers are prepared to wait

	workers float64 // that the dependency seems to have; 0 until it has been overloaded

	blocks int // that have been learned from
	steps  int // that spread has been learned from, up to a bound
	block  totals
	sum    float64 // of the block's latencies
}

// target returns the latency at which to hold an overloaded dependency. The queue
// must be long enough that no worker idles: about half a call for each, more if they
// are two or three, and more if calls vary. It must leave callers half their budget.
func (c *calm) target() float64 {
	few := max(c.workers, 1)
	wanted := c.latency * (1.45 + 0.6*min(max(2*few-3, 0), 1)/few + 1.4*c.spread*min(max(2/math.Sqrt(few), 0.35), 1.4))
	return max(min(wanted, c.budget/2), 1.25*c.latency, c.latency+0.0004)
}

// variation estimates the variance of latencies over their mean squared. The more
// they spread, the more of it lies in a tail that the spread does not show.
func (c *calm) variation() float64 { return c.spread * c.spread * (1 + 2*c.spread) }

// widen takes the variation of a round. A short queue adds little to that, so a
// large one shows a tail that the few calls of calm times had missed.
func (c *calm) widen(variation float64) {
	if variation > 1 {
		c.spread = max(c.spread, min(0.6*math.Sqrt(variation), 1.3))
	}
}

// delayed reports whether even the fastest call of the step was slow.
func (c *calm) delayed(s step) bool {
	bound := raised * c.latency
	if s.successes >= 2*stepSamples {
		bound = min(bound, c.fastest+c.latency/2)
	}
	return c.latency > 0 && s.fastest > bound
}

func (c *calm) roseTo(latency float64) string {
	return fmt.Sprintf("latency rose from %s to %s", human.Duration(seconds(c.latency)), human.Duration(seconds(latency)))
}

func (c *calm) timingOut() string {
	return fmt.Sprintf("calls that usually take %s are timing out", human.Duration(seconds(c.latency)))
}

// sample learns from one call of a calm step.
func (c *calm) sample(took float64) {
	c.steps = min(c.steps+1, 64)
	c.spread += (min(math.Abs(took/c.latency-1), 8) - c.spread) / float64(c.steps)
}

// patience bounds what is taken for a caller's budget, which may be endless.
func (c *calm) patience() float64 { return max(assumedBudget.Seconds(), 10*c.latency) }

// allow learns how long a caller was prepared to wait. Short budgets weigh more.
func (c *calm) allow(budget float64) {
	budget = min(budget, c.patience())
	if c.budget == 0 {
		c.budget = budget
	}
	c.budget = 1 / (1/c.budget + (1/budget-1/c.budget)/8)
}

// add learns from a calm step. Steps are gathered into blocks, and a block lowers
// the latency faster than it raises it, so that a queue that creeps up is not
// taken for the dependency's own time.
func (c *calm) add(s step) {
	if c.latency == 0 && s.successes > 0 {
		// The first step may have begun long before the first call, so no block gets it.
		c.latency, c.fastest, c.share, c.block = max(s.latency, 1e-6), s.fastest, 1, totals{}
		return
	}
	b := &c.block
	b.add(s)
	c.fastest += (s.fastest - c.fastest) / float64(c.steps+1)
	c.sum += s.latency * s.successes
	if b.successes == 0 {
		return
	}
	latency := max(c.sum/b.successes, 1e-6)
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
	// The first block lacks the slowest calls, which have not ended, so it counts little.
	weight := max(0.15, 1/(float64(c.blocks)+0.3))
	switch filling := b.offered-b.ended > 3*math.Sqrt(b.offered); {
	case latency > c.latency:
		c.latency += min(weight, 1) * (latency - c.latency)
	case !filling: // while calls pile up, only the quick ones have ended
		c.latency += min(max(weight, 0.3), 1) * (latency - c.latency)
	}
	c.blocks++
	c.rate += 0.15 * (rate - c.rate)
	c.share += min(max(weight, 0.3), 1) * (share - c.share)
	c.block, c.sum = totals{}, 0
}
