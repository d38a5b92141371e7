package command_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/timeout"
)

func TestCallerIsAnsweredThoughRunIgnoresItsContext(t *testing.T) {
	bubble(t, func(t *testing.T) {
		fallbacks := 0
		r := newRig(t, spec{Fallback: func(ctx context.Context, _ action, cause error) (int, error) {
			fallbacks++
			assert.NoError(t, ctx.Err())
			assert.EqualError(t, cause, "dep: time limit of 50ms exceeded")
			return -1, nil
		}}, "timeout.limit", "50ms")
		assert.Equal(t, 60*ms, took(func() { assert.Equal(t, -1, r.do(after(2*time.Second, returns(7))).Value) }))
		assert.Equal(t, []events.Kind{events.TimedOut, events.AttemptFailed, events.FallbackSucceeded, events.CallDegraded}, r.kinds())
		assert.Equal(t, 1, r.Stats().Abandoned)
		assert.Equal(t, 1, r.Stats().InFlight)

		time.Sleep(2 * time.Second)
		assert.Equal(t, []int{7}, r.discards())
		assert.Equal(t, 1, fallbacks)
		assert.Zero(t, r.Stats().Abandoned)
		assert.Zero(t, r.Stats().InFlight)
	})
}

func TestPastTheLimitIsATimeoutWhateverRunReturns(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{Classify: classify}, "timeout.inline", inline, "timeout.limit", "50ms")
		res := r.do(after(55*ms, returns(7)))
		assert.ErrorIs(t, res.Err, timeout.ErrExceeded)
		assert.ErrorIs(t, res.Err, context.DeadlineExceeded)
		assert.False(t, command.NotRun(res.Err))
		assert.Zero(t, res.Value)
		synctest.Wait()
		assert.Equal(t, []int{7}, r.discards())

		res = r.do(after(55*ms, fails(errNotFound)))
		assert.ErrorIs(t, res.Err, timeout.ErrExceeded)
		assert.ErrorIs(t, res.Err, errNotFound)
	})
}

func TestAtMostOnceReturnsALateSuccess(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{AtMostOnce: true}, "timeout.inline", inline, "timeout.limit", "50ms")
		assert.Equal(t, result{Value: 7, Attempts: 1}, r.do(after(55*ms, returns(7))))
		assert.Empty(t, r.discards())
	})
}

func TestAtMostOnceOutranksEverySetting(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{AtMostOnce: true}, "timeout.limit", "50ms")
		everything := command.Must(config.ParseValues(pairs("retry.enabled", "on", "hedge.enabled", "on", "hedge.delay", "1ms")))
		require.NoError(t, r.reg.Apply(config.FromFile, config.Document{Defaults: everything}))
		err := r.do(after(time.Second, returns(1))).Err
		assert.ErrorIs(t, err, timeout.ErrExceeded)
		assert.False(t, command.NotRun(err))
		assert.Equal(t, errDown, r.do(fails(errDown)).Err)
		assert.EqualValues(t, 2, r.runs.Load())
	})
}

func TestAtMostOnceRetriesOnlyWhatItsOwnRunDidNotSend(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{AtMostOnce: true}, "retry.enabled", "on")
		unsent := &errs.Unsent{Err: errDown}
		assert.Equal(t, 2, r.do(inTurn(fails(unsent), returns(1))).Attempts)
		assert.Equal(t, 1, r.do(fails(fmt.Errorf("second request: %w", unsent))).Attempts)
	})
}

func TestQuickCallsUnderOneParentDoNotGrowTheHeap(t *testing.T) {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	bothModes(t, func(t *testing.T, inline string) {
		cmd := command.Must(named(command.NewRegistry(), "dep", "", func(s *config.Settings) { s.Timeout.Inline = inline == "true" }))
		look := func(ctx context.Context) (int, error) { return len(ctx.Done()), nil }
		before := heap()
		for range 100_000 {
			if _, err := cmd.Execute(t.Context(), look); err != nil {
				t.Fatal(err)
			}
		}
		assert.Less(t, heap()-before, 1<<20)
	})
}

