//go:build !race

package sim_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/testutil/sim"
)

// mostCalls bounds the calls of a draw, and so its cost.
const mostCalls = 50_000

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
	if d.chance(0.25) {
		// Everything is slower, under a longer time limit.
		by := d.between(2, 360)
		d.Limit, d.rate, d.work = scale(5*sec, by), d.rate/math.Sqrt(by), scale(d.work, d.between(1, by))
		d.note("in fact %v, limit %v", d.work.Round(ms), d.Limit.Round(sec))
	}
	if deadline := scale(d.work, d.tail*d.between(3, 30)); d.chance(0.4) && deadline < d.budget() {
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
	d.rate = min(d.rate, mostCalls/d.Length.Seconds())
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
		d.mayPool()
	}
	return d
}

func (d *draw) budget() time.Duration {
	return cmp.Or(d.Deadline, d.Limit, 5*sec)
}

func (d *draw) mayPool() {
	if d.Server.Pool = d.chance(0.3); d.Server.Pool {
		d.note("a pool")
	}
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
	d.Length = max(6*d.budget(), 20*sec, 100*d.work)
	d.Before = d.Length / 3
	most := 2 * mostCalls / d.Length.Seconds() // calls a second
	d.work = max(d.work, scale(sec, 4/most))
	workers := max(int(min(d.between(2, 200), most/2*d.work.Seconds())), 2)
	capacity := float64(workers) / d.work.Seconds()
	load = max(min(load, most/capacity), 2)
	d.Rate, d.Server = jump(capacity*d.between(0.1, 0.7), load*capacity), working(workers, d.work, d.shape)
	d.note("%d workers at %v, %.1f times their %.1f/s", workers, d.work.Round(ms/10), load, capacity)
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

// serving gives the draw a server with workers, and returns its capacity.
func (d *draw) serving(length time.Duration) float64 {
	d.Length, d.Before = length, length/3
	most := mostCalls / length.Seconds() / 2
	d.work = max(d.work, scale(sec, 2/most))
	workers := max(int(min(d.between(2, 100), most*d.work.Seconds())), 2)
	d.Server = working(workers, d.work, d.shape)
	d.note("%d workers at %v", workers, d.work.Round(ms/10))
	d.mayPool()
	return float64(workers) / d.work.Seconds()
}

// mixed draws a backlog that could be served in time, and several kinds of caller.
func mixed(seed uint64) *draw {
	d := newDraw(seed, 4, sec)
	capacity, usual := d.serving(max(4*d.budget(), 10*sec)), d.between(0.05, 0.6)
	d.Rate = steady(usual * capacity)
	wait := scale(d.budget(), 0.1+0.7*d.random.Float64())
	backlog := min(wait.Seconds()*capacity, 5000)
	d.note("%.0f%% load, a wait of %v", 100*usual, wait.Round(ms))
	switch d.random.IntN(4) {
	case 0, 1:
		workers := sim.Callers{Kind: "workers", Workers: int(backlog*(1-usual)) + 1, Deadline: d.Deadline}
		d.Others = append(d.Others, workers)
		d.note("%d workers call", workers.Workers)
	case 2:
		load := d.between(1.2, 5)
		d.Rate = spike(usual*capacity, load*capacity, scale(sec, backlog/capacity/(load-1)))
		d.note("a spike of %.1f times", load)
	case 3:
		by := d.between(1.3, 4) / usual
		d.Server = slowerFor(d.Server, by, scale(sec, backlog/capacity/by/(usual-1/by)))
		d.note("%.1f times slower for a while", by)
	}
	if d.chance(0.3) {
		rate := capacity * d.between(0.01, 0.5)
		d.Others = append(d.Others, sim.Callers{Kind: "cheap", Rate: steady(rate), Deadline: d.Deadline, Route: new(working(0, d.work/10, normal))})
		d.note("a cheap route at %.1f/s", rate)
	}
	if d.chance(0.3) {
		hasty := sim.Callers{Kind: "hasty", Rate: steady(capacity / 20), Deadline: scale(d.budget(), d.between(0.1, 1))}
		if d.chance(0.5) {
			hasty.Deadline, hasty.Patience = 0, hasty.Deadline
		}
		d.Others = append(d.Others, hasty)
		d.note("some allow %v", (hasty.Deadline + hasty.Patience).Round(ms))
	}
	return d
}

// several draws endpoints, of which some go wrong and the others can serve all calls.
func several(seed uint64) *draw {
	d := newDraw(seed, 5, sec)
	d.span(d.rate, 30)
	d.rate /= 4
	d.Rate = steady(d.rate)
	d.note("%.1f/s", d.rate)
	if d.chance(0.3) {
		d.Others = []sim.Callers{{Kind: "workers", Workers: int(d.rate*d.work.Seconds()) + 1, Rest: scale(sec, 1/d.rate), Deadline: d.Deadline}}
		d.note("and workers")
	}
	count := 2 + d.random.IntN(3)
	healthy := d.random.IntN(count)
	for i := range count {
		e, fault := sim.Endpoint{Name: fmt.Sprint("e", i), Rank: d.random.IntN(2), Server: working(0, d.work, d.shape)}, "well"
		switch kind := d.random.IntN(5); {
		case i == healthy:
		case kind == 0:
			e.Server, fault = down(e.Server, d.Length/2), "down"
		case kind == 1:
			e.Server, fault = changed(e.Server, func(_ sim.Request, a *sim.Answer) { a.Hangs = true }), "hung"
		case kind == 2:
			e.Server, fault = failing(e.Server, 0.5), "flaky"
		case kind == 3:
			e.Server.Workers, fault = int(d.rate*d.work.Seconds()/4)+1, "small"
		}
		d.Endpoints = append(d.Endpoints, e)
		d.note("rank %d %s", e.Rank, fault)
	}
	return d
}
