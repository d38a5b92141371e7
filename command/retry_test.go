package command_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/timeout"
)

func retrying(t *testing.T, s spec, settings ...string) *rig {
	return newRig(t, s, append(settings, "retry.enabled", "on", "retry.jitter", "0")...)
}

func TestRetriesEachWithAFreshLimit(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := retrying(t, spec{}, "timeout.inline", inline, "timeout.limit", "1s")
		assert.Equal(t, 1000*ms+100*ms+200*ms+900*ms, took(func() {
			assert.Equal(t, result{Value: 1, Attempts: 3}, r.do(inTurn(hangs, fails(errDown), within(900*ms, returns(1)))))
		}))
		assert.Equal(t, events.Event{Kind: events.Retrying, Command: "dep", Time: time.Now().Add(-1100 * ms).Round(0), Attempt: 2, Duration: 200 * ms, Err: errDown}, r.events[4])
		assert.Equal(t, []events.Kind{
			events.TimedOut, events.AttemptFailed, events.Retrying, events.AttemptFailed, events.Retrying, events.CallSucceeded,
		}, r.kinds())
	})
}

func TestErrorKeepsTheLastOneFromRun(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := retrying(t, spec{})
		err := r.do(inTurn(fails(errDown), hangs)).Err
		for _, target := range []error{retrypolicy.ErrExhausted, timeout.ErrExceeded, errDown} {
			assert.ErrorIs(t, err, target)
		}

		answer, cancel := r.start(inTurn(fails(errDown), hangs))
		time.Sleep(5200 * ms) // in the wait after the timeout
		cancel()
		err = (<-answer).Err
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, errDown)
		assert.NotErrorIs(t, err, timeout.ErrExceeded)
	})
}

func TestWaitPastTheDeadlineIsNotTaken(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := retrying(t, spec{}, "retry.delay", "1s")
		assert.Zero(t, took(func() {
			err := r.doWithin(100*ms, fails(errDown)).Err
			assert.ErrorIs(t, err, errDown)
			assert.NotErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorIs(t, r.do(fails(retrypolicy.After(errDown, time.Minute))).Err, errDown)
		}))
		assert.Equal(t, 2, r.count(events.RetryDenied))
		assert.InDelta(t, 3375*ms, took(func() { r.do(inTurn(fails(retrypolicy.After(errDown, 3*time.Second)), returns(1))) }), float64(375*ms))
	})
}

func TestNeverRetried(t *testing.T) {
	quiet.Capture(t)
	bubble(t, func(t *testing.T) {
		r := retrying(t, spec{}, "circuit.min_calls", "3")
		assert.Equal(t, 1, r.do(panics).Attempts)
		assert.Equal(t, 1, r.do(after(5005*ms, panics)).Attempts)
		assert.Equal(t, 1, r.do(fails(retrypolicy.Permanent(errDown))).Attempts)
		assert.ErrorIs(t, r.do(returns(1)).Err, circuit.ErrOpen, "they were failures")
		assert.Zero(t, r.count(events.Retrying))
	})
}

func TestRetryStopsOnceTheCircuitOpens(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := retrying(t, spec{}, "retry.max_attempts", "10", "circuit.min_calls", "2", "circuit.open_for", "5s")
		res := r.do(fails(errDown))
		assert.Equal(t, 2, res.Attempts)
		assert.ErrorIs(t, res.Err, circuit.ErrOpen)
		assert.ErrorIs(t, res.Err, errDown)
		assert.False(t, command.NotRun(res.Err))
	})
}

func TestBudgetBoundsTheLoadOfAnOutage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := retrying(t, spec{}, "circuit.enabled", "off")
		r.every(ms, 5000, fails(errDown))
		assert.InDelta(t, 5000*1.2+100, r.runs.Load(), 5)
	})
}

func TestRefusedResultIsKeptUntilSomethingReplacesIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := retrying(t, spec{Check: refuseNegative, Fallback: spare}, "fallback.enabled", "off")
		res := r.do(inTurn(returns(-2), func(context.Context) (int, error) {
			assert.Equal(t, []int{-2}, r.discards(), "before the next run")
			return -3, nil
		}, returns(-4)))
		assert.Equal(t, -4, res.Value)
		assert.ErrorContains(t, res.Err, "negative: -4")
		assert.Equal(t, []int{-2, -3}, r.discards())

		r.set(fixed("circuit.min_calls", "1")...)
		res = r.do(returns(-5))
		assert.Equal(t, -5, res.Value, "the retry was rejected")
		assert.ErrorIs(t, res.Err, circuit.ErrOpen)

		r.ResetCircuit()
		r.set("fallback.enabled", "on")
		assert.Equal(t, -1, r.do(returns(-6)).Value)

		r.ResetCircuit()
		answer, cancel := r.start(returns(-7))
		cancel()
		assert.Zero(t, (<-answer).Value)
		assert.Equal(t, []int{-2, -3, -6, -7}, r.discards())
	})
}

