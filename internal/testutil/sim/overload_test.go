//go:build !race

package sim_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/sim"
)

// settled returns when latency must be low: after two time limits, or after one and
// the time that a slight overload takes to make bare callers fail.
func settled(load float64, budget time.Duration) time.Duration {
	if load >= 1.5 {
		return 2 * budget
	}
	return budget + scale(budget, 1/(load-1))
}

func TestOverloadIsHeldAtCapacity(t *testing.T) {
	for _, c := range []struct {
		name    string
		load    float64
		workers int
		work    time.Duration
		shape   shape
		tail    float64 // the time that the p99 is measured in, as a multiple of work
	}{
		{"3 times 10 at 10 ms", 3, 10, 10 * ms, normal, 1},
		{"3 times 4 at 200 ms", 3, 4, 200 * ms, normal, 1},
		{"3 times 50 at 1 s", 3, 50, sec, normal, 1},
		{"3 times 10 at 10 ms, exponential", 3, 10, 10 * ms, exponential, math.Log(100)},
		{"3 times 4 at 200 ms, exponential", 3, 4, 200 * ms, exponential, math.Log(100)},
		{"3 times 50 at 1 s, exponential", 3, 50, sec, exponential, math.Log(100)},
		{"1.5 times 10 at 10 ms", 1.5, 10, 10 * ms, normal, 1},
		{"1.15 times 10 at 10 ms", 1.15, 10, 10 * ms, normal, 1},
		{"10 times 4 at 200 ms", 10, 4, 200 * ms, normal, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			capacity := float64(c.workers) / c.work.Seconds()
			s := sim.Scenario{
				Seed: *seed, Before: 20 * sec, Length: min(3000*c.work, 60*sec) + 2*(settled(c.load, 5*sec)-10*sec),
				Rate: jump(capacity/2, c.load*capacity), Server: working(c.workers, c.work, c.shape),
			}
			r := s.Run(t)
			share, p99 := r.Served, p99From(r, settled(c.load, 5*sec))
			t.Logf("%.1f%% of capacity; steady p99 %v; p99 %v\n%s", 100*share, p99.Round(ms), r.Calls.Between(0, s.Length).Successes().P99().Round(ms), r.Story())
			if c.tail > 1 && c.work == sec { // a call in 150 would be late with no queue at all
				assert.GreaterOrEqual(t, share, 0.9)
			} else {
				assert.GreaterOrEqual(t, share, 0.95)
			}
			assert.LessOrEqual(t, p99, scale(c.work, 2.5*c.tail))
		})
	}
}

func TestAFleetSharesAnOverloadedServer(t *testing.T) {
	const processes = 20
	for name, s := range map[string]sim.Scenario{
		"together":       {Before: 20 * sec, Length: 30 * sec, Rate: jump(25, 150)},
		"a second apart": {Before: 20 * sec, Length: 30 * sec, Rate: steady(150), JoinEvery: sec},
	} {
		t.Run(name, func(t *testing.T) {
			s.Seed, s.Processes, s.Server = *seed, processes, working(10, 10*ms, normal)
			r := s.Run(t)
			share, p99 := r.Served, p99From(r, 10*sec)
			fairness := r.Calls.Between(s.Length/3, s.Length).Successes().Fairness(processes)
			t.Logf("%.1f%% of capacity; steady p99 %v; fairness %.2f\n%s", 100*share, p99.Round(ms), fairness, r.Story())
			assert.GreaterOrEqual(t, share, 0.95)
			if s.JoinEvery == 0 { // one that joins later may never have cause to limit itself
				assert.LessOrEqual(t, p99, 50*ms)
				assert.GreaterOrEqual(t, fairness, 0.85)
			}
		})
	}
}

// overloaded is three times the load that 10 workers at 10 ms can serve.
func overloaded(length time.Duration) sim.Scenario {
	return sim.Scenario{Seed: *seed, Before: 5 * sec, Length: length, Rate: jump(500, 3000), Server: working(10, 10*ms, normal)}
}

