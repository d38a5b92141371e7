//go:build !race

package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/testutil/sim"
)

func batch(workers, items int) []sim.Callers {
	return []sim.Callers{{Kind: "batch", Workers: workers, Items: items}}
}

// slowerFor makes the server's work a multiple for a time.
func slowerFor(s sim.Server, by float64, length time.Duration) sim.Server {
	return changed(s, func(r sim.Request, a *sim.Answer) {
		if r.Now < length {
			a.Work = scale(a.Work, by)
		}
	})
}

// slowCalls is a server with no bound, whose calls go from 50 ms to a range of times.
func slowCalls(least, most time.Duration) sim.Server {
	return changed(working(0, 50*ms, normal), func(r sim.Request, a *sim.Answer) { a.Work = least + scale(most-least, r.Random.Float64()) })
}

// In each of these a queue forms, and all who wait in it are served in time.
func TestABacklogThatPassesLosesNothing(t *testing.T) {
	tenAt10, poolOfTen := working(10, 10*ms, normal), pool(working(10, 20*ms, normal))
	cold := changed(tenAt10, func(r sim.Request, a *sim.Answer) { a.Work = scale(a.Work, max(5-4*r.Now.Seconds()/6, 1)) })
	cheap := func(rate float64) []sim.Callers {
		return []sim.Callers{{Kind: "cheap", Rate: steady(rate), Route: new(working(0, 2*ms, normal))}}
	}
	for _, c := range []struct {
		name string
		sim.Scenario
	}{
		{"a batch by 50 workers", sim.Scenario{Rate: steady(100), Length: 15 * sec, Others: batch(50, 10000), Server: tenAt10}},
		{"a batch by 200 workers", sim.Scenario{Rate: steady(100), Length: 15 * sec, Others: batch(200, 10000), Server: tenAt10}},
		{"200 workers on a server that is 4 times slower for 5 s", sim.Scenario{
			Length: 15 * sec, Others: []sim.Callers{{Kind: "batch", Workers: 200, From: -5 * sec}}, Server: slowerFor(working(20, 20*ms, normal), 4, 5*sec),
		}},
		{"quiet callers beside 300 workers", sim.Scenario{Rate: steady(225), Length: 20 * sec, Others: batch(300, 0), Server: working(10, 20*ms, normal)}},
		{"300 workers on 10 at 100 ms", sim.Scenario{Length: 60 * sec, Others: batch(300, 0), Server: working(10, 100*ms, exponential)}},
		{"300 workers and others, whose calls take up to 4.6 s", sim.Scenario{Rate: steady(30), Length: 60 * sec, Others: batch(300, 0), Server: working(10, 100*ms, normal)}},
		{"a pool gets 1.2 times its capacity for 10 s", sim.Scenario{Rate: spike(300, 600, 10*sec), Length: 20 * sec, Server: poolOfTen}},
		{"a pool gets 1.5 times for 5 s", sim.Scenario{Rate: spike(300, 750, 5*sec), Length: 15 * sec, Server: poolOfTen}},
		{"a pool gets 2 times for 3 s", sim.Scenario{Rate: spike(300, 1000, 3*sec), Length: 15 * sec, Server: poolOfTen}},
		{"a pool gets 3 times for 2 s", sim.Scenario{Rate: spike(300, 1500, 2*sec), Length: 15 * sec, Server: poolOfTen}},
		{"a pool is 3 times slower for 6 s", sim.Scenario{Rate: steady(300), Length: 15 * sec, Server: slowerFor(poolOfTen, 3, 6*sec)}},
		{"a cache goes cold", sim.Scenario{Rate: steady(600), Length: 15 * sec, Server: cold}},
		{"a cheap route at 100 a second beside an overloaded one", sim.Scenario{Rate: jump(100, 600), Length: 30 * sec, Others: cheap(100), Server: working(4, 20*ms, normal)}},
		{"a cheap route at 5 a second beside an overloaded one", sim.Scenario{Rate: jump(100, 600), Length: 30 * sec, Others: cheap(5), Server: working(4, 20*ms, normal)}},
		{"calls go from 50 ms to between 2 and 20 s", sim.Scenario{Rate: steady(20), Length: 300 * sec, Limit: 120 * sec, Server: slowCalls(2*sec, 20*sec)}},
		{"calls go from 50 ms to 20 s", sim.Scenario{Rate: steady(20), Length: 300 * sec, Limit: 120 * sec, Server: slowCalls(19*sec, 20*sec)}},
		{"calls go from 50 ms to 3.5 s", sim.Scenario{Rate: steady(100), Length: 30 * sec, Server: slowCalls(3400*ms, 3500*ms)}},
		{"calls take 4.5 s from the first", sim.Scenario{Rate: jump(0, 500), Length: 20 * sec, Server: slowCalls(4400*ms, 4500*ms)}},
		{"calls go from 50 ms to 4.3 s within 20 s", sim.Scenario{Rate: steady(100), Length: 60 * sec, Server: slowing(working(0, 50*ms, even), 86, 20*sec)}},
		{"calls go from 50 ms to 20 s, of the 25 s that callers allow", sim.Scenario{Rate: steady(20), Length: 300 * sec, Limit: 25 * sec, Server: slowCalls(20*sec, 20*sec)}},
		{"a pause of 3 s", sim.Scenario{Rate: steady(500), Length: 3 * sec, Server: paused(working(0, 20*ms, normal), 3*sec)}},
		{"a pause of 4 s", sim.Scenario{Rate: steady(500), Length: 4 * sec, Server: paused(working(0, 20*ms, normal), 4*sec)}},
		{"a pause of 4 s on 10 workers", sim.Scenario{Rate: steady(500), Length: 10 * sec, Server: paused(tenAt10, 4*sec)}},
		{"a spike with no deadline", sim.Scenario{Rate: spike(300, 1500, 8*sec), Length: 20 * sec, Limit: sim.NoLimit, Server: poolOfTen}},
		{"a spike under a limit of 30 minutes", sim.Scenario{Rate: spike(300, 1500, 8*sec), Length: 20 * sec, Limit: 30 * time.Minute, Server: poolOfTen}},
		{"a tenth of the callers give up after 50 ms", sim.Scenario{
			Rate: spike(300, 1000, 3*sec), Length: 15 * sec, Limit: sim.NoLimit, Server: poolOfTen,
			Others: []sim.Callers{{Kind: "hasty", Rate: steady(40), Patience: 50 * ms}},
		}},
		{"a batch beside callers who allow 100 ms", sim.Scenario{Rate: steady(700), Deadline: 100 * ms, Length: 15 * sec, Others: batch(200, 0), Server: tenAt10}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.Seed, c.Before = *seed, 10*sec
			share, r := kept(t, c.Scenario)
			t.Logf("%.1f%% of the successes", 100*share)
			assert.GreaterOrEqual(t, share, 0.99, r.Story())
		})
	}
}

