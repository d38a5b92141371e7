//go:build !race

package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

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
}
