//go:build !race

package sim_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/testutil/sim"
)

// In each of these, protection could only get in the way.
func TestDefaultsDoNoHarm(t *testing.T) {
	quick := working(0, 20*ms, normal)
	oneOfThreeHangs := changed(quick, func(r sim.Request, a *sim.Answer) { a.Hangs = r.Random.IntN(3) == 0 })
	reset := changed(quick, func(r sim.Request, a *sim.Answer) {
		if r.Now%(20*sec) == 0 {
			*a = sim.Answer{Work: 10 * ms, Fails: true}
		}
	})
	mix := changed(working(0, 2*ms, normal), func(r sim.Request, a *sim.Answer) {
		if r.Random.Float64() < []float64{0.05, 0.9, 0.1, 0.6}[r.Now/(30*sec)%4] {
			a.Work *= 400
		}
	})
	burst, spreadBurst := map[time.Duration]int{0: 2000}, map[time.Duration]int{}
	for i := range 500 {
		spreadBurst[time.Duration(i)*ms] = 4
	}

	for _, c := range []struct {
		name string
		sim.Scenario
	}{
		{"35% fail, 5 a second", sim.Scenario{Rate: steady(5), Length: 120 * sec, Server: failing(quick, 0.35)}},
		{"60% fail, 5 a second", sim.Scenario{Rate: steady(5), Length: 120 * sec, Server: failing(quick, 0.6)}},
		{"60% fail, 100 a second", sim.Scenario{Rate: steady(100), Length: 60 * sec, Server: failing(quick, 0.6)}},
		{"90% fail, 100 a second", sim.Scenario{Rate: steady(100), Length: 60 * sec, Server: failing(quick, 0.9)}},
		{"one backend of three hangs, 200 a second", sim.Scenario{Rate: steady(200), Length: 30 * sec, Server: oneOfThreeHangs}},
		{"one backend of three hangs, 1,000 a second", sim.Scenario{Rate: steady(1000), Length: 20 * sec, Server: oneOfThreeHangs}},
		{"50 calls fail together every 20 s", sim.Scenario{
			Rate: steady(5), Length: 80 * sec, Server: reset, Bursts: map[time.Duration]int{0: 50, 20 * sec: 50, 40 * sec: 50, 60 * sec: 50},
		}},
		{"2,000 at once on an unlimited server", sim.Scenario{Rate: steady(20), Length: 5 * sec, Bursts: burst, Server: working(0, 50*ms, normal)}},
		{"2,000 at once on 10 workers", sim.Scenario{Rate: steady(100), Length: 5 * sec, Bursts: burst, Server: working(10, 10*ms, normal)}},
		{"2,000 within half a second on 10 workers", sim.Scenario{Rate: steady(100), Length: 5 * sec, Bursts: spreadBurst, Server: working(10, 10*ms, normal)}},
		{"5,000 a second at 200 ms", sim.Scenario{Rate: jump(0, 5000), Length: 10 * sec, Server: working(0, 200*ms, normal)}},
		{"log-normal latency from the first call", sim.Scenario{
			Rate: jump(0, 500), Length: 30 * sec, Server: working(0, scale(20*ms, math.Exp(1.4*1.4/2)), logNormal(1.4)),
		}},
		{"a mix of 2 ms and 800 ms whose shares jump", sim.Scenario{Rate: steady(300), Length: 120 * sec, Server: mix}},
		{"latency triples for good", sim.Scenario{Rate: steady(500), Length: 20 * sec, Server: slowing(quick, 3, 0)}},
		{"latency triples and half fail", sim.Scenario{Rate: steady(500), Length: 20 * sec, Server: failing(slowing(quick, 3, sec), 0.5)}},
		{"latency and calls triple together", sim.Scenario{Rate: jump(200, 600), Length: 10 * sec, Server: slowing(quick, 3, sec)}},
		{"calls rise to 90% of capacity", sim.Scenario{Rate: jump(100, 360), Length: 60 * sec, Server: working(4, 10*ms, exponential)}},
		{"a quarter hang on busy workers", sim.Scenario{
			Rate: steady(600), Length: 20 * sec, Deadline: 100 * ms,
			Server: changed(working(3, 3*ms, logNormal(1.4)), func(r sim.Request, a *sim.Answer) { a.Hangs = r.Random.IntN(4) == 0 }),
		}},
		{"calls of 20 s triple, and take half as long again", sim.Scenario{
			Rate: jump(20, 60), Length: 300 * sec, Server: slowing(working(0, 20*sec, normal), 1.5, 10*sec),
			Settings: func(s *config.Settings) { s.Timeout.Limit = 2 * time.Minute },
		}},
		{"calls of 1.3 s vary widely from the first call", sim.Scenario{Rate: jump(0, 450), Length: 30 * sec, Server: working(0, 1300*ms, exponential)}},
		{"calls of 1.1 s vary from the first call", sim.Scenario{Rate: jump(0, 1400), Length: 20 * sec, Server: working(0, 1100*ms, logNormal(0.5))}},
		{"latency rises from 100 ms to 1 s at once", sim.Scenario{Rate: steady(2500), Length: 10 * sec, Server: slowing(working(0, 100*ms, normal), 9.6, 24*ms)}},
		{"latency rises from 700 ms to 2.2 s at once", sim.Scenario{Rate: steady(1800), Length: 15 * sec, Server: slowing(working(0, 700*ms, even), 3.1, 90*ms)}},
		{"latency rises from 600 ms to 2.4 s within 2.4 s", sim.Scenario{Rate: steady(400), Length: 20 * sec, Server: slowing(working(0, 600*ms, normal), 4, 2400*ms)}},
		{"latency rises fivefold within 10 s", sim.Scenario{Rate: steady(500), Length: 20 * sec, Server: slowing(working(0, 27*ms, normal), 5, 10*sec)}},
		{"a pause of 0.5 s", sim.Scenario{Rate: steady(500), Length: 10 * sec, Server: paused(quick, 500*ms)}},
		{"a pause of 2 s", sim.Scenario{Rate: steady(500), Length: 10 * sec, Server: paused(quick, 2*sec)}},
		{"a pause of 2 s on 10 workers", sim.Scenario{Rate: steady(500), Length: 10 * sec, Server: paused(working(10, 10*ms, normal), 2*sec)}},
		{"latency rises tenfold within 2 s, from 20 ms", sim.Scenario{Rate: steady(1000), Length: 10 * sec, Server: slowing(quick, 10, 2*sec)}},
		{"latency rises tenfold within 2 s, from 50 ms", sim.Scenario{Rate: steady(500), Length: 10 * sec, Server: slowing(working(0, 50*ms, normal), 10, 2*sec)}},
		{"latency rises tenfold within 2 s, from 100 ms", sim.Scenario{Rate: steady(1000), Length: 10 * sec, Server: slowing(working(0, 100*ms, normal), 10, 2*sec)}},
		{"latency rises tenfold within 2 s, from 200 ms", sim.Scenario{Rate: steady(200), Length: 10 * sec, Server: slowing(working(0, 200*ms, normal), 10, 2*sec)}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.Seed, c.Before = *seed, max(20*sec, c.Length/3)
			share, r := kept(t, c.Scenario)
			t.Logf("%.1f%% of the successes", 100*share)
			assert.GreaterOrEqual(t, share, 0.99, r.Story())
		})
	}
}
