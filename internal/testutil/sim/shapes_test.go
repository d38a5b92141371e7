//go:build !race

package sim_test

import (
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/resilient/resilient/internal/testutil/sim"
)

const (
	ms      = time.Millisecond
	sec     = time.Second
	forever = time.Duration(math.MaxInt64)
)

var seed = flag.Uint64("seed", 1, "the seed of the scenarios, and the first draw of the sweep")

// TestMain uses one CPU, so that calls which wake at the same instant go on in
// the same order in every run.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	os.Exit(m.Run())
}

// A shape draws a call's work as a multiple of the mean.
type shape func(*rand.Rand) float64

// even spreads the work by a tenth each way.
func even(r *rand.Rand) float64 { return 0.9 + 0.2*r.Float64() }

// normal gives the work a standard deviation of a tenth.
func normal(r *rand.Rand) float64 { return max(1+0.1*r.NormFloat64(), 0.1) }

func exponential(r *rand.Rand) float64 { return r.ExpFloat64() }

func logNormal(sigma float64) shape {
	return func(r *rand.Rand) float64 { return math.Exp(sigma * (r.NormFloat64() - sigma/2)) }
}

// twoKinds makes a tenth of the calls twenty times slower than the rest.
func twoKinds(r *rand.Rand) float64 {
	if r.Float64() < 0.1 {
		return even(r) * 20 / 2.9
	}
	return even(r) / 2.9
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

// working is a server that never fails.
func working(workers int, work time.Duration, shape shape) sim.Server {
	return sim.Server{Workers: workers, Answer: func(r sim.Request) sim.Answer { return sim.Answer{Work: scale(work, shape(r.Random))} }}
}

// changed returns the server with change applied to its answers from the onset.
func changed(s sim.Server, change func(sim.Request, *sim.Answer)) sim.Server {
	healthy := s.Answer
	s.Answer = func(r sim.Request) sim.Answer {
		a := healthy(r)
		if r.Now >= 0 {
			change(r, &a)
		}
		return a
	}
	return s
}

func failing(s sim.Server, share float64) sim.Server {
	return changed(s, func(r sim.Request, a *sim.Answer) { a.Fails = r.Random.Float64() < share })
}

// slowing makes the server's work grow to a multiple within a time.
func slowing(s sim.Server, by float64, within time.Duration) sim.Server {
	return changed(s, func(r sim.Request, a *sim.Answer) {
		a.Work = scale(a.Work, 1+(by-1)*min(float64(r.Now+1)/float64(within+1), 1))
	})
}

func paused(s sim.Server, d time.Duration) sim.Server {
	s.Pause = d
	return s
}

func down(s sim.Server, d time.Duration) sim.Server {
	s.Down = func(t time.Duration) bool { return t >= 0 && t < d }
	return s
}

func steady(rate float64) func(time.Duration) float64 { return jump(rate, rate) }

func jump(before, after float64) func(time.Duration) float64 {
	return func(t time.Duration) float64 {
		if t < 0 {
			return before
		}
		return after
	}
}

// kept compares each kind of caller with a bare one, by the share of its calls since
// the onset that succeed. It returns the lowest ratio, which is at most 1.
func kept(t *testing.T, s sim.Scenario) (float64, sim.Result) {
	ours := s.Run(t)
	bare := sync.OnceValue(func() map[string]float64 { return s.Unprotected().Run(t).Calls.Between(0, forever).Shares() })
	lowest := 1.0
	for kind, share := range ours.Calls.Between(0, forever).Shares() {
		if share < 1 && bare()[kind] > 0 {
			lowest = min(lowest, share/bare()[kind])
		}
	}
	return lowest, ours
}

// pool makes the server a connection pool.
func pool(s sim.Server) sim.Server {
	s.Pool = true
	return s
}

// spike is a rate that is another from the onset, for a time.
func spike(usual, high float64, length time.Duration) func(time.Duration) float64 {
	return func(t time.Duration) float64 {
		if t >= 0 && t < length {
			return high
		}
		return usual
	}
}

// p99From returns the p99 of the successes from a time. It leaves out those that
// were retried, whose time is mostly the wait for that.
func p99From(r sim.Result, from time.Duration) time.Duration {
	return r.Calls.Between(from, forever).Where(func(c sim.Call) bool { return c.Succeeded && c.Sent == 1 }).P99()
}
