package command_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/timeout"
)

// halfOpen returns a rig whose circuit is ready for a probe.
func halfOpen(t *testing.T, settings ...string) *rig {
	r := newRig(t, spec{}, fixed(settings...)...)
	r.repeat(20, fails(errDown))
	require.Equal(t, circuit.Open, r.Stats().Circuit)
	time.Sleep(5 * time.Second)
	return r
}

func TestCancelledProbeFreesItsSlot(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := halfOpen(t, "timeout.inline", inline)
		probe, cancel := r.start(hangs)
		require.ErrorIs(t, r.do(returns(1)).Err, circuit.ErrOpen)
		cancel()
		require.ErrorIs(t, (<-probe).Err, context.Canceled)
		require.NoError(t, r.do(returns(1)).Err)
		assert.Equal(t, circuit.Closed, r.Stats().Circuit)
	})
}

func TestPanickingProbeReopens(t *testing.T) {
	quiet.Capture(t)
	bothModes(t, func(t *testing.T, inline string) {
		r := halfOpen(t, "timeout.inline", inline)
		r.do(panics)
		require.ErrorIs(t, r.do(returns(1)).Err, circuit.ErrOpen)
		time.Sleep(5 * time.Second)
		assert.NoError(t, r.do(returns(1)).Err)
	})
}

func TestProbeThatFindsTheBulkheadFullFreesItsSlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "bulkhead.limit", "1", "bulkhead.queue", "0", "circuit.min_calls", "1", "timeout.limit", "1s")
		r.do(after(7*time.Second, returns(0))) // left behind, with the permit
		time.Sleep(5 * time.Second)
		require.ErrorIs(t, r.do(returns(1)).Err, bulkhead.ErrFull)
		time.Sleep(time.Second)
		require.NoError(t, r.do(returns(1)).Err)
		assert.Equal(t, circuit.Closed, r.Stats().Circuit)
	})
}

func TestHungProbeIsReplacedAfterOpenFor(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := halfOpen(t, "timeout.enabled", "off")
		r.start(hangs)
		for range 100 {
			require.ErrorIs(t, r.do(returns(1)).Err, circuit.ErrOpen)
		}
		time.Sleep(5 * time.Second)
		assert.NoError(t, r.do(returns(1)).Err)
	})
}

func TestSuccessFromBeforeTheOpeningMovesNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{})
		slow, _ := r.start(after(time.Second, returns(1)))
		r.repeat(20, fails(errDown))
		require.NoError(t, (<-slow).Err)
		assert.Equal(t, circuit.Open, r.Stats().Circuit)
		assert.Equal(t, 1, r.count(events.CircuitOpened))
	})
}

func TestCancellationsLeaveTheCircuitClosed(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{Fallback: spare}, "timeout.inline", inline)
		for range 100 {
			answer, cancel := r.start(hangs)
			time.Sleep(time.Second)
			cancel()
			require.Equal(t, context.Canceled, (<-answer).Err)
		}
		st := r.Stats()
		assert.Equal(t, circuit.Closed, st.Circuit)
		assert.EqualValues(t, 100, st.Canceled)
	})
}

func TestCircuitOpensAtExactlyItsRate(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "circuit.failure_rate", "0.57", "circuit.min_calls", "100")
		r.repeat(43, returns(1))
		r.repeat(56, fails(errDown))
		require.Equal(t, circuit.Closed, r.Stats().Circuit)
		r.do(fails(errDown))
		assert.Equal(t, circuit.Open, r.Stats().Circuit)
		assert.ErrorContains(t, r.reg.Set("dep", pairs("circuit.failure_rate", "1.2")), "circuit.failure_rate: 1.2 is not allowed")
	})
}

func TestReadingStatsUsesNoProbe(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := halfOpen(t)
		for range 3 {
			require.Equal(t, circuit.HalfOpen, r.Stats().Circuit)
		}
		require.NoError(t, r.do(returns(1)).Err)
		assert.Equal(t, []events.Kind{events.CircuitOpened, events.CircuitHalfOpened, events.CircuitClosed},
			slices.DeleteFunc(r.kinds(), func(k events.Kind) bool { return !k.IsStateChange() }))
	})
}

func TestSlowFailuresInARowOpenTheCircuit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{})
		r.repeat(19, after(2*time.Second, fails(errDown)))
		require.Equal(t, circuit.Closed, r.Stats().Circuit)
		r.do(after(2*time.Second, fails(errDown)))
		assert.Equal(t, circuit.Open, r.Stats().Circuit)
	})
}

func TestProbeSlowerThanOpenForCloses(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := halfOpen(t, "timeout.limit", "30s")
		probe, _ := r.start(after(8*time.Second, returns(1)))
		time.Sleep(6 * time.Second)
		r.start(after(8*time.Second, returns(2)))
		require.NoError(t, (<-probe).Err)
		assert.Equal(t, circuit.Closed, r.Stats().Circuit)
	})
}

func TestCallersDeadlineCountsOnlyPastTheFloor(t *testing.T) {
	for _, collapsed := range []string{"off", "on"} {
		bothModes(t, func(t *testing.T, inline string) {
			r := newRig(t, spec{CollapseKey: oneKey}, "timeout.inline", inline, "circuit.min_calls", "1", "collapser.enabled", collapsed)
			err := r.doWithin(99*ms, hangs).Err
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.NotErrorIs(t, err, timeout.ErrExceeded)
			synctest.Wait()
			require.Equal(t, circuit.Closed, r.Stats().Circuit)
			r.doWithin(100*ms, hangs)
			synctest.Wait()
			assert.Equal(t, circuit.Open, r.Stats().Circuit)
		})
	}
}

