//go:build !race

package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/testutil/sim"
)

// crowdable is 10 workers at 10 ms, slowed by 0.5% for each call held beyond 20.
func crowdable() sim.Server {
	return changed(working(10, 10*ms, normal), func(r sim.Request, a *sim.Answer) {
		a.Work = scale(a.Work, 1+0.005*float64(max(r.Held-20, 0)))
	})
}

// recovery returns how long after from the last second began in which fewer than
// 95% of the calls succeeded within 100 ms.
func recovery(r sim.Result, from, until time.Duration) (after time.Duration) {
	for t := from; t < until; t += sec {
		calls := r.Calls.Between(t, t+sec)
		good := calls.Where(func(c sim.Call) bool { return c.Succeeded && c.Took < 100*ms })
		if len(good) < len(calls)*95/100 {
			after = t + sec - from
		}
	}
	return after
}

func TestACrowdedServerRecoversFromAStall(t *testing.T) {
	s := sim.Scenario{Seed: *seed, Before: 20 * sec, Length: 20 * sec, Rate: steady(800), Server: paused(crowdable(), 5*sec)}
	r := s.Run(t)
	after := recovery(r, 5*sec, s.Length)
	t.Logf("recovered within %v", after)
	assert.LessOrEqual(t, after, 3*sec, r.Story())
}

func TestACrowdedServerRecoversFromAStallThatFailsNobody(t *testing.T) {
	s := sim.Scenario{Seed: *seed, Before: 10 * sec, Length: 20 * sec, Rate: steady(800), Server: paused(crowdable(), 4*sec)}
	r := s.Run(t)
	share := r.Calls.Between(7*sec, forever).Shares()[""]
	t.Logf("%.1f%% succeed from 3 s after", 100*share)
	assert.GreaterOrEqual(t, share, 0.99, r.Story())
}

func TestFewCallsAreSentIntoASilence(t *testing.T) {
	for _, rate := range []float64{50, 200, 2000} {
		hung := changed(working(0, 20*ms, normal), func(r sim.Request, a *sim.Answer) { a.Hangs = r.Now < 12*sec })
		s := sim.Scenario{Seed: *seed, Before: 5 * sec, Length: 20 * sec, Rate: steady(rate), Server: hung}
		for _, circuit := range []bool{true, false} {
			s.Settings = func(c *config.Settings) { c.Circuit.Enabled = circuit }
			r := s.Run(t)
			during := r.Calls.Between(0, 7*sec)
			sent := len(during) - len(during.Unsent())
			t.Logf("%v a second, circuit %v: %d sent", rate, circuit, sent)
			assert.LessOrEqual(t, sent, int(2*rate)+100, r.Story())
			assert.Less(t, r.Calls.Between(5500*ms, 7*sec).Unsent().P99(), 100*ms, "refusals are quick")
			assert.Zero(t, len(r.Calls.Between(18*sec, forever).Unsent()), r.Story())
		}
	}
}

// The speed that it had before the outage would let its queue grow far past the time
// limit. A bare client never sees it recover.
func TestACrowdedServerComesBackCold(t *testing.T) {
	warm := 0
	server := changed(down(crowdable(), 22*sec), func(r sim.Request, a *sim.Answer) {
		if r.Now >= 22*sec && warm < 1000 {
			warm++
			a.Work *= 5
		}
	})
	s := sim.Scenario{Seed: *seed, Before: 20 * sec, Length: 45 * sec, Rate: steady(800), Server: server}
	r := s.Run(t)
	after := recovery(r, 22*sec, s.Length)
	t.Logf("recovered within %v", after)
	assert.LessOrEqual(t, after, 12*sec, r.Story())

	warm = 0
	assert.Equal(t, s.Length-22*sec, recovery(s.Unprotected().Run(t), 22*sec, s.Length))
}
