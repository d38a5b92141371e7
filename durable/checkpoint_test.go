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

func TestACheckpointMayHoldAnyBytes(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		texts := []string{"caf\xe9\x00\xff", "plain", strings.Repeat("x", 8<<10+1), ""}
		var seen []string
		n := plain(t, store, spec{Policy: every(time.Second, 4), Run: func(ctx context.Context, _ string) (string, error) {
			info, _ := durable.Current(ctx)
			seen = append(seen, info.Checkpoint)
			return "", info.WithCheckpoint(errDown, texts[len(seen)-1])
		}})
		n.enqueue("a")
		require.NoError(t, n.Drain(t.Context()))
		require.Equal(t, []string{"", texts[0], "plain", "plain"}, seen)
		require.Contains(t, n.get("a").History[2].Error, "8193 bytes is above 8 KiB and was not kept")
	})
}
