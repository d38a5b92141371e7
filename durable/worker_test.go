package durable_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

func numbered(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, prefix+strconv.Itoa(i))
	}
	return ids
}

func TestWorkerStartsJobsTheMomentTheyAreDue(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		s := spec{Run: succeedsAt(3), Policy: every(1234*time.Millisecond, 3)}
		client, worker := plain(t, store, s), plain(t, store, s)
		worker.work()
		pass(77 * time.Millisecond)
		began := time.Now()
		client.enqueue("now")
		require.NoError(t, client.kind.EnqueueAt(t.Context(), "later", "x", began.Add(time.Hour+time.Millisecond)))
		for id, delay := range map[string]time.Duration{"now": 0, "later": time.Hour + time.Millisecond} {
			result, err := client.kind.Wait(t.Context(), id)
			require.NoError(t, err)
			for i, a := range result.History {
				require.Equal(t, delay+time.Duration(i)*1234*time.Millisecond, a.Started.Sub(began))
			}
		}
		require.EqualValues(t, 6, worker.runs.Load())
	})
}

func TestConcurrencyBoundsDoAndRunTogether(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var running, over atomic.Int32
		n := newNode(t, store, durable.Options{Concurrency: 4}, spec{Run: func(_ context.Context, in string) (string, error) {
			if running.Add(1) > 4 {
				over.Add(1)
			}
			defer running.Add(-1)
			time.Sleep(time.Second)
			return in, nil
		}})
		n.work()
		n.enqueue(numbered("run", 20)...)
		for _, id := range numbered("do", 20) {
			n.start(t.Context(), id, id)
		}
		require.Len(t, n.ids(durable.Filter{}), 40, "a job is stored before it has a slot")
		pass(10 * time.Second)
		require.Len(t, n.ids(durable.Filter{State: durable.Succeeded}), 40)
		require.Zero(t, over.Load())
	})
}

func TestBacklogOfOneKindStarvesNoOther(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := newNode(t, store, durable.Options{Concurrency: 10}, spec{Run: func(_ context.Context, in string) (string, error) {
			time.Sleep(time.Second)
			return in, nil
		}})
		n.enqueue(numbered("", 2500)...)
		n.work()
		urgent, err := durable.Register(n.Queue, spec{Kind: "urgent", Run: echo})
		require.NoError(t, err)
		require.NoError(t, urgent.Enqueue(t.Context(), "urgent", "x"))
		pass(time.Second)
		require.Equal(t, durable.Succeeded, n.get("urgent").State)
		pass(250 * time.Second)
		require.EqualValues(t, 2500, n.runs.Load())
	})
}

func TestDrainWaitsForRetriesAndOtherOwners(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: succeedsAt(2), Policy: every(time.Minute, 2)})
		require.NoError(t, n.Drain(t.Context()))
		n.enqueue("a")
		plain(t, store, spec{Run: succeedsAt(2), Policy: every(2*time.Minute, 2)}).start(t.Context(), "b", "x")
		plain(t, store, spec{Kind: "unknown", Run: echo}).enqueue("c")

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, n.Drain(ctx), context.DeadlineExceeded)
		require.NoError(t, n.Drain(t.Context()))
		require.Equal(t, []string{"a", "b"}, n.ids(durable.Filter{State: durable.Succeeded}))

		n.work()
		require.ErrorContains(t, n.Drain(t.Context()), "at work already")
	})
}

func TestFinishedJobsAreKeptByAgeAndByCount(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		options := durable.Options{KeepFor: 10 * time.Minute, KeepCount: 3}
		n := newNode(t, store, options, spec{Run: echo})
		newNode(t, store, options, spec{Run: echo}).work()
		other := plain(t, store, spec{Kind: "other", Run: echo})
		require.NoError(t, (<-other.start(t.Context(), "other", "x")).err)
		require.NoError(t, n.kind.EnqueueAt(t.Context(), "waiting", "x", time.Now().Add(time.Hour)))
		for _, id := range numbered("", 5000) {
			_, err := n.kind.Do(t.Context(), id, id)
			require.NoError(t, err)
			time.Sleep(10 * time.Microsecond)
		}
		pass(time.Second)
		require.Equal(t, []string{"4997", "4998", "4999", "other", "waiting"}, n.ids(durable.Filter{}))
		pass(9 * time.Minute)
		require.Len(t, n.ids(durable.Filter{}), 5)
		pass(2 * time.Minute)
		require.Equal(t, []string{"other", "waiting"}, n.ids(durable.Filter{}))
	})
}

func TestBurstOfEnqueuesBeyondTheRoomSpendsNoAttempt(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := newNode(t, store, durable.Options{Concurrency: 4}, spec{Policy: every(0, 1), Run: func(_ context.Context, in string) (string, error) {
			time.Sleep(time.Minute)
			return in, nil
		}})
		n.work()
		n.enqueue("a", "b", "c")
		n.link.on("Commit", func(_ context.Context, send func() error) error {
			time.Sleep(time.Millisecond) // so that each of the burst sees the one free slot
			return send()
		})
		for _, id := range numbered("", 9) {
			go n.enqueue(id)
		}
		pass(time.Second)
		require.Empty(t, n.seen(durable.HandedBack), "no job is stored as running without a place")
		require.Len(t, n.ids(durable.Filter{State: durable.Running}), 4)
		pass(3 * time.Minute)
		require.Len(t, n.ids(durable.Filter{State: durable.Succeeded}), 12)
		require.EqualValues(t, 12, n.runs.Load())
	})
}
