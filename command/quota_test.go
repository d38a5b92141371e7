package command_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
)

var errSlowDown = errors.New("slow down")

func throttles(wait time.Duration) action {
	return fails(command.Classified(retrypolicy.After(errSlowDown, wait), command.Throttled))
}

type apiKey struct{}

func quotaOf(ctx context.Context, _ action) string {
	key, _ := ctx.Value(apiKey{}).(string)
	return key
}

func (r *rig) doAs(key string, a action) result {
	return r.ExecuteResult(context.WithValue(r.t.Context(), apiKey{}, key), a)
}

func TestThrottledCallsMoveNoCircuit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "retry.enabled", "on", "retry.budget", "0")
		r.repeat(50, throttles(0))
		assert.Equal(t, 1, r.do(inTurn(throttles(time.Second), returns(1))).Value)
		st := r.Stats()
		assert.Equal(t, circuit.Closed, st.Circuit)
		assert.Equal(t, []int{151, 0, 0}, []int{r.count(events.Throttled), r.count(events.AttemptFailed), st.Unpartitioned.Circuit.Failures})
	})
}

func TestCheckMayClassWhatItRefuses(t *testing.T) {
	for class, attempts := range map[command.Class]int{command.Throttled: 3, command.Ignore: 1} {
		bubble(t, func(t *testing.T) {
			r := newRig(t, spec{Check: func(int) error { return command.Classified(errDown, class) }}, "retry.enabled", "on", "circuit.min_calls", "1")
			res := r.do(returns(7))
			assert.ErrorIs(t, res.Err, errDown)
			assert.Equal(t, []int{7, attempts, attempts - 1}, []int{res.Value, res.Attempts, len(r.discards())})
			assert.Equal(t, circuit.Closed, r.Stats().Circuit)
		})
	}
}

func TestMarkSpeaksOnlyToItsOwnCommand(t *testing.T) {
	bubble(t, func(t *testing.T) {
		inner, outer := newRig(t, spec{}), newRig(t, spec{})
		res := outer.do(func(ctx context.Context) (int, error) {
			return inner.Execute(ctx, fails(command.Classified(errDown, command.Ignore)))
		})
		assert.Equal(t, errDown, res.Err)
		assert.Equal(t, 1, outer.Stats().Unpartitioned.Circuit.Failures)
	})
}

func TestAskedWaitIsRememberedForItsQuotaAlone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Quota: quotaOf})
		r.doAs("secret", throttles(10*time.Second))
		assert.NoError(t, r.doAs("other", returns(1)).Err)
		assert.NoError(t, r.do(returns(1)).Err)

		err := r.doAs("secret", returns(1)).Err
		var limited *ratelimit.LimitedError
		require.ErrorAs(t, err, &limited)
		assert.Equal(t, 10*time.Second, limited.RetryAfter())
		assert.True(t, command.NotRun(err))
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, []int{3, 1, 1}, []int{int(r.runs.Load()), r.count(events.QuotaRejected), r.Stats().PausedQuotas})

		time.Sleep(9 * time.Second)
		waits := make([]time.Duration, 20)
		together(len(waits), func(i int) { waits[i] = took(func() { assert.NoError(t, r.doAs("secret", returns(1)).Err) }) })
		for _, wait := range waits {
			assert.InDelta(t, 1125*ms, wait, float64(125*ms))
		}
		assert.NotEqual(t, waits[0], waits[1])
	})
}

func TestRetryWaitsOutAQuotaThatAnotherCallFoundSpent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Quota: quotaOf, AtMostOnce: true}, "retry.enabled", "on", "retry.max_delay", "30s", "retry.budget_floor", "0")
		r.doAs("key", throttles(8*time.Second))
		waited := took(func() { assert.Equal(t, result{Value: 1, Attempts: 1}, r.doAs("key", returns(1))) })
		assert.GreaterOrEqual(t, waited, 8*time.Second)
	})
}

func TestNoPauseIsBelievedForEver(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Quota: quotaOf})
		r.doAs("key", throttles(24*time.Hour))
		time.Sleep(5 * time.Minute)
		assert.Equal(t, 1, r.doAs("key", throttles(24*time.Hour)).Attempts)
		r.ResetCircuit()
		assert.NoError(t, r.doAs("key", returns(1)).Err)
	})
}

func TestCallersWhoWereAskedToWaitDoNotReturnTogether(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "retry.enabled", "on", "retry.budget", "0")
		waits := make([]time.Duration, 50)
		together(len(waits), func(i int) { waits[i] = took(func() { r.do(inTurn(throttles(time.Second), returns(1))) }) })
		distinct := map[time.Duration]bool{}
		for _, wait := range waits {
			assert.GreaterOrEqual(t, wait, time.Second)
			distinct[wait/(10*ms)] = true
		}
		assert.Greater(t, len(distinct), 10)
	})
}
