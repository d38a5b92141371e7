package durable_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/durable"
)

// The default circuit's refusals take time, during which a job holds its place.
func TestBacklogOutlastsAnOutageBehindTheDefaultCircuit(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		const jobs = 600
		var runs atomic.Int64
		down, back := time.Now().Add(time.Second), time.Now().Add(time.Minute)
		call := command.Must(command.New(command.NewRegistry(), command.Spec[string, string]{
			Name: "call",
			Run: func(_ context.Context, in string) (string, error) {
				runs.Add(1)
				time.Sleep(200 * time.Millisecond)
				if now := time.Now(); now.After(down) && now.Before(back) {
					return "", errDown
				}
				return in, nil
			},
		}))
		n := newNode(t, store, durable.Options{Concurrency: 20}, spec{Command: call})
		n.enqueue(numbered("", jobs)...)
		require.NoError(t, n.Drain(t.Context()))
		require.Len(t, n.seen(durable.JobSucceeded), jobs)
		require.Less(t, time.Since(back), 100*time.Second)

		failed, stats := len(n.seen(durable.AttemptFailed)), call.Stats()
		require.EqualValues(t, jobs+failed, runs.Load(), "an attempt is spent only by a run")
		require.EqualValues(t, failed, stats.Failed)
		require.EqualValues(t, len(n.seen(durable.Snoozed)), stats.PutOff)
		require.Greater(t, int(stats.PutOff), failed, "the circuit spares most attempts")
	})
}

func TestCommandIsAHandlerAndItsOpenCircuitIsWaitedOut(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		back := time.Now().Add(4 * time.Second)
		call := command.Must(command.New(command.NewRegistry(), command.Spec[string, string]{
			Name: "call",
			Settings: func(s *config.Settings) {
				s.Circuit.MinCalls, s.Circuit.FailureRate, s.Circuit.OpenFor = 2, 0.5, 5*time.Second
			},
			Run: func(ctx context.Context, _ string) (string, error) {
				if time.Now().Before(back) {
					return "", errDown
				}
				info, _ := durable.Current(ctx)
				return info.Key, nil
			},
		}))
		result, err := plain(t, store, spec{Run: call.Execute, Policy: every(time.Second, 20)}).kind.Do(t.Context(), "a", "x")
		require.NoError(t, err)
		require.Equal(t, "a", result.Value)
		require.ErrorIs(t, result.History[1].Err(), errDown)
		require.Len(t, result.History, 3, "the rejections in between are not attempts")
	})
}