// assertHeld checks the calls that came in a stretch of an overload.
func assertHeld(t *testing.T, r sim.Result, from, until time.Duration, capacity float64, work time.Duration) {
	t.Helper()
	successes := r.Calls.Between(from, until).Successes()
	share := float64(len(successes)) / capacity / (until - from).Seconds()
	t.Logf("from %v: %.1f%% of capacity; p99 %v", from, 100*share, successes.P99().Round(ms))
	assert.GreaterOrEqual(t, share, 0.95, r.Story())
	assert.LessOrEqual(t, successes.P99(), scale(work, 2.5), r.Story())
}

func TestOverloadFromTheFirstCall(t *testing.T) {
	s := overloaded(15 * sec)
	s.Before = 0
	assertHeld(t, s.Run(t), 10*sec, s.Length, 1000, 10*ms)
}

func TestOverloadUnderShortDeadlines(t *testing.T) {
	for _, deadline := range []time.Duration{40 * ms, 250 * ms} {
		s := overloaded(10 * sec)
		s.Deadline, s.Rate = deadline, jump(500, 8000)
		assertHeld(t, s.Run(t), 2*sec, s.Length, 1000, 10*ms)
	}
}

// Calls that have timed out are still the server's work, though few are left running.
func TestOverloadOfAServerThatIsSlowForTheTimeLimit(t *testing.T) {
	s := sim.Scenario{Seed: *seed, Before: 30 * sec, Length: 90 * sec, Rate: jump(1, 17), Server: working(3, 860*ms, logNormal(0.5))}
	r := s.Run(t)
	assert.Greater(t, len(r.Calls.Between(45*sec, s.Length).Successes()), 45*3, r.Story())
}

// Holding drains so short a queue at once, which must not make the timeouts forgotten.
func TestOverloadUnderADeadlineOfAFewCalls(t *testing.T) {
	s := sim.Scenario{Seed: *seed, Before: 2 * sec, Length: 5 * sec, Deadline: 14 * ms, Rate: jump(500, 3900), Server: working(4, 2800*time.Microsecond, normal)}
	assertHeld(t, s.Run(t), 2*sec, s.Length, 4/0.0028, 2800*time.Microsecond)
}

// A full server's errors come in runs that are far longer than their rate explains.
func TestOverloadOfAServerThatShedsWithErrors(t *testing.T) {
	for _, c := range []struct {
		workers, sheds int
		shape          shape
	}{{2, 4, twoKinds}, {3, 15, logNormal(1.4)}} {
		capacity := float64(c.workers) / 0.0012
		s := sim.Scenario{Seed: *seed, Before: 5 * sec, Length: 15 * sec, Rate: jump(capacity/3, 2.5*capacity), Server: working(c.workers, 1200*time.Microsecond, c.shape)}
		s.Server.Sheds = c.sheds
		r := s.Run(t)
		assert.GreaterOrEqual(t, r.Served, 0.95, r.Story())
		assert.Less(t, p99From(r, 10*sec), 30*ms, r.Story())
	}
}

func TestCallsThatHangDoNotUseUpALearnedLimit(t *testing.T) {
	s := sim.Scenario{Seed: *seed, Before: 20 * sec, Length: 60 * sec, Rate: jump(40, 300), Server: working(4, 50*ms, normal)}
	s.Server = changed(s.Server, func(r sim.Request, a *sim.Answer) { a.Hangs = r.Now > 10*sec && r.Random.IntN(3) == 0 })
	r := s.Run(t)
	perSecond := float64(len(r.Calls.Between(30*sec, s.Length).Successes())) / 30
	t.Logf("%.0f successes a second", perSecond)
	assert.Greater(t, perSecond, 0.6*80*2/3, r.Story())
}

