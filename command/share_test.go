package command_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/timeout"
)

func collapsing(t *testing.T, settings ...string) *rig {
	return newRig(t, spec{CollapseKey: oneKey}, append(settings, "collapser.enabled", "on")...)
}

func TestSharedRunOutlivesEitherWaiter(t *testing.T) {
	for leaver := range 2 {
		bubble(t, func(t *testing.T) {
			r := collapsing(t)
			var answers [2]<-chan result
			var cancels [2]context.CancelFunc
			for i := range answers {
				answers[i], cancels[i] = r.start(within(time.Second, returns(i+1)))
			}
			assert.Equal(t, 1, r.Stats().InFlight)
			cancels[leaver]()
			err := (<-answers[leaver]).Err
			assert.ErrorIs(t, err, context.Canceled)
			assert.False(t, command.NotRun(err))
			want := []result{{Value: 1, Source: command.FromCollapser}, {Value: 1, Attempts: 1}}[leaver]
			assert.Equal(t, want, <-answers[1-leaver])
		})
	}
}

func TestSharedRunIsCancelledWhenAllLeaveAndNeverJoined(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := collapsing(t)
		var shared context.Context
		_, cancelA := r.start(func(ctx context.Context) (int, error) {
			shared = ctx
			time.Sleep(time.Second)
			return 1, nil
		})
		_, cancelB := r.start(hangs)
		cancelA()
		cancelB()
		synctest.Wait()
		assert.Equal(t, context.Canceled, shared.Err())
		assert.Equal(t, result{Value: 2, Attempts: 1}, r.do(returns(2)))
		time.Sleep(2 * time.Second)
		assert.Equal(t, []int{1}, r.discards())
	})
}

func TestSharedRunThatPanicsOrExitsFailsAllAndFreesTheKey(t *testing.T) {
	quiet.Capture(t)
	for _, crash := range []action{panics, exits} {
		bothModes(t, func(t *testing.T, inline string) {
			r := collapsing(t, "timeout.inline", inline)
			for _, res := range r.every(0, 5, after(time.Second, crash)) {
				require.ErrorAs(t, res.Err, new(*command.PanicError))
			}
			assert.Equal(t, 1, r.count(events.Panicked))
			assert.Equal(t, 2, r.do(returns(2)).Value)
		})
	}
}

func TestSharedRunIsOneTimeoutAndOneOutcome(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := collapsing(t, "timeout.limit", "100ms", "circuit.min_calls", "2")
		var waiters []<-chan result
		for range 10 {
			answer, _ := r.start(after(time.Second, returns(1)))
			waiters = append(waiters, answer)
			time.Sleep(10 * ms)
		}
		assert.Equal(t, result{Value: 2, Attempts: 1}, r.do(after(20*ms, returns(2))), "nobody joins during the grace")
		for _, answer := range waiters {
			assert.ErrorIs(t, (<-answer).Err, timeout.ErrExceeded)
		}
		assert.Equal(t, 1, r.count(events.TimedOut))
		assert.Equal(t, 9, r.count(events.Collapsed))
	})
}

func TestWaiterLeavesAtItsOwnTotalLimit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := collapsing(t, "timeout.total", "100ms")
		starter, _ := r.start(within(120*ms, returns(1)))
		time.Sleep(50 * ms)
		assert.Equal(t, 1, r.do(hangs).Value)
		assert.ErrorIs(t, (<-starter).Err, timeout.ErrExceeded)
	})
}

func TestOnlyASuccessIsSharedWithinTheWindow(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := collapsing(t)
		require.Equal(t, errDown, r.do(fails(errDown)).Err)
		require.Equal(t, 1, r.do(after(30*ms, returns(1))).Value)
		time.Sleep(69 * ms)
		require.Equal(t, result{Value: 1, Source: command.FromCollapser}, r.do(returns(2)))
		time.Sleep(ms)
		assert.Equal(t, 3, r.do(returns(3)).Value)
	})
}

func TestColdKeyRunsOnce(t *testing.T) {
	for _, window := range []string{"100ms", "0s"} {
		r := newRig(t, spec{CacheKey: oneKey}, "collapser.enabled", "on", "collapser.window", window, "timeout.limit", "1h")
		var callers sync.WaitGroup
		for range 1000 {
			callers.Go(func() { assert.Equal(t, 1, r.do(returns(1)).Value) })
		}
		callers.Wait()
		assert.EqualValues(t, 1, r.runs.Load())
	}
}

func TestEachReceiverGetsItsOwnClone(t *testing.T) {
	for _, collapsed := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			cmd := command.Must(command.New(command.NewRegistry(), command.Spec[string, []int]{
				Name:     "list",
				Run:      func(context.Context, string) ([]int, error) { time.Sleep(ms); return []int{0}, nil },
				CacheKey: func(_ context.Context, key string) string { return key },
				Clone:    slices.Clone[[]int],
				Settings: func(s *config.Settings) { s.Collapser.Enabled = collapsed },
			}))
			for range 2 {
				for _, answer := range []<-chan command.Result[[]int]{cmd.ExecuteAsync(t.Context(), "k"), cmd.ExecuteAsync(t.Context(), "k")} {
					list := (<-answer).Value
					require.Zero(t, list[0])
					list[0]++
				}
			}
		})
	}
}

func TestObserverOfASharedRunMayAskForItsKey(t *testing.T) {
	for kind, settings := range map[events.Kind][]string{
		events.CircuitOpened: {"circuit.min_calls", "1"},
		events.AttemptFailed: {},
		events.ChaosInjected: {"chaos.enabled", "on", "chaos.error_rate", "1"},
	} {
		bubble(t, func(t *testing.T) {
			r := collapsing(t, settings...)
			var asked atomic.Bool
			r.reg.Events().Observe(func(context.Context, events.Event) {
				if !asked.Swap(true) {
					r.do(returns(1))
				}
			}, kind)
			waited := took(func() { assert.Error(t, r.do(fails(errDown)).Err) })
			assert.True(t, asked.Load())
			assert.Equal(t, kind == events.ChaosInjected, waited > 0, "only an event from within the run must wait it out")
		})
	}
}