func TestRejectionNamesTheCommandAndTheWait(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, fixed("circuit.min_calls", "1")...)
		r.do(fails(errDown))
		time.Sleep(time.Second)
		res := r.do(returns(1))
		assert.EqualError(t, res.Err, "dep: circuit open: try again in 4s (opened after 1 of 1 calls failed; circuit.failure_rate is 50%)")
		assert.True(t, command.NotRun(res.Err))
		assert.Zero(t, res.Attempts)
		r.ResetCircuit()
		assert.NoError(t, r.do(returns(1)).Err)
	})
}

func TestCircuitModes(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "circuit.enabled", "off", "circuit.mode", "Force-Open")
		require.ErrorIs(t, r.do(returns(1)).Err, circuit.ErrOpen)
		require.Equal(t, circuit.Open, r.Stats().Circuit)

		r.set("circuit.enabled", "on", "circuit.mode", "observe")
		r.repeat(30, fails(errDown))
		require.EqualValues(t, 30, r.runs.Load())
		require.Equal(t, 1, r.count(events.CircuitOpened))

		r.set("circuit.mode", "auto")
		require.ErrorIs(t, r.do(returns(1)).Err, circuit.ErrOpen, "the state outlives the change")

		r.ResetCircuit()
		r.set("circuit.mode", "throttle")
		r.repeat(1000, fails(errDown))
		st := r.Stats()
		assert.Equal(t, circuit.Closed, st.Circuit)
		assert.Greater(t, st.Shedding, 0.9)
		assert.Greater(t, r.count(events.CircuitThrottled), 800)
	})
}

func TestNestedRejectionIsAFailureThatRan(t *testing.T) {
	bubble(t, func(t *testing.T) {
		inner := newRig(t, spec{}, "circuit.mode", "force_open")
		outer := newRig(t, spec{}, "retry.enabled", "on", "circuit.min_calls", "3")
		res := outer.do(func(ctx context.Context) (int, error) { return inner.Execute(ctx, returns(1)) })
		assert.Equal(t, 3, res.Attempts)
		assert.ErrorIs(t, res.Err, circuit.ErrOpen)
		assert.False(t, command.NotRun(res.Err))
		assert.Equal(t, circuit.Open, outer.Stats().Circuit)
	})
}

func TestClasses(t *testing.T) {
	errMine := errors.New("bad request")
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Fallback: spare, Classify: func(err error) command.Class {
			if errors.Is(err, errMine) {
				return command.Ignore
			}
			return classify(err)
		}}, "retry.enabled", "on", "circuit.min_calls", "1")
		assert.Equal(t, result{Err: errNotFound, Attempts: 1}, r.do(fails(errNotFound)))
		assert.Equal(t, []events.Kind{events.CallSucceeded}, r.kinds())
		assert.Equal(t, result{Value: -1, Cause: errMine, Attempts: 1, Source: command.FromFallback}, r.do(fails(errMine)))
		assert.Equal(t, circuit.Closed, r.Stats().Circuit)
	})
}

// early has a deadline that its Done and Err lag behind, as they can behind a socket's.
type early struct {
	context.Context
	deadline time.Time
}

func (e early) Deadline() (time.Time, bool) { return e.deadline, true }

func TestRunThatSeesTheCallersDeadlineFirstIsNoFailure(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{}, "timeout.inline", inline, "circuit.min_calls", "1")
		_, err := r.Execute(early{t.Context(), time.Now().Add(3 * ms)}, after(3*ms, fails(os.ErrDeadlineExceeded)))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, circuit.Closed, r.Stats().Circuit)
	})
}

func TestCancellationForAnothersTimeoutIsNoFailure(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := collapsing(t, "circuit.min_calls", "1")
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(timeout.ErrExceeded) })
		require.ErrorIs(t, r.ExecuteResult(ctx, hangs).Err, context.Canceled)
		synctest.Wait()
		assert.Equal(t, circuit.Closed, r.Stats().Circuit)
	})
}

func TestOutcomesReportedLateStillOpenTheCircuit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, fixed("timeout.limit", "100ms", "timeout.grace", "2s", "bulkhead.enabled", "off", "circuit.min_calls", "200")...)
		var n atomic.Int64
		r.every(10*ms, 1000, func(ctx context.Context) (int, error) {
			return []action{returns(1), after(time.Minute, returns(1))}[min(n.Add(1)%4, 1)](ctx)
		})
		assert.NotZero(t, r.count(events.CircuitOpened))
	})
}

func TestCircuitThatIsOffStopsNothingAndKeepsItsState(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := hedging(t, spec{}, "circuit.min_calls", "1")
		r.do(fails(errDown))
		require.NoError(t, r.Disable(config.Circuit))
		assert.Equal(t, circuit.Closed, r.Stats().Circuit)
		assert.Equal(t, 2, r.do(within(time.Second, returns(1))).Attempts)
		require.NoError(t, r.Enable(config.Circuit))
		assert.Equal(t, circuit.Open, r.Stats().Circuit)
	})
}