func TestAdaptiveIsTheSameControllerUnderACeiling(t *testing.T) {
	for _, ceiling := range []int{12, 40, 256} {
		s := overloaded(14 * sec)
		s.Settings = func(c *config.Settings) { c.Bulkhead.Limit, c.Bulkhead.Adaptive = ceiling, true }
		r := s.Run(t)
		assertHeld(t, r, 10*sec, s.Length, 1000, 10*ms)
		assert.LessOrEqual(t, r.Stats.Limit, min(ceiling, 20))
	}
}

func TestTheLimitFollowsAServerThatChanges(t *testing.T) {
	for name, c := range map[string]struct {
		absent [2]int // before and after the change
		work   time.Duration
	}{
		"fewer workers": {[2]int{30, 36}, 10 * ms}, "more workers": {[2]int{30, 15}, 10 * ms},
		"slower": {[2]int{30, 30}, 50 * ms}, "a little slower": {[2]int{30, 30}, 15 * ms}, "faster": {[2]int{30, 30}, 4 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			const change = 10 * sec
			s := overloaded(change + 10*sec)
			s.Rate = jump(500, 4000)
			s.Server = changed(working(40, 10*ms, normal), func(r sim.Request, a *sim.Answer) {
				if r.Now >= change {
					a.Work = scale(a.Work, float64(c.work)/float64(10*ms))
				}
			})
			s.Server.Absent = func(t time.Duration) int { return c.absent[min(max(t/change, 0), 1)] }
			r, capacity := s.Run(t), float64(40-c.absent[1])/c.work.Seconds()
			assert.Greater(t, len(r.Calls.Between(change, change+5*sec).Successes()), int(0.7*5*capacity), "while it adapts")
			assertHeld(t, r, change+6*sec, s.Length, capacity, c.work)
		})
	}
}

func TestAServerThatLosesCapacityIsHeld(t *testing.T) {
	fewer := working(40, 10*ms, normal)
	fewer.Absent = func(t time.Duration) int { return 30 * int(min(max(t+1, 0), 1)) }
	for name, c := range map[string]struct {
		server   sim.Server
		work     time.Duration
		deadline time.Duration
	}{
		"fewer workers": {fewer, 10 * ms, 0}, "fewer workers, short deadline": {fewer, 10 * ms, 60 * ms},
		"slower": {slowing(working(40, 10*ms, normal), 4, 0), 40 * ms, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := sim.Scenario{Seed: *seed, Before: 5 * sec, Length: 20 * sec, Rate: steady(2500), Server: c.server, Deadline: c.deadline}
			r := s.Run(t)
			assert.Greater(t, len(r.Calls.Between(0, s.Length).Successes()), 18000)
			assertHeld(t, r, 10*sec, s.Length, 1000, c.work)
		})
	}
}

func TestTheLimitLiftsWhenTheOverloadEnds(t *testing.T) {
	for _, after := range []float64{1, 300, 900} {
		s := overloaded(20 * sec)
		s.Rate = func(t time.Duration) float64 {
			if t >= 10*sec {
				return after
			}
			return jump(500, 3000)(t)
		}
		s.Bursts = map[time.Duration]int{15 * sec: 500}
		r := s.Run(t)
		assert.Less(t, len(r.Calls.Between(10*sec, 14*sec).Unsent()), 100, "at %v a second", after)
		assert.Empty(t, r.Calls.Between(14*sec, s.Length).Unsent(), "at %v a second", after)
		require.Len(t, r.Changes, 2, r.Story())
		assert.Regexp(t, `^overloaded: calls that usually take 1\d ms were taking [\d.]+ s, and callers wait for only 5 s$`, r.Changes[0].Reason)
		assert.Equal(t, events.LimitLifted, r.Changes[1].Kind)
	}
}

// A worker that is refused comes back at once, which looks like more overload.
func TestWorkersDoNotKeepALimitInForce(t *testing.T) {
	for _, workers := range []int{30, 200} {
		s := overloaded(20 * sec)
		s.Rate, s.Others = spike(300, 3000, 10*sec), batch(workers, 0)
		r := s.Run(t)
		require.NotEmpty(t, r.Calls.Between(0, 10*sec).Unsent())
		assert.Zero(t, len(r.Calls.Between(13*sec, s.Length).Unsent()), "%d workers\n%s", workers, r.Story())
	}
}

