//go:build !race

package sim_test

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/testutil/sim"
)

var seeds = flag.Int("seeds", 2, "how many seeds the tests of failing callers try")

// rejecting is a server of 10 ms that fails the bad requests after a millisecond.
func rejecting(bad func(sim.Request) bool) sim.Server {
	return sim.Server{Answer: func(r sim.Request) sim.Answer {
		if bad(r) {
			return sim.Answer{Work: ms, Fails: true}
		}
		return sim.Answer{Work: scale(10*ms, normal(r.Random))}
	}}
}

func every(gap, from, until time.Duration, calls int) map[time.Duration]int {
	bursts := map[time.Duration]int{}
	for at := from; at < until; at += gap {
		bursts[at] = calls
	}
	return bursts
}

func TestFailuresOfSomeCallsCostTheOthersNothing(t *testing.T) {
	badKind := rejecting(func(r sim.Request) bool { return r.Kind == "bad" })
	poison := []sim.Callers{{Kind: "bad", Workers: 1, Rest: ms}}
	tenant := []sim.Callers{{Kind: "bad", Rate: jump(0, 500)}}
	for name, s := range map[string]sim.Scenario{
		"an import with 30 bad rows in a row": {
			Server: rejecting(func(r sim.Request) bool { return r.Item >= 1000 && r.Item < 1030 }),
			Others: []sim.Callers{{Kind: "import", Workers: 1, Items: 5000}},
		},
		"8 workers, and 100 ms of refused connections": {
			Before: 2 * sec, Length: 10 * sec, Server: down(working(0, 10*ms, normal), 100*ms),
			Others: []sim.Callers{{Kind: "workers", Workers: 8, From: -2 * sec}},
		},
		"a poison message":               {Before: 5 * sec, Length: 30 * sec, Rate: steady(20), Server: badKind, Others: poison},
		"a poison message beside bursts": {Before: 30 * sec, Length: 30 * sec, Bursts: every(5*sec, -30*sec, 30*sec, 100), Server: badKind, Others: poison},
		"a tenant whose calls all fail":  {Before: 5 * sec, Length: 60 * sec, Rate: steady(5), Server: badKind, Others: tenant},
		"a good call every 5 s among bad ones": {
			Length: 300 * sec, Bursts: every(5*sec, 0, 300*sec, 1), Server: badKind, Others: []sim.Callers{{Kind: "bad", Rate: steady(10)}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			lowest := 1.0
			for i := range uint64(*seeds) {
				s.Seed = *seed + i
				share, r := kept(t, s)
				assert.GreaterOrEqual(t, share, 0.99, "seed %d\n%s", s.Seed, r.Story())
				lowest = min(lowest, share)
			}
			t.Logf("%.1f%% of bare at worst", 100*lowest)
		})
	}
}

func TestABusyCallerDoesNotTakeEveryProbe(t *testing.T) {
	for i := range uint64(*seeds) {
		r := sim.Scenario{
			Seed: *seed + i, Before: 5 * sec, Length: 30 * sec, Rate: steady(20),
			Server: down(rejecting(func(r sim.Request) bool { return r.Kind == "bad" }), 20*sec),
			Others: []sim.Callers{{Kind: "bad", Workers: 1, Rest: ms}},
		}.Run(t)
		assert.Empty(t, r.Calls.Of("").Between(24*sec, forever).Unsent(), r.Story())
	}
}

// With no history, min_calls failures open the circuit before the others have had
// a turn. Its first rounds find them.
func TestABusyCallerWhoFailsFromTheStartCostsTheOthersAMoment(t *testing.T) {
	for i := range uint64(*seeds) {
		for rate, bad := range map[float64]sim.Callers{20: {Kind: "bad", Workers: 1, Rest: ms}, 5: {Kind: "bad", Rate: steady(500)}} {
			r := sim.Scenario{
				Seed: *seed + i, Length: 10 * sec, Rate: steady(rate), Others: []sim.Callers{bad},
				Server: rejecting(func(r sim.Request) bool { return r.Kind == "bad" }),
			}.Run(t)
			t.Logf("%d calls refused, at %v a second", len(r.Calls.Of("").Unsent()), rate)
			assert.Empty(t, r.Calls.Of("").Between(sec, forever).Unsent(), r.Story())
		}
	}
}
