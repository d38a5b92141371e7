package command_test

import (
	"context"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/timeout"
)

func exits(context.Context) (int, error) {
	runtime.Goexit()
	return 0, nil
}

func TestPanicIsLoggedOnceThoughAFallbackAnswers(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		log := quiet.Capture(t)
		r := newRig(t, spec{Fallback: spare}, "timeout.inline", inline)
		var p *command.PanicError
		require.ErrorAs(t, r.do(panics).Cause, &p)
		assert.Equal(t, "boom", p.Value)
		assert.Contains(t, string(p.Stack), "command_test.panics")
		assert.Equal(t, 1, log.Panics())
		assert.Equal(t, []events.Kind{events.Panicked, events.AttemptFailed, events.FallbackSucceeded, events.CallDegraded}, r.kinds())
	})
}

func TestGoexitIsAFailure(t *testing.T) {
	quiet.Capture(t)
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{}, "timeout.inline", inline, "circuit.min_calls", "2")
		require.ErrorAs(t, (<-r.ExecuteAsync(t.Context(), exits)).Err, new(*command.PanicError))
		returned := false
		go func() {
			r.do(exits)
			returned = true
		}()
		synctest.Wait()
		assert.Equal(t, inline == "false", returned, "on the caller's goroutine it goes on")
		st := r.Stats()
		assert.Equal(t, circuit.Open, st.Circuit)
		assert.EqualValues(t, 2, st.Failed)
		assert.Zero(t, st.InFlight)
	})
}

func TestPanicInAnyOtherFunctionFailsTheCallAndLeaksNothing(t *testing.T) {
	quiet.Capture(t)
	key := func(context.Context, action) string { panic("boom") }
	for name, s := range map[string]spec{
		"CacheKey":    {CacheKey: key},
		"CollapseKey": {CollapseKey: key},
		"Partition":   {Partition: key},
		"Check":       {Check: func(int) error { panic("boom") }},
		"Classify":    {Classify: func(error) command.Class { panic("boom") }},
		"Clone":       {CacheKey: oneKey, Clone: func(int) int { panic("boom") }},
	} {
		t.Run(name, func(t *testing.T) {
			bothModes(t, func(t *testing.T, inline string) {
				r := newRig(t, s, "timeout.inline", inline, "collapser.enabled", "on")
				a := returns(1)
				if s.Classify != nil {
					a = fails(errDown)
				}
				require.ErrorAs(t, (<-r.ExecuteAsync(t.Context(), a)).Err, new(*command.PanicError))
				st := r.Stats()
				assert.EqualValues(t, 1, st.Calls)
				assert.EqualValues(t, 1, st.Failed)
				assert.Zero(t, st.InFlight)
			})
		})
	}
}

func TestPanicInDiscardIsContained(t *testing.T) {
	log := quiet.Capture(t)
	bubble(t, func(t *testing.T) {
		cmd := command.Must(command.New(command.NewRegistry(), spec{
			Name: "dep", Discard: func(action, int) { panic("boom") },
			Run: func(ctx context.Context, do action) (int, error) { return do(ctx) },
		}))
		_, err := cmd.Execute(t.Context(), after(time.Minute, returns(1)))
		require.ErrorIs(t, err, timeout.ErrExceeded)
		time.Sleep(time.Minute)
		assert.Equal(t, 1, log.Panics())
	})
}

func TestHandlersPanicGoesOnAfterItIsRecorded(t *testing.T) {
	cmd := command.Must(command.New(command.NewRegistry(), command.Spec[attempt.Inbound, int]{
		Name: "server", Run: func(ctx context.Context, handle attempt.Inbound) (int, error) { return 0, handle(ctx) },
	}))
	assert.PanicsWithValue(t, "boom", func() { _, _ = cmd.Execute(t.Context(), func(context.Context) error { panic("boom") }) })
	st := cmd.Stats()
	assert.EqualValues(t, 1, st.Failed)
	assert.Zero(t, st.InFlight)
}

func TestObserversMayCallBackOrPanic(t *testing.T) {
	quiet.Capture(t)
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{}, "circuit.min_calls", "1")
		r.reg.Events().Observe(func(context.Context, events.Event) { panic("boom") })
		r.reg.Events().Observe(func(context.Context, events.Event) {
			assert.Equal(t, circuit.Open, r.Stats().Circuit)
			r.ResetCircuit()
			r.set("circuit.min_calls", "5")
			assert.NoError(t, r.do(returns(1)).Err)
		}, events.CircuitOpened)
		assert.Equal(t, errDown, r.do(fails(errDown)).Err)
		assert.ElementsMatch(t, []events.Kind{events.CircuitOpened, events.CircuitClosed, events.SettingsChanged},
			slices.DeleteFunc(r.kinds(), func(k events.Kind) bool { return !k.IsStateChange() }))
	})
}

func TestInterceptorsContextReachesRunAndObservers(t *testing.T) {
	type key struct{}
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{})
		stop := r.reg.Intercept(func(ctx context.Context, name string) context.Context {
			return context.WithValue(ctx, key{}, len(name))
		})
		read := func(ctx context.Context) (int, error) {
			n, _ := ctx.Value(key{}).(int)
			return returns(n)(ctx)
		}
		observed := 0
		r.reg.Events().Observe(func(ctx context.Context, _ events.Event) { observed, _ = read(ctx) })
		assert.Equal(t, 3, r.do(read).Value)
		assert.Equal(t, 3, observed)
		stop()
		assert.Zero(t, r.do(read).Value)
	})
}

func TestNilPointerAsAnErrorIsAPanicLikeAnyOther(t *testing.T) {
	quiet.Capture(t)
	var missing *os.PathError
	bothModes(t, func(t *testing.T, inline string) {
		r := newRig(t, spec{Classify: classify, Fallback: func(context.Context, action, error) (int, error) { return 0, missing }}, "timeout.inline", inline)
		assert.ErrorAs(t, (<-r.ExecuteAsync(t.Context(), fails(missing))).Err, new(*command.PanicError))
		assert.Equal(t, 2, r.count(events.Panicked))
	})
}
