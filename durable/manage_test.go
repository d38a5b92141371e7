package durable_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

func TestCancelReachesAJobWhereverItIs(t *testing.T) {
	for name, run := range map[string]func(context.Context, string) (string, error){"running": blocking, "waiting": failing} {
		for _, local := range []bool{true, false} {
			bubble(t, func(t *testing.T, store *durable.MemoryStore) {
				n := plain(t, store, spec{Run: run, Policy: every(time.Hour, 5)})
				tool, within := n, time.Duration(0)
				if !local {
					tool, within = plain(t, store, spec{Kind: "tool", Run: echo}), time.Second
				}
				done := n.start(t.Context(), "a", "x")
				began := time.Now()
				for range 2 {
					job, err := tool.Cancel(t.Context(), "a")
					require.NoError(t, err)
					require.Equal(t, durable.Canceled, job.State)
				}
				require.ErrorIs(t, (<-done).err, durable.ErrCanceled, name)
				require.LessOrEqual(t, time.Since(began), within, name)
				require.Len(t, tool.seen(durable.JobCanceled), 1)
				job, err := tool.Wait(t.Context(), "a")
				require.NoError(t, err)
				require.ErrorIs(t, job.Err(), durable.ErrCanceled)
			})
		}
	}
}

func TestRetryRunsAFailedJobAgainWithAllItsAttempts(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: failing, Policy: every(time.Second, 2)})
		n.work()
		n.enqueue("a")
		_, err := n.Retry(t.Context(), "a")
		require.ErrorIs(t, err, durable.ErrWrongState)
		pass(time.Minute)
		_, err = n.Cancel(t.Context(), "a")
		require.ErrorIs(t, err, durable.ErrWrongState)

		// The answer is lost, and the job fails anew before the write is sent again.
		tool := plain(t, store, spec{Kind: "tool", Run: echo})
		tool.link.on("Commit", func(_ context.Context, send func() error) error {
			defer time.Sleep(3 * time.Second)
			tool.link.mend()
			require.NoError(t, send())
			return errStore
		})
		_, err = tool.Retry(t.Context(), "a")
		require.NoError(t, err)
		pass(time.Minute)
		require.EqualValues(t, 4, n.runs.Load())
		require.EqualError(t, n.get("a").Err(), "retries exhausted after attempt 2 (no attempts left): #1-2 down")
	})
}

func TestUnknownIDIsNotFound(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		for _, call := range []func(context.Context, string) (durable.Job, error){n.Get, n.Wait, n.Cancel, n.Retry} {
			_, err := call(t.Context(), "nobody")
			require.ErrorIs(t, err, durable.ErrNotFound)
			require.ErrorContains(t, err, `"nobody"`)
		}
	})
}

func TestListPicksByKindAndState(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		a := plain(t, store, spec{Kind: "a", Run: echo})
		b := plain(t, store, spec{Kind: "a.b", Run: failing, Policy: every(time.Hour, 2)})
		c := plain(t, store, spec{Kind: "c", Run: blocking})
		a.start(t.Context(), "done", "x")
		b.start(t.Context(), "held", "x")
		c.start(t.Context(), "running", "x")
		many := numbered("many/", 200)
		a.enqueue(many...)

		require.Len(t, a.ids(durable.Filter{}), 203)
		require.Equal(t, []string{"held"}, a.ids(durable.Filter{Kind: "a.b"}))
		require.Equal(t, []string{"running"}, a.ids(durable.Filter{State: durable.Running}))
		require.Equal(t, []string{"done"}, a.ids(durable.Filter{State: durable.Succeeded}))
		require.Empty(t, a.ids(durable.Filter{State: durable.Failed}))
		require.ElementsMatch(t, append(many, "held"), a.ids(durable.Filter{State: durable.Waiting}))
		require.ElementsMatch(t, many, a.ids(durable.Filter{Kind: "a", State: durable.Waiting}))

		var last error
		for _, last = range a.List(t.Context(), durable.Filter{State: "done"}) {
			require.Error(t, last)
		}
		require.ErrorContains(t, last, "use one of waiting, running")
	})
}