// At first these cannot be told from a stall or an overload, so callers are held, and
// some of them too long. That must cost no more than a few time limits, once.
func TestADependencyThatBecomesNearlyTooSlowIsSoonLeftAlone(t *testing.T) {
	for name, s := range map[string]sim.Scenario{
		"4.3 s at once":                    {Rate: steady(100), Server: slowCalls(4200*ms, 4400*ms)},
		"4.3 s at once, at 1,000 a second": {Rate: steady(1000), Server: slowCalls(4200*ms, 4400*ms)},
		"3.3 s within 2 s":                 {Rate: steady(100), Server: slowing(working(0, 50*ms, even), 66, 2*sec)},
	} {
		t.Run(name, func(t *testing.T) {
			s.Seed, s.Before, s.Length = *seed, 10*sec, 40*sec
			r := s.Run(t)
			t.Logf("%.1f%% succeed", 100*r.Calls.Between(0, forever).Shares()[""])
			assert.GreaterOrEqual(t, r.Calls.Between(20*sec, forever).Shares()[""], 0.99, r.Story())
		})
	}
}

// Requests to a language model: bursts and quiet spells, and times that vary widely.
func TestBurstsOfLongCallsOnAPoolLoseNothing(t *testing.T) {
	for _, workers := range []int{10, 16} {
		s := sim.Scenario{Seed: *seed, Length: 30 * time.Minute, Limit: time.Minute, Server: pool(working(workers, 1250*ms, logNormal(1)))}
		s.Rate = func(t time.Duration) float64 { return []float64{0.5, 2, 12, 0.1, 4, 0.1}[t/(40*sec)%6] }
		share, r := kept(t, s)
		assert.GreaterOrEqual(t, share, 0.99, r.Story())
	}
}