func TestFallbackOutcomes(t *testing.T) {
	log := quiet.Capture(t)
	errSpare := errors.New("no spare")
	bubble(t, func(t *testing.T) {
		with := func(fn func(cause error) error) *rig {
			return newRig(t, spec{Fallback: func(_ context.Context, _ action, cause error) (int, error) { return 9, fn(cause) }})
		}
		r := with(func(error) error { return errSpare })
		res := r.do(hangs)
		assert.ErrorIs(t, res.Err, timeout.ErrExceeded)
		assert.ErrorIs(t, res.Err, errSpare)
		assert.Zero(t, res.Value)
		assert.Equal(t, 1, r.count(events.FallbackFailed))

		require.NoError(t, r.Disable(config.Fallback))
		assert.Equal(t, errDown, r.do(fails(errDown)).Err)
		assert.Equal(t, 1, r.count(events.FallbackDisabled))

		assert.Equal(t, errDown, with(func(cause error) error { return cause }).do(fails(errDown)).Err)

		err := with(func(error) error { panic("boom") }).do(fails(errDown)).Err
		assert.ErrorIs(t, err, errDown)
		assert.ErrorAs(t, err, new(*command.PanicError))
		assert.Equal(t, 1, log.Panics())

		elsewhere := newRig(t, spec{}, "circuit.mode", "force_open")
		err = with(func(error) error { return elsewhere.do(returns(1)).Err }).do(fails(errDown)).Err
		assert.False(t, command.NotRun(err), "the fallback's rejection does not speak for this call")
	})
}

func hedging(t *testing.T, s spec, settings ...string) *rig {
	s.Hedge = true
	return newRig(t, s, append([]string{"hedge.enabled", "on", "hedge.delay", "10ms"}, settings...)...)
}

func TestHedgeWinsAndTheLoserIsDiscarded(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := hedging(t, spec{}, "timeout.inline", inline)
		var kept context.Context
		assert.Equal(t, 15*ms, took(func() {
			assert.Equal(t, result{Value: 2, Attempts: 2}, r.do(inTurn(after(time.Second, returns(1)), func(ctx context.Context) (int, error) {
				var cancel context.CancelFunc
				kept, cancel = timeout.Keep(ctx)
				t.Cleanup(cancel)
				return after(5*ms, returns(2))(ctx)
			})))
		}))
		time.Sleep(time.Second)
		assert.NoError(t, kept.Err())
		assert.Equal(t, []int{1}, r.discards())
		assert.Equal(t, []events.Kind{events.Hedged, events.CallSucceeded}, r.kinds())
		assert.Zero(t, r.Stats().InFlight)
	})
}

func TestHedgedAttemptEnds(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := hedging(t, spec{Check: refuseNegative, Classify: classify}, "timeout.limit", "1s")
		assert.Equal(t, result{Err: errDown, Attempts: 1}, r.do(fails(errDown)), "a quick failure is retry's business")
		assert.Equal(t, result{Value: 1, Attempts: 2}, r.do(inTurn(within(50*ms, returns(1)), returns(-2))))
		assert.Equal(t, []int{-2}, r.discards())
		assert.Equal(t, errNotFound, r.do(inTurn(hangs, fails(errNotFound))).Err)
		assert.Equal(t, time.Second, took(func() { assert.ErrorIs(t, r.do(hangs).Err, timeout.ErrExceeded) }))
		assert.Equal(t, 1, r.count(events.TimedOut))
	})
}

func TestHedgeNeedsConsentAPermitAndBudget(t *testing.T) {
	slow := within(time.Second, returns(1))
	bubble(t, func(t *testing.T) {
		unasked := newRig(t, spec{}, "hedge.enabled", "on", "hedge.delay", "10ms")
		assert.Equal(t, 1, unasked.do(slow).Attempts)
		assert.ErrorContains(t, unasked.Enable(config.Hedge), "Spec.Hedge")
		st := unasked.Stats()
		assert.Contains(t, st.Lacks(config.Hedge), "Spec.Hedge")
		assert.Zero(t, st.HedgeDelay)
		assert.Equal(t, 1, hedging(t, spec{}, "bulkhead.limit", "1").do(slow).Attempts)
		assert.Equal(t, 1, hedging(t, spec{}, "retry.budget_floor", "0").do(slow).Attempts)
		assert.Equal(t, 1, hedging(t, spec{}, "ratelimit.enabled", "on", "ratelimit.burst", "1", "ratelimit.rate", "1").do(slow).Attempts)
		assert.Equal(t, 4, hedging(t, spec{}, "hedge.max", "3").do(slow).Attempts)
	})
}

func TestObserverThatEndsAHedgesGoroutineLeaksNoPermit(t *testing.T) {
	quiet.Capture(t)
	bubble(t, func(t *testing.T) {
		r := hedging(t, spec{})
		r.reg.Events().Observe(func(context.Context, events.Event) { runtime.Goexit() }, events.Hedged)
		assert.Equal(t, 1, r.do(within(time.Second, returns(1))).Value)
		assert.Zero(t, r.Stats().InFlight)
	})
}

func TestHedgeKeepsWhatAnOutlastedRunSaid(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := hedging(t, spec{}, "retry.enabled", "on")
		res := r.do(inTurn(after(60*ms, fails(retrypolicy.Permanent(errDown))), hangs))
		assert.ErrorIs(t, res.Err, errDown)
		assert.Equal(t, 2, res.Attempts)
	})
}

func TestSlowDiscardNeitherHoldsTheCallerNorLetsARunStartLate(t *testing.T) {
	bubble(t, func(t *testing.T) {
		cmd := command.Must(command.New(command.NewRegistry(), spec{
			Name: "dep", Check: refuseNegative, Discard: func(action, int) { time.Sleep(2 * time.Second) },
			Run:      func(ctx context.Context, do action) (int, error) { return do(ctx) },
			Settings: func(s *config.Settings) { s.Timeout.Total, s.Retry.Enabled = time.Second, true },
		}))
		assert.Equal(t, 1005*ms, took(func() { cmd.ExecuteResult(t.Context(), after(1005*ms, returns(1))) }))
		res := cmd.ExecuteResult(t.Context(), returns(-1))
		assert.ErrorIs(t, res.Err, timeout.ErrExceeded)
		assert.Equal(t, 1, res.Attempts)
		assert.Zero(t, cmd.Stats().InFlight)
	})
}
