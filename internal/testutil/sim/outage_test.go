//go:build !race

package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/sim"
)

// outage fails every call after the usual 5 ms, for a time.
func outage(rate float64, length time.Duration, seed uint64) sim.Scenario {
	server := changed(working(0, 5*ms, normal), func(r sim.Request, a *sim.Answer) { a.Fails = r.Now < length })
	return sim.Scenario{Seed: seed, Before: 5 * sec, Length: length + 2*sec, Rate: steady(rate), Server: server}
}

func TestFewCallsAreSentIntoAnOutage(t *testing.T) {
	for _, rate := range []float64{200, 2000} {
		for _, history := range []time.Duration{5 * sec, 0} {
			t.Run(fmt.Sprint(rate, " a second after ", history), func(t *testing.T) {
				s := outage(rate, 20*sec, *seed)
				s.Before = history
				r := s.Run(t)
				during := r.Calls.Between(0, 20*sec)
				sent := len(during) - len(during.Unsent())
				t.Logf("%d calls sent", sent)
				assert.LessOrEqual(t, sent, int(rate)+200)
				changes := circuitChanges(r)
				require.Len(t, changes, 2, r.Story())
				assert.Regexp(t, `^opened after \d+ failures in a row`, changes[0].Reason)
			})
		}
	}
}

func circuitChanges(r sim.Result) []sim.Change {
	return slices.DeleteFunc(r.Changes, func(c sim.Change) bool { return c.Kind != events.CircuitOpened && c.Kind != events.CircuitClosed })
}

func TestRefusalsEndSoonAfterAnOutage(t *testing.T) {
	const phases = 24
	var sum time.Duration
	for i := range phases {
		length := 20*sec + time.Duration(i)*97*ms
		refused := outage(200, length, *seed+uint64(i)).Run(t).Calls.Unsent()
		sum += max(refused[len(refused)-1].At-length, 0)
	}
	t.Logf("refusals go on for %v", (sum / phases).Round(ms))
	assert.LessOrEqual(t, sum/phases, 700*ms)
}

func TestWorkersLoseNoMoreItemsToAnOutage(t *testing.T) {
	s := sim.Scenario{
		Seed: *seed, Before: 5 * sec, Length: 12 * sec, Server: down(working(0, 10*ms, normal), 10*sec),
		Others: []sim.Callers{{Kind: "workers", Workers: 8, From: -5 * sec}},
	}
	lost := func(r sim.Result) int { return len(r.Calls) - len(r.Calls.Successes()) }
	ours, bare := lost(s.Run(t)), lost(s.Unprotected().Run(t))
	t.Logf("%d items lost; bare %d", ours, bare)
	assert.LessOrEqual(t, float64(ours), 1.1*float64(bare))
}

func TestCallersOfAHungDependencyAreSoonRefusedQuickly(t *testing.T) {
	server := changed(working(0, 20*ms, normal), func(_ sim.Request, a *sim.Answer) { a.Hangs = true })
	r := sim.Scenario{Seed: *seed, Before: 20 * sec, Length: 20 * sec, Rate: steady(200), Server: server}.Run(t)
	calls := r.Calls.Between(0, forever)
	quickly := calls.Unsent().Where(func(c sim.Call) bool { return c.Took < 50*ms })
	require.NotEmpty(t, quickly)
	sent := len(calls) - len(calls.Unsent())
	t.Logf("%d calls sent; refused quickly after %v", sent, quickly[0].At.Round(ms))
	assert.LessOrEqual(t, sent, 2*200+100)
	assert.LessOrEqual(t, quickly[0].At, 5500*ms, r.Story())
	assert.Greater(t, len(quickly), len(calls.Between(5500*ms, forever))*95/100)
	assert.Empty(t, calls.Where(func(c sim.Call) bool { return c.Took > 5*sec }), "nobody waits beyond the time limit")
}

func TestADependencySlowerThanTheTimeLimitIsToldAsSuch(t *testing.T) {
	r := sim.Scenario{Seed: *seed, Length: 30 * sec, Rate: steady(10), Server: working(0, 8*sec, even)}.Run(t)
	refused := r.Calls.Between(15*sec, forever).Unsent()
	require.NotEmpty(t, refused)
	assert.ErrorIs(t, refused[0].Err, circuit.ErrOpen)
	assert.ErrorContains(t, refused[0].Err, "had run for 5 s when its time was up, so raise timeout.limit")
}
