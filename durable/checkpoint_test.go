package durable_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

func TestACheckpointOutlastsSnoozesAndRetryButNotItsStep(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var seen []string
		outcomes := []error{durable.Snooze(time.Second), errDown, errDown, nil, nil}
		run := func(ctx context.Context, in string) (string, error) {
			info, _ := durable.Current(ctx)
			seen = append(seen, info.Checkpoint)
			return in, info.WithCheckpoint(outcomes[len(seen)-1], fmt.Sprint(len(seen)))
		}
		s := spec{Run: run, Then: []durable.Step[string, string]{step("next", run)}, Policy: every(time.Second, 2)}
		first := plain(t, store, s)
		require.ErrorIs(t, (<-first.start(t.Context(), "a", "x")).err, errDown)

		second := plain(t, store, s)
		_, err := second.Retry(t.Context(), "a")
		require.NoError(t, err)
		require.NoError(t, second.Drain(t.Context()))
		require.Equal(t, []string{"", "1", "2", "3", ""}, seen)
	})
}

func TestAnAttemptThatWasCutOffIsKnownToTheNext(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		first := plain(t, store, spec{Run: blocking})
		first.enqueue("a")
		first.work()()

		var interrupted []bool
		run := func(ctx context.Context, in string) (string, error) {
			info, _ := durable.Current(ctx)
			interrupted = append(interrupted, info.Interrupted)
			return in, nil
		}
		second := plain(t, store, spec{Run: run, Then: []durable.Step[string, string]{step("next", run)}})
		require.NoError(t, second.Drain(t.Context()))
		require.Equal(t, []bool{true, false}, interrupted)
	})
}

func TestACheckpointThatCannotBeStoredFailsTheJob(t *testing.T) {
	for _, text := range []string{strings.Repeat("x", 8<<10+1), "\xff"} {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			n := plain(t, store, spec{Run: func(ctx context.Context, _ string) (string, error) {
				info, _ := durable.Current(ctx)
				return "", info.WithCheckpoint(errDown, text)
			}})
			require.ErrorContains(t, (<-n.start(t.Context(), "a", "x")).err, "checkpoint is not UTF-8 of at most 8 KiB")
			require.EqualValues(t, 1, n.runs.Load())
		})
	}
}