func TestARefusalTakesAsLongAsAUsualCall(t *testing.T) {
	refused := overloaded(12*sec).Run(t).Calls.Between(10*sec, forever).Unsent()
	require.NotEmpty(t, refused)
	assert.InEpsilon(t, 10*ms, refused.Waiting()/time.Duration(len(refused)), 0.2)
	assert.ErrorIs(t, refused[0].Err, bulkhead.ErrFull)
}

func TestCallersWhoGiveUpShowTheirPatience(t *testing.T) {
	for _, limit := range []time.Duration{sim.NoLimit, 30 * time.Minute} {
		s := sim.Scenario{Seed: *seed, Before: 5 * sec, Length: 25 * sec, Limit: limit, Server: working(10, 20*ms, normal)}
		s.Others = []sim.Callers{{Kind: "people", Rate: jump(250, 1500), Patience: 2 * sec}}
		assertHeld(t, s.Run(t), 12*sec, s.Length, 500, 20*ms)
	}
}

func TestOverloadUnderALongTimeLimit(t *testing.T) {
	s := sim.Scenario{Seed: *seed, Before: 30 * sec, Length: 300 * sec, Limit: time.Minute, Rate: jump(10, 60), Server: working(4, 200*ms, normal)}
	r := s.Run(t)
	assert.Zero(t, len(r.Calls.Between(0, 20*sec).Unsent()), "these could wait")
	assertHeld(t, r, 2*time.Minute, s.Length, 20, 200*ms)
}

func TestAHungHostHoldsBoundedMemory(t *testing.T) {
	for _, limit := range []time.Duration{sim.NoLimit, 30 * time.Minute} {
		hung := changed(working(0, 20*ms, normal), func(r sim.Request, a *sim.Answer) { a.Work += 240*sec - min(r.Now, 240*sec) })
		r := sim.Scenario{Seed: *seed, Before: 5 * sec, Length: 200 * sec, Limit: limit, Rate: steady(200), Server: hung}.Run(t)
		assert.Equal(t, bulkhead.Ceiling, r.Stats.InFlight)
		assert.Equal(t, bulkhead.Ceiling, r.Stats.Queued)
		assert.Less(t, r.Calls.Unsent().P99(), sec, "the others are refused")
		assert.GreaterOrEqual(t, len(r.Calls.Between(0, forever).Successes()), 2*bulkhead.Ceiling-10, "when it wakes, all who were kept are served")
	}
}

func TestLowPriorityIsShedFirstUnderALearnedLimit(t *testing.T) {
	s := overloaded(15 * sec)
	s.LowShare = 0.8
	calls := s.Run(t).Calls.Between(10*sec, s.Length)
	others := calls.Where(func(c sim.Call) bool { return !c.Low })
	assert.Greater(t, len(others.Successes()), len(others)*95/100)
	assert.Greater(t, len(calls.Successes()), 4750)

	s.LowShare = 1
	assertHeld(t, s.Run(t), 10*sec, s.Length, 1000, 10*ms)
}

func TestObserveModeReportsTheLimitAndRefusesNothing(t *testing.T) {
	s := overloaded(8 * sec)
	s.Settings = func(c *config.Settings) { c.Bulkhead.Mode, c.Circuit.Enabled = bulkhead.Observe, false }
	r := s.Run(t)
	r.Changes = slices.DeleteFunc(r.Changes, func(c sim.Change) bool { return c.At > s.Length })
	assert.Empty(t, r.Calls.Unsent())
	require.Len(t, r.Changes, 1, r.Story())
	assert.Regexp(t, `^overloaded: .* \(observed only\)$`, r.Changes[0].Reason)
	assert.InDelta(t, 16, r.Stats.Limit, 5)
	assert.Greater(t, r.Stats.InFlight, 3000)
}