func TestPanicAfterTheCallerLeft(t *testing.T) {
	log := quiet.Capture(t)
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "timeout.limit", "10ms")
		require.ErrorIs(t, r.do(after(time.Second, panics)).Err, timeout.ErrExceeded)
		time.Sleep(time.Second)
		assert.Equal(t, []events.Kind{events.TimedOut, events.AttemptFailed, events.FallbackMissing, events.CallFailed, events.Panicked}, r.kinds())
		assert.Zero(t, r.Stats().InFlight)
		assert.Equal(t, 1, log.Panics())
	})
}

func TestTotalLimitSpansAttemptsAndLeavesTheFallbackOutside(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{Fallback: spare}, "timeout.inline", inline, "timeout.limit", "1s", "timeout.total", "1500ms",
			"retry.enabled", "on", "retry.jitter", "0")
		var res result
		assert.Equal(t, 1500*ms, took(func() { res = r.do(hangs) }))
		assert.Equal(t, -1, res.Value)
		assert.Equal(t, 2, res.Attempts)
		assert.ErrorIs(t, res.Cause, timeout.ErrExceeded)
		assert.ErrorContains(t, res.Cause, "total time limit of 1.5s")
	})
}

func TestEndedContextRunsNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Fallback: spare})
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(errDown)
		_, err := r.Execute(ctx, returns(1))
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, errDown)
		assert.True(t, command.NotRun(err))
		assert.ErrorIs(t, r.doWithin(0, returns(1)).Err, context.DeadlineExceeded)
		assert.Equal(t, []events.Kind{events.CallCanceled, events.CallFailed}, r.kinds())
		assert.Zero(t, r.runs.Load())
	})
}

func TestFallbackAnswersAfterTheCallersDeadline(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{Fallback: spare}, "timeout.inline", inline, "retry.enabled", "on", "retry.delay", "0s")
		for _, deadline := range []time.Duration{time.Second, 5 * time.Second} { // the second is the limit too
			res := r.doWithin(deadline, hangs)
			assert.Equal(t, -1, res.Value)
			assert.Equal(t, 1, res.Attempts)
			assert.ErrorIs(t, res.Cause, context.DeadlineExceeded)
			assert.NotErrorIs(t, res.Cause, timeout.ErrExceeded)
		}
	})
}

func TestKeep(t *testing.T) {
	type key struct{}
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{Check: refuseNegative}, "timeout.inline", inline, "timeout.limit", "50ms")
		var attempt, kept context.Context
		keeps := func(next action) action {
			return func(ctx context.Context) (int, error) {
				var cancel context.CancelFunc
				attempt = ctx
				kept, cancel = timeout.Keep(context.WithValue(ctx, key{}, "value"))
				t.Cleanup(cancel)
				return next(kept)
			}
		}
		caller, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := r.Execute(caller, keeps(returns(1)))
		require.NoError(t, err)
		time.Sleep(time.Minute)
		_, hasDeadline := kept.Deadline()
		assert.False(t, hasDeadline)
		assert.Error(t, attempt.Err())
		assert.NoError(t, kept.Err())
		assert.Equal(t, "value", kept.Value(key{}))
		assert.Zero(t, r.Stats().InFlight)
		cancel()
		assert.Error(t, kept.Err())

		r.do(keeps(fails(errDown)))
		assert.Error(t, kept.Err())

		assert.Equal(t, 50*ms, took(func() { assert.ErrorIs(t, r.do(keeps(hangs)).Err, timeout.ErrExceeded) }))
		assert.Equal(t, context.DeadlineExceeded, context.Cause(kept))

		err = r.do(keeps(func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, errors.Join(errDown, ctx.Err())
		})).Err
		assert.ErrorIs(t, err, errDown)
		assert.NotErrorIs(t, err, context.Canceled, "nobody cancelled")

		assert.Equal(t, -1, r.do(keeps(returns(-1))).Value)
		assert.NoError(t, kept.Err(), "a refused result that is returned can still be read")
	})
}

func TestRegistryDoAlwaysWaits(t *testing.T) {
	bubble(t, func(t *testing.T) {
		reg := command.NewRegistry()
		require.NoError(t, reg.Declare("db", func(s *config.Settings) { s.Timeout.Limit = 10 * ms }))
		written := false
		err := reg.Do(t.Context(), "db", func(context.Context) error {
			time.Sleep(time.Second)
			written = true
			return nil
		})
		assert.ErrorIs(t, err, timeout.ErrExceeded)
		assert.True(t, written)
	})
}
