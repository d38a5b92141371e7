//go:build !race

package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/sim"
)

// outage fails every call after the usual 5 ms, for a time.
func outage(rate float64, length time.Duration, seed uint64) sim.Scenario {
	server := changed(working(0, 5*ms, normal), func(r sim.Request, a *sim.Answer) { a.Fails = r.Now < length })
	return sim.Scenario{Seed: seed, Before: 5 * sec, Length: length + 2*sec, Rate: steady(rate), Server: server}
}

func TestFewCallsAreSentIntoAnOutage(t *testing.T) {
	for _, c := range []struct {
		rate   float64
		length time.Duration
		most   int
	}{{200, 20 * sec, 200}, {200, 120 * sec, 200}, {2000, 20 * sec, 200}, {2000, 120 * sec, 200}, {2000, 2 * sec, 100}} {
		t.Run(fmt.Sprint(c.length, " at ", c.rate), func(t *testing.T) {
			r := outage(c.rate, c.length, *seed).Run(t)
			during := r.Calls.Between(0, c.length)
			sent := len(during) - len(during.Unsent())
			t.Logf("%d calls sent", sent)
			assert.LessOrEqual(t, sent, c.most)
			require.Len(t, r.Changes, 2, r.Story())
			assert.Regexp(t, `^opened after \d+ failures in a row; usually 0% fail$`, r.Changes[0].Reason)
			assert.Equal(t, events.CircuitClosed, r.Changes[1].Kind)
		})
	}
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

func TestCallersOfAHungDependencyAreSoonRefusedAtOnce(t *testing.T) {
	server := changed(working(0, 20*ms, normal), func(_ sim.Request, a *sim.Answer) { a.Hangs = true })
	r := sim.Scenario{Seed: *seed, Before: 20 * sec, Length: 60 * sec, Rate: steady(200), Server: server}.Run(t)
	calls := r.Calls.Between(0, time.Hour)
	atOnce := calls.Unsent().Where(func(c sim.Call) bool { return c.Took == 0 })
	require.NotEmpty(t, atOnce)
	t.Logf("refused at once after %v; %v of waiting", atOnce[0].At.Round(ms), calls.Waiting().Round(sec))
	assert.LessOrEqual(t, atOnce[0].At, 3*sec, r.Story())
	assert.LessOrEqual(t, calls.Waiting(), 1000*sec)
	assert.Empty(t, calls.Where(func(c sim.Call) bool { return c.Took > 5*sec }), "nobody waits beyond the time limit")
}
