package durable_test

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func protected(settings func(*config.Settings)) *command.Command[string, string] {
	return command.Must(command.New(command.NewRegistry(), command.Spec[string, string]{Name: "call", Settings: settings, Run: echo}))
}

func forcedOpen(s *config.Settings) { s.Circuit.Mode = circuit.ForceOpen }

func TestRejectionsSpendNoAttemptAndABacklogDoesNotSpin(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var mended atomic.Bool
		rejecting := protected(forcedOpen)
		n := plain(t, store, spec{Policy: every(time.Second, 2).RetryOn(errDown), Run: func(ctx context.Context, in string) (string, error) {
			if mended.Load() {
				return in, nil
			}
			return rejecting.Execute(ctx, in)
		}})
		n.enqueue(numbered("", 500)...)
		n.work()
		pass(3 * time.Minute)
		before := n.runs.Load()
		pass(time.Minute)
		require.Less(t, n.runs.Load()-before, int32(25*60), "attempts in a minute")
		job := n.get("7")
		require.Zero(t, job.Attempt)
		require.Empty(t, job.History)
		require.Positive(t, job.Snoozes)
		require.Contains(t, job.SnoozeReason, "circuit open")
		require.ErrorIs(t, n.seen(durable.Snoozed)[0].Err, circuit.ErrOpen)

		mended.Store(true)
		pass(90 * time.Second)
		require.Len(t, n.seen(durable.JobSucceeded), 500)
		require.Empty(t, n.seen(durable.AttemptFailed))
		require.Zero(t, n.get("7").Snoozes)
	})
}

func TestJobsUnderARateLimitAllSucceedAtAboutItsPace(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Policy: every(time.Second, 1), Command: protected(func(s *config.Settings) {
			s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst, s.RateLimit.MaxWait = true, 20, 1, 0
		})})
		n.enqueue(numbered("", 100)...)
		began := time.Now()
		require.NoError(t, n.Drain(t.Context()))
		require.Len(t, n.seen(durable.JobSucceeded), 100)
		require.Less(t, time.Since(began), 40*time.Second)
		require.Less(t, len(n.seen(durable.AttemptStarted)), 1200)
	})
}

func TestSnoozeWaitsAndIsNotCounted(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		ready := time.Now().Add(3 * time.Hour)
		n := plain(t, store, spec{Policy: every(0, 1), Run: func(_ context.Context, in string) (string, error) {
			if time.Now().Before(ready) {
				return "", fmt.Errorf("not ready: %w", durable.Snooze(time.Hour))
			}
			return in, nil
		}})
		result, err := n.kind.Do(t.Context(), "a", "x")
		require.NoError(t, err)
		require.Equal(t, 1, result.Attempt)
		require.EqualValues(t, 4, n.runs.Load())
		require.WithinRange(t, time.Now(), ready, ready.Add(18*time.Minute))
		require.EqualError(t, n.seen(durable.Snoozed)[0].Err, "not ready: snoozed for 1h0m0s")
	})
}

func TestSnoozesEndWithMaxElapsed(t *testing.T) {
	for _, d := range []time.Duration{-1, 0, time.Second, time.Hour, math.MaxInt64} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			n := plain(t, store, spec{Policy: every(0, 1).MaxElapsed(time.Minute), Run: func(context.Context, string) (string, error) {
				return "", durable.Snooze(d)
			}})
			began := time.Now()
			result, err := n.kind.Do(t.Context(), "a", "x")
			require.ErrorIs(t, err, retrypolicy.ErrExhausted)
			require.Equal(t, durable.OutOfTime, result.Failure.Reason)
			require.LessOrEqual(t, time.Since(began), time.Minute)
			require.Less(t, n.runs.Load(), int32(100))
		})
	}
}

func TestSnoozedJobExpiresWhileNobodyWorks(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Policy: every(0, 1).MaxElapsed(time.Hour), Command: protected(forcedOpen)})
		n.enqueue("a")
		n.work()()
		pass(2 * time.Hour)
		require.NoError(t, n.Drain(t.Context()))
		require.Len(t, n.seen(durable.AttemptStarted), 1)
		require.ErrorContains(t, n.get("a").Err(), "(no time left): #1 call: circuit open")
		require.Len(t, n.get("a").History, n.get("a").Attempt)
	})
}

func TestRejectionMarkedPermanentFailsTheJob(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		rejecting := protected(forcedOpen)
		_, err := plain(t, store, spec{Run: func(ctx context.Context, in string) (string, error) {
			_, err := rejecting.Execute(ctx, in)
			return "", retrypolicy.Permanent(err)
		}}).kind.Do(t.Context(), "a", "x")
		require.ErrorIs(t, err, circuit.ErrOpen)
	})
}

func TestAskedWaitAboveMaxDelayIsTakenWithinMaxElapsed(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		run := func(ctx context.Context, in string) (string, error) {
			out, err := succeedsAt(2)(ctx, in)
			return out, retrypolicy.After(err, 61*time.Minute)
		}
		result, err := plain(t, store, spec{Run: run}).kind.Do(t.Context(), "a", "x")
		require.NoError(t, err)
		require.InDelta(t, 69*time.Minute, result.History[0].Wait, float64(8*time.Minute), "up to a quarter more than was asked")
		result, _ = plain(t, store, spec{Run: run, Policy: every(0, 20).MaxElapsed(time.Hour)}).kind.Do(t.Context(), "b", "x")
		require.Equal(t, durable.OutOfTime, result.Failure.Reason)
	})
}
