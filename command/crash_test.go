package command_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

func TestDiscardThatEndsItsGoroutineCannotTurnAFailureIntoASuccess(t *testing.T) {
	quiet.Capture(t)
	for _, check := range []func(int) error{func(int) error { panic("boom") }, func(int) error { return errOf(exits(nil)) }} { //nolint:staticcheck // exits has no use for a context
		bothModes(t, func(t *testing.T, inline string) {
			var discards atomic.Int64
			reg := command.NewRegistry()
			cmd := command.Must(command.New(reg, spec{
				Name: "dep", Check: check,
				Run: func(context.Context, action) (int, error) { return 7, nil },
				Discard: func(action, int) {
					discards.Add(1)
					runtime.Goexit()
				},
			}))
			require.NoError(t, reg.Set("dep", pairs("timeout.inline", inline)))
			res := <-cmd.ExecuteAsync(t.Context(), nil)
			assert.ErrorAs(t, res.Err, new(*command.PanicError))
			assert.Zero(t, res.Value)
			time.Sleep(time.Second)
			st := cmd.Stats()
			assert.Equal(t, []int{1, 1, 0}, []int{int(discards.Load()), int(st.Failed), st.InFlight})
		})
	}
}

func TestInterceptorThatEndsItsGoroutineFailsTheCall(t *testing.T) {
	quiet.Capture(t)
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{})
		r.reg.Intercept(func(ctx context.Context, _ string) context.Context {
			runtime.Goexit()
			return ctx
		})
		err := (<-r.ExecuteAsync(t.Context(), returns(1))).Err
		assert.ErrorAs(t, err, new(*command.PanicError))
		assert.True(t, command.NotRun(err))
	})
}

// At whichever event an observer ends its goroutine, the caller gets a true
// answer, each result is received or discarded once, and nothing stays taken.
func TestObserverThatEndsItsGoroutineLeaksNothing(t *testing.T) {
	quiet.Capture(t)
	features := [][]string{{}, {"timeout.inline", "on"}, {"hedge.enabled", "on"}, {"hedge.enabled", "on", "chaos.enabled", "on"}}
	for kind := range events.NumKinds {
		for _, on := range features {
			bubble(t, func(t *testing.T) {
				r := newRig(t, spec{Check: refuseNegative, Hedge: true, Fallback: func(context.Context, action, error) (int, error) { return 1, nil }},
					append(on, "retry.enabled", "on", "hedge.delay", "10ms", "circuit.min_calls", "2", "chaos.latency_rate", "1", "chaos.latency", "1ms")...)
				stop := r.reg.Events().Observe(func(context.Context, events.Event) { runtime.Goexit() }, kind)
				var issued atomic.Int64
				res := <-r.ExecuteAsync(t.Context(), after(20*ms, func(context.Context) (int, error) { return -int(issued.Add(1)), nil }))
				time.Sleep(time.Minute)
				stop()
				what := fmt.Sprint(kind, on)
				assert.True(t, res.Err != nil && res.Value == 0 || res.Err == nil && res.Value == 1, "%s: %+v", what, res)
				assert.Len(t, r.discards(), int(issued.Load()), what)
				assert.EqualValues(t, 1, r.Stats().Calls, what)
				assert.Zero(t, r.Stats().InFlight, what)
			})
		}
	}
}

func TestCallerThatCancelsDuringTheFallbackGetsAnError(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Check: refuseNegative, Fallback: func(ctx context.Context, _ action, _ error) (int, error) {
			<-ctx.Done()
			return 0, nil
		}})
		answer, cancel := r.start(returns(-1))
		cancel()
		res := <-answer
		assert.ErrorIs(t, res.Err, context.Canceled)
		assert.ErrorContains(t, res.Err, "negative")
		assert.Equal(t, []int{-1}, r.discards())
		assert.Equal(t, []events.Kind{events.AttemptFailed, events.CallCanceled}, r.kinds())
	})
}

func TestRunKnowsItsAttempt(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{}, "timeout.inline", inline, "retry.enabled", "on")
		var seen []int
		r.do(func(ctx context.Context) (int, error) {
			seen = append(seen, command.Attempt(context.WithoutCancel(ctx)))
			return 0, errDown
		})
		assert.Equal(t, []int{1, 2, 3}, seen)
		assert.Zero(t, command.Attempt(t.Context()))
	})
}
