package durable_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/durable"
)

func TestAttemptThatHasDoneSomethingIsCountedThoughItEndsInARejection(t *testing.T) {
	for name, c := range map[string]struct {
		attempts int
		charge   func(n *node, bare func()) func(context.Context)
	}{
		"through a command, once":  {1, throughCommand},
		"through a command, often": {3, throughCommand},
		"outside any command":      {1, func(_ *node, bare func()) func(context.Context) { return func(context.Context) { bare() } }},
		"by a new job": {3, func(n *node, bare func()) func(context.Context) {
			return func(ctx context.Context) {
				bare()
				_ = n.kind.EnqueueAt(ctx, time.Now().String(), "x", time.Now().Add(time.Hour))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, store *durable.MemoryStore) {
				var charges atomic.Int32
				var charge func(context.Context)
				rejecting := protected(forcedOpen)
				n := plain(t, store, spec{Policy: every(time.Second, c.attempts), Run: func(ctx context.Context, in string) (string, error) {
					charge(ctx)
					return rejecting.Execute(ctx, in)
				}})
				charge = c.charge(n, func() { charges.Add(1) })
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				result, err := n.kind.Do(ctx, "a", "x")
				require.ErrorIs(t, err, circuit.ErrOpen)
				require.False(t, command.NotRun(err))
				require.Equal(t, durable.Failed, result.State)
				require.EqualValues(t, c.attempts, charges.Load())
				require.Zero(t, rejecting.Stats().PutOff, "a rejection that spends an attempt is a failed call")
			})
		})
	}
}

func throughCommand(_ *node, bare func()) func(context.Context) {
	charge := command.Must(command.New(command.NewRegistry(), command.Spec[string, string]{
		Name: "charge",
		Run:  func(context.Context, string) (string, error) { bare(); return "", nil },
	}))
	return func(ctx context.Context) { _, _ = charge.Execute(ctx, "") }
}

func TestJobsAtTheirCommandsRateLimitRunOnceAndAreNoFailedCalls(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		limited := protected(func(s *config.Settings) {
			s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst, s.RateLimit.MaxWait = true, 50, 1, 0
		})
		n := plain(t, store, spec{
			Policy: every(time.Second, 1), Command: limited,
			Then: []durable.Step[string, string]{{Name: "again", Command: limited}},
		})
		n.enqueue(numbered("", 150)...)
		require.NoError(t, n.Drain(t.Context()))
		require.Len(t, n.seen(durable.JobSucceeded), 150)
		stats := limited.Stats()
		require.EqualValues(t, len(n.seen(durable.Snoozed)), stats.PutOff)
		require.Positive(t, stats.PutOff)
		require.EqualValues(t, 300, stats.Succeeded)
		require.Zero(t, stats.Failed)
	})
}

func TestCommandThatAShutdownFindsStillWaitingSpendsNoAttempt(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		first := plain(t, store, spec{Policy: every(0, 1), Command: protected(func(s *config.Settings) {
			s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst, s.RateLimit.MaxWait = true, 1, 1, 2*time.Second
		})})
		first.enqueue("a", "b")
		first.work()
		require.NoError(t, first.Abort())
		second := plain(t, store, spec{Policy: every(0, 1), Run: echo})
		require.NoError(t, second.Drain(t.Context()))
		require.EqualValues(t, 1, second.runs.Load())
		require.Len(t, second.ids(durable.Filter{State: durable.Succeeded}), 2)
	})
}

func TestOnlyAHandlersOwnSnoozePutsItsJobOff(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		inner := plain(t, store, spec{Kind: "inner", Policy: every(0, 1).MaxElapsed(time.Second), Run: func(context.Context, string) (string, error) {
			return "", durable.Snooze(time.Hour)
		}})
		outer := plain(t, store, spec{Policy: every(0, 1), Run: func(ctx context.Context, in string) (string, error) {
			result, err := inner.kind.Do(ctx, "inner", in)
			return result.Value, err
		}})
		_, err := outer.kind.Do(t.Context(), "outer", "x")
		require.ErrorContains(t, err, "snoozed for 1h")
		require.EqualValues(t, 1, outer.runs.Load())
	})
}
