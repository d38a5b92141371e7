//go:build !race

package sim_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/testutil/sim"
)

var draws = flag.Uint64("draws", 8, "how many scenarios of each kind the sweep draws")

// A draw is a random scenario, and what went into it.
type draw struct {
	sim.Scenario
	random *rand.Rand
	rate   float64
	work   time.Duration
	shape  shape
	tail   float64 // the p99 of work with no queue, as a multiple of the mean
	words  []string
}

func (d *draw) note(format string, args ...any) {
	d.words = append(d.words, fmt.Sprintf(format, args...))
}

func (d *draw) String() string { return strings.Join(d.words, ", ") }

// between draws evenly on a logarithmic scale.
func (d *draw) between(least, most float64) float64 {
	return least * math.Pow(most/least, d.random.Float64())
}

func (d *draw) chance(p float64) bool { return d.random.Float64() < p }

// newDraw draws what all scenarios have. The p99 of work is at most slowest.
func newDraw(seed, kind uint64, slowest time.Duration) *draw {
	d := &draw{Scenario: sim.Scenario{Seed: seed}, random: rand.New(rand.NewPCG(seed, kind))}
	shapes := []struct {
		name  string
		shape shape
		tail  float64
	}{
		{"even", even, 1.1}, {"normal", normal, 1.23}, {"exponential", exponential, 4.6},
		{"log-normal 0.5", logNormal(0.5), 2.8}, {"log-normal 1.4", logNormal(1.4), 9.7}, {"two kinds", twoKinds, 7.4},
	}
	s := shapes[d.random.IntN(len(shapes))]
	d.rate, d.shape, d.tail = d.between(1, 5000), s.shape, s.tail
	d.work = scale(sec, d.between(0.001, min(2, slowest.Seconds()/s.tail)))
	d.note("%v %s", d.work.Round(100*time.Microsecond), s.name)
	if deadline := scale(d.work, d.tail*d.between(3, 30)); d.chance(0.4) && deadline < 5*sec {
		d.Deadline = deadline
		d.note("deadline %v", deadline.Round(ms))
	}
	if d.chance(0.3) {
		d.Settings = func(s *config.Settings) { s.Retry.Enabled, s.Retry.Jitter = true, 0 }
		d.note("retry")
	}
	return d
}

// span makes the incident long enough for some thousands of calls, and for the
// work of one call to fit into it a number of times.
func (d *draw) span(rate, turns float64) {
	d.Length = max(20*sec, scale(d.work, turns), scale(sec, min(2000/rate, 600)))
	d.Before = d.Length / 3
}

// harmless draws an incident in which the server has the capacity for all calls.
func harmless(seed uint64) *draw {
	d := newDraw(seed, 1, time.Hour)
	d.span(d.rate, 30)
	d.Rate, d.Server = steady(d.rate), working(0, d.work, d.shape)
	d.note("%.0f/s", d.rate)
	slower := 1.0
	switch d.random.IntN(7) {
	case 0:
		d.Before = 0
		d.note("from the first call")
	case 1, 2:
		share, quickly := 0.9*d.random.Float64(), d.chance(0.5)
		d.Server = changed(failing(d.Server, share), func(_ sim.Request, a *sim.Answer) {
			if a.Fails && quickly {
				a.Work = min(a.Work, ms)
			}
		})
		d.note("%.0f%% fail, quickly: %v", 100*share, quickly)
	case 3:
		share := 0.5 * d.random.Float64()
		d.Server = changed(d.Server, func(r sim.Request, a *sim.Answer) { a.Hangs = r.Random.Float64() < share })
		d.note("%.0f%% hang", 100*share)
	case 4:
		within := scale(sec, d.between(0.01, 10))
		slower = max(min(d.between(1.5, 10), d.budget().Seconds()/2/d.work.Seconds()), 1)
		d.Server = slowing(d.Server, slower, within)
		d.note("%.1f times slower within %v", slower, within.Round(ms))
	case 5:
		d.Server.Pause = scale(sec, d.between(0.1, 2))
		d.note("a pause of %v", d.Server.Pause.Round(ms))
	case 6:
		by := d.between(1.5, 10)
		d.Rate = jump(d.rate/by, d.rate)
		d.note("%.1f times the calls", by)
	}
	if d.chance(0.5) {
		d.Server.Workers = int(math.Ceil(d.rate * d.work.Seconds() * slower / (0.1 + 0.6*d.random.Float64())))
		d.note("%d workers", d.Server.Workers)
		d.mayShed()
	}
	return d
}

func (d *draw) budget() time.Duration {
	if d.Deadline > 0 {
		return d.Deadline
	}
	return 5 * sec
}

func (d *draw) mayShed() {
	if d.chance(0.3) {
		d.Server.Sheds = int(float64(d.Server.Workers) * d.between(2, 20))
		d.note("sheds at %d", d.Server.Sheds)
	}
}

// overloading draws an incident in which callers want far more than the server can do.
func overloading(seed uint64) *draw {
	d := newDraw(seed, 2, 2500*ms)
	load := d.between(2, 10)
	workers := max(int(min(d.between(2, 200), 2500*d.work.Seconds())), 2)
	capacity := float64(workers) / d.work.Seconds()
	load = max(min(load, 5000/capacity), 2)
	d.span(capacity, 100)
	d.Rate, d.Server = jump(capacity*d.between(0.1, 0.7), load*capacity), working(workers, d.work, d.shape)
	d.note("%d workers, %.1f times their %.0f/s", workers, load, capacity)
	d.mayShed()
	if d.chance(0.3) {
		share, healthy := 0.3*d.random.Float64(), d.Server.Answer
		d.Server.Answer = func(r sim.Request) sim.Answer {
			a := healthy(r)
			a.Fails = r.Random.Float64() < share
			return a
		}
		d.note("%.0f%% fail", 100*share)
	}
	return d
}

func TestSweepDoesNoHarm(t *testing.T)                { sweepForHarm(t, harmless) }
func TestSweepDoesNoHarmToUnevenCallers(t *testing.T) { sweepForHarm(t, uneven) }

func sweepForHarm(t *testing.T, next func(seed uint64) *draw) {
	for n := *seed; n < *seed+*draws; n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			d := next(n)
			share, r := kept(t, d.Scenario)
			t.Logf("%.1f%% of the successes: %v", 100*share, d)
			assert.GreaterOrEqual(t, share, 0.99, r.Story())
		})
	}
}

func TestSweepHoldsOverload(t *testing.T) {
	for n := *seed; n < *seed+*draws; n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			d := overloading(n)
			r := d.Run(t)
			share, p99 := r.Served, steadyP99(r, d.Scenario).Seconds()/d.work.Seconds()/d.tail
			t.Logf("%.1f%% of capacity, %.2f times the p99: %v", 100*share, p99, d)
			assert.GreaterOrEqual(t, share, 0.95, r.Story())
			assert.LessOrEqual(t, p99, 2.5, r.Story())
		})
	}
}
