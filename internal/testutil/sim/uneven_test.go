//go:build !race

package sim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/testutil/sim"
)

// stalled lets the callers run and stand still by turns, from the onset.
func stalled(s sim.Scenario, runs, stands time.Duration, shape shape) sim.Scenario {
	random := rand.New(rand.NewPCG(s.Seed, 3))
	for t := time.Duration(0); t < s.Length; t += scale(runs, shape(random)) {
		until := t + scale(stands, shape(random))
		s.Stalls, t = append(s.Stalls, sim.Stall{From: t, Until: until}), until
	}
	return s
}

// grouping says how calls come together.
type grouping struct {
	every  time.Duration
	shape  shape   // of the time between two groups
	spread float64 // how long a group takes to come, as a share of every
}

// grouped adds calls at a rate from the onset, which come in groups.
func grouped(s sim.Scenario, rate float64, g grouping) sim.Scenario {
	random := rand.New(rand.NewPCG(s.Seed, 4))
	s.Bursts = map[time.Duration]int{}
	for t := time.Duration(0); t < s.Length; t += scale(g.every, g.shape(random)) {
		for range int(math.Ceil(rate * g.every.Seconds())) {
			s.Bursts[t+scale(g.every, g.spread*random.Float64())]++
		}
	}
	return s
}

// A container at its CPU quota, or a machine with busy neighbours, makes a healthy
// dependency look slow. Fewer calls would not make it quicker.
func TestCallersShortOfCPULoseNothing(t *testing.T) {
	for _, cpu := range []struct {
		runs, stands time.Duration
		shape        shape
	}{{20 * ms, 80 * ms, even}, {10 * ms, 100 * ms, exponential}, {30 * ms, 300 * ms, exponential}} {
		for _, c := range []struct {
			rate float64
			work time.Duration
		}{{300, 20 * ms}, {2000, 20 * ms}, {2000, 200 * ms}} {
			t.Run(fmt.Sprintf("%v of %v, %v a second at %v", cpu.runs, cpu.runs+cpu.stands, c.rate, c.work), func(t *testing.T) {
				s := sim.Scenario{Seed: *seed, Before: 5 * sec, Length: 20 * sec, Rate: steady(c.rate), Server: working(0, c.work, normal)}
				share, r := kept(t, stalled(s, cpu.runs, cpu.stands, cpu.shape))
				t.Logf("%.1f%% of the successes", 100*share)
				assert.GreaterOrEqual(t, share, 0.99, r.Story())
			})
		}
	}
}

// eachGrouping runs test with groups that add a share of a server's capacity to a tenth of it.
func eachGrouping(t *testing.T, load float64, groupings map[string]grouping, test func(*testing.T, sim.Scenario)) {
	for workers, work := range map[int]time.Duration{10: 10 * ms, 20: 200 * ms} {
		for name, g := range groupings {
			t.Run(fmt.Sprintf("%d at %v, %s", workers, work, name), func(t *testing.T) {
				capacity := float64(workers) / work.Seconds()
				s := sim.Scenario{Seed: *seed, Before: 10 * sec, Length: 30 * sec, Rate: steady(capacity / 10), Server: working(workers, work, normal)}
				test(t, grouped(s, load*capacity, g))
			})
		}
	}
}

func TestCallsThatComeInGroupsLoseNothing(t *testing.T) {
	eachGrouping(t, 0.6, map[string]grouping{
		"about every 300 ms, over 60 ms": {300 * ms, exponential, 0.2},
		"about every second":             {sec, exponential, 0},
		"about every 2 s":                {2 * sec, exponential, 0},
	}, func(t *testing.T, s sim.Scenario) {
		share, r := kept(t, s)
		t.Logf("%.1f%% of the successes", 100*share)
		assert.GreaterOrEqual(t, share, 0.99, r.Story())
	})
}

func TestOverloadThatComesInGroupsIsHeldAtCapacity(t *testing.T) {
	eachGrouping(t, 3, map[string]grouping{
		"every 50 ms":               {50 * ms, even, 0},
		"about every 50 ms":         {50 * ms, exponential, 0},
		"every 300 ms":              {300 * ms, even, 0},
		"every second, over 200 ms": {sec, even, 0.2},
	}, func(t *testing.T, s sim.Scenario) {
		r := s.Run(t)
		t.Logf("%.1f%% of capacity; steady p99 %v", 100*r.Served, p99From(r, 10*sec).Round(ms))
		assert.GreaterOrEqual(t, r.Served, 0.95, r.Story())
	})
}

func TestOverloadInRareGroupsKeepsMostOfTheCapacity(t *testing.T) {
	for every, floor := range map[time.Duration]float64{sec: 0.75, 2 * sec: 0.3} {
		eachGrouping(t, 3, map[string]grouping{fmt.Sprint("about every ", every): {every, exponential, 0}}, func(t *testing.T, s sim.Scenario) {
			r := s.Run(t)
			t.Logf("%.1f%% of capacity", 100*r.Served)
			assert.GreaterOrEqual(t, r.Served, floor, r.Story())
		})
	}
}

// uneven draws callers who come in groups, or are short of CPU, to a server that
// has the capacity for all of them.
func uneven(seed uint64) *draw {
	d := newDraw(seed, 3, time.Hour)
	d.span(d.rate, 30)
	d.Rate, d.Server = steady(d.rate), working(0, d.work, d.shape)
	d.note("%.0f/s", d.rate)
	every, shape := scale(d.budget(), d.between(0.005, 0.15)), even
	if d.chance(0.6) {
		shape = exponential
		d.note("at random")
	}
	if d.chance(0.5) {
		runs := scale(every, d.between(0.05, 1))
		d.Scenario = stalled(d.Scenario, runs, every, shape)
		d.note("they run for %v and stand still for %v", runs.Round(ms), every.Round(ms))
	} else {
		every = max(every, scale(sec, 2/d.rate))
		spread := max(d.random.Float64()-0.5, 0)
		d.Rate = jump(d.rate, d.rate/10)
		d.Scenario = grouped(d.Scenario, 0.9*d.rate, grouping{every, shape, spread})
		d.note("in groups every %v, over %v", every.Round(ms), scale(every, spread).Round(ms))
	}
	if d.chance(0.6) {
		d.Server.Workers = int(math.Ceil(d.rate * d.work.Seconds() / (0.1 + 0.6*d.random.Float64())))
		d.note("%d workers", d.Server.Workers)
	}
	return d
}
