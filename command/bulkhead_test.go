package command_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/chaos"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

// gauge tracks the most runs that were ever under way at once.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
}

func (g *gauge) highest() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.peak
}

func (g *gauge) around(a action) action {
	return func(ctx context.Context) (int, error) {
		g.add(1)
		defer g.add(-1)
		return a(ctx)
	}
}

// every starts n calls, one each interval, and returns their results.
func (r *rig) every(interval time.Duration, n int, a action) []result {
	answers := make([]<-chan result, n)
	for i := range answers {
		answers[i] = r.ExecuteAsync(r.t.Context(), a)
		time.Sleep(interval)
	}
	results := make([]result, n)
	for i, answer := range answers {
		results[i] = <-answer
	}
	return results
}

func TestRunThatWasLeftBehindKeepsItsPermit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "bulkhead.limit", "2", "timeout.limit", "10ms")
		var g gauge
		for _, res := range r.every(20*ms, 200, g.around(after(time.Second, returns(1)))) {
			require.Equal(t, res.Attempts == 0, command.NotRun(res.Err))
		}
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, 2, g.highest())
		assert.Greater(t, r.runs.Load(), int64(4))
	})
}

func TestResizingWhileCallsRunAndWait(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "bulkhead.limit", "10")
		load := func() [2]int {
			synctest.Wait()
			st := r.Stats()
			return [2]int{st.InFlight, st.Queued}
		}
		for range 15 {
			r.start(after(time.Second, returns(1)))
		}
		require.Equal(t, [2]int{10, 5}, load())
		assert.Zero(t, took(func() {
			r.set("bulkhead.limit", "2")
			require.Equal(t, [2]int{10, 5}, load())
			r.set("bulkhead.limit", "20")
			require.Equal(t, [2]int{15, 0}, load())
			r.set("bulkhead.limit", "2")
			r.start(after(time.Second, returns(1)))
			require.Equal(t, [2]int{15, 1}, load())
			require.NoError(t, r.Disable(config.Bulkhead))
			require.Equal(t, [2]int{16, 0}, load())
			require.NoError(t, r.Enable(config.Bulkhead))
		}))
		time.Sleep(time.Second)
		require.Equal(t, [2]int{0, 0}, load())
		for range 3 {
			r.start(hangs)
		}
		assert.Equal(t, [2]int{2, 1}, load())
	})
}

func TestQueueingNeverOpensAHealthyCircuit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "bulkhead.limit", "10", "timeout.limit", "200ms")
		const perSecond = 220 // 110% of 10 permits at 50ms
		r.every(time.Second/perSecond, 30*perSecond, within(50*ms, returns(1)))
		assert.InDelta(t, 600, r.count(events.BulkheadRejected), 50)
		assert.Zero(t, r.count(events.TimedOut))
		assert.Zero(t, r.count(events.CircuitOpened))
	})
}

func TestNoPermitIsHeldDuringABackOff(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "bulkhead.limit", "1", "bulkhead.queue", "0", "retry.enabled", "on")
		retrying, _ := r.start(inTurn(fails(errDown), returns(1)))
		assert.NoError(t, r.do(returns(2)).Err)
		assert.NoError(t, (<-retrying).Err)
	})
}

func TestRateLimitRejectsWithAHint(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "ratelimit.enabled", "on", "ratelimit.rate", "10", "ratelimit.burst", "1", "retry.enabled", "on", "circuit.min_calls", "1")
		require.NoError(t, r.do(returns(1)).Err)
		r.kinds()
		err := r.do(returns(1)).Err
		assert.EqualError(t, err, "dep: rate limit reached: try again in 100ms")
		assert.True(t, command.NotRun(err))
		assert.Equal(t, []events.Kind{events.RateLimited, events.FallbackMissing, events.CallFailed}, r.kinds())
		r.set("ratelimit.max_wait", "1s")
		assert.Equal(t, 100*ms, took(func() { assert.NoError(t, r.do(returns(1)).Err) }))
	})
}

func TestChaosActsOnlyWhereTheCodeAllowsIt(t *testing.T) {
	faults := pairs("chaos.enabled", "on", "chaos.error_rate", "100%", "chaos.latency_rate", "1")
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Fallback: spare})
		require.NoError(t, r.reg.Set("*", faults))
		assert.Equal(t, time.Second, took(func() { assert.ErrorIs(t, r.do(returns(1)).Cause, chaos.ErrInjected) }))
		assert.Equal(t, 1, r.count(events.ChaosInjected))
		assert.Zero(t, r.runs.Load())

		reg := command.NewRegistry()
		cmd := command.Must(named(reg, "dep", "", nil))
		require.NoError(t, reg.Set("*", faults))
		assert.Equal(t, result{Value: 1, Attempts: 1}, cmd.ExecuteResult(t.Context(), returns(1)))
		assert.ErrorContains(t, cmd.Enable(config.Chaos), "AllowChaos")
	})
}

func TestQueueingLeavesTimeForARunThatNeedsMostOfTheLimit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "bulkhead.limit", "12", "timeout.limit", "200ms")
		r.every(time.Second/110, 3300, within(120*ms, returns(1)))
		assert.Greater(t, r.count(events.CallSucceeded), 2900)
		assert.Zero(t, r.count(events.TimedOut))
	})
}
