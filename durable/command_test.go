package durable_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/durable"
)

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
