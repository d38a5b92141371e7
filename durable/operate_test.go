package durable_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func TestPauseStopsAKindInEveryProcessUntilItIsResumed(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		s := spec{Run: sleeping(time.Minute), Concurrency: 1}
		operator, worker := plain(t, store, spec{Kind: "other", Run: echo}), plain(t, store, s)
		other, err := durable.Register(worker.Queue, spec{Kind: "other", Run: echo})
		require.NoError(t, err)
		worker.work()
		worker.enqueue("running")
		pass(0)
		worker.enqueue("queued")
		require.NoError(t, operator.Pause(t.Context(), "test"))
		require.NoError(t, operator.Pause(t.Context(), "test"))
		pass(2 * time.Minute)

		late := plain(t, store, s)
		done := late.start(t.Context(), "done", "x")
		late.work()
		worker.enqueue("direct")
		require.NoError(t, other.Enqueue(t.Context(), "other", "x"))
		pass(time.Minute)
		require.Equal(t, []string{"other", "running"}, operator.ids(durable.Filter{State: durable.Succeeded}))
		require.Len(t, operator.ids(durable.Filter{}), 5, "a pause is not listed as a job")
		require.EqualValues(t, 1, worker.runs.Load()+late.runs.Load())
		require.Len(t, worker.seen(durable.KindPaused), 1)

		require.NoError(t, operator.Resume(t.Context(), "test"))
		require.NoError(t, operator.Resume(t.Context(), "test"))
		pass(time.Second)
		require.EqualValues(t, 3, worker.runs.Load()+late.runs.Load())
		require.NoError(t, (<-done).err)
		require.ErrorContains(t, operator.Pause(t.Context(), "a/b"), "without a slash")
	})
}

func TestPauseHoldsBackRetriesAndOutlastsAFailingStore(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: succeedsAt(2), Policy: every(time.Second, 2)})
		done := n.start(t.Context(), "a", "x")
		require.NoError(t, n.Pause(t.Context(), "test"))
		n.link.on("Get", func(context.Context, func() error) error { return errStore })
		pass(5 * time.Second)
		n.link.mend()
		pass(time.Minute)
		require.EqualValues(t, 1, n.runs.Load())
		require.NoError(t, n.Resume(t.Context(), "test"))
		require.NoError(t, (<-done).err)
	})
}

func TestKindKeepsToItsOwnConcurrencyAndLeavesRoomForOthers(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := newNode(t, store, durable.Options{Concurrency: 4}, spec{Run: sleeping(time.Minute), Concurrency: 2})
		other, err := durable.Register(n.Queue, spec{Kind: "other", Run: echo})
		require.NoError(t, err)
		n.work()
		n.enqueue(numbered("run", 10)...)
		for _, id := range numbered("do", 10) {
			n.start(t.Context(), id, id)
		}
		require.NoError(t, plain(t, store, spec{Kind: "other", Run: echo}).kind.Enqueue(t.Context(), "urgent", "x"))
		_, err = other.Do(t.Context(), "at once", "x")
		require.NoError(t, err)
		pass(time.Second)
		require.Len(t, n.seen(durable.JobSucceeded), 2)
		for minute := range 10 {
			require.EqualValues(t, 2*minute+2, n.runs.Load())
			pass(time.Minute)
		}
	})
}

func TestNestedDoThroughAnotherKindBorrowsItsKindsPlace(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var inner *durable.Kind[string, string]
		n := newNode(t, store, durable.Options{Concurrency: 1}, spec{Run: func(ctx context.Context, in string) (string, error) {
			if len(in) > 1 {
				return in, nil
			}
			result, err := inner.Do(ctx, in+"i", in+"i")
			return result.Value, err
		}})
		inner, _ = durable.Register(n.Queue, spec{Kind: "inner", Run: func(ctx context.Context, in string) (string, error) {
			result, err := n.kind.Do(ctx, in+"o", in+"o")
			return result.Value, err
		}})
		require.Equal(t, "aio", (<-n.start(t.Context(), "a", "a")).Value)
	})
}

func TestStatsCountEachStateAndFindTheOldestDueJob(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Policy: every(time.Hour, 2), Run: func(ctx context.Context, in string) (string, error) {
			switch in {
			case "running":
				return blocking(ctx, in)
			case "held":
				return "", errDown
			case "snoozed":
				return "", durable.Snooze(time.Hour)
			case "failed":
				return "", retrypolicy.Permanent(errDown)
			}
			return in, nil
		}})
		oldest := func() time.Time {
			stats, err := n.Stats(t.Context())
			require.NoError(t, err)
			return stats[len(stats)-1].OldestDue
		}
		for _, id := range []string{"running", "held", "snoozed", "failed", "succeeded"} {
			n.start(t.Context(), id, id)
		}
		require.NoError(t, n.kind.EnqueueAt(t.Context(), "later", "x", time.Now().Add(10*time.Minute)))
		require.Zero(t, oldest())
		pass(time.Second)
		first := time.Now().UTC()
		n.enqueue("first")
		pass(time.Minute)
		n.enqueue("second")
		require.NoError(t, n.Pause(t.Context(), "absent"))

		stats, err := n.Stats(t.Context())
		require.NoError(t, err)
		require.Equal(t, []durable.KindStats{
			{Kind: "absent", Paused: true, Jobs: map[durable.State]int{"waiting": 0, "running": 0, "succeeded": 0, "failed": 0, "canceled": 0}},
			{Kind: "test", OldestDue: first, Jobs: map[durable.State]int{"waiting": 5, "running": 1, "succeeded": 1, "failed": 1, "canceled": 0}},
		}, stats)
		require.Equal(t, []durable.Activity{{Kind: "test", Succeeded: 1, Failed: 2, Snoozed: 1, GaveUp: 1, Running: 1}}, n.Activity())

		_, err = n.Cancel(t.Context(), "first")
		require.NoError(t, err)
		require.Equal(t, first.Add(time.Minute), oldest())
		_, err = n.Cancel(t.Context(), "second")
		require.NoError(t, err)
		require.Zero(t, oldest())
		pass(20 * time.Minute)
		require.Equal(t, first.Add(10*time.Minute-time.Second), oldest())
	})
}

// walkingStore counts the keys that etcd would walk: all in a range, whatever the limit.
type walkingStore struct {
	*durable.MemoryStore
	walked int
}

func (s *walkingStore) Scan(ctx context.Context, from, to string, limit int) ([]string, error) {
	_, _ = s.Count(ctx, from, to)
	return s.MemoryStore.Scan(ctx, from, to, limit)
}

func (s *walkingStore) Count(ctx context.Context, from, to string) (int, error) {
	n, err := s.MemoryStore.Count(ctx, from, to)
	s.walked += n
	return n, err
}

func TestStatsDoNotWalkTheBacklog(t *testing.T) {
	bubble(t, func(t *testing.T, memory *durable.MemoryStore) {
		store := &walkingStore{MemoryStore: memory}
		n := plain(t, store, spec{Run: echo})
		for _, id := range numbered("", 2000) {
			n.enqueue(id)
			time.Sleep(time.Second)
		}
		for i := range 3 {
			store.walked = 0
			stats, err := n.Stats(t.Context())
			require.NoError(t, err)
			require.Equal(t, 2000-i, stats[0].Jobs[durable.Waiting])
			require.True(t, i == 0 || store.walked < 10, "walked %d keys", store.walked)
			_, err = n.Cancel(t.Context(), strconv.Itoa(i))
			require.NoError(t, err)
		}
	})
}

func TestEnqueueMany(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		var items []durable.Item[string]
		for _, id := range numbered("", 1000) {
			items = append(items, durable.Item[string]{ID: id, Input: id})
		}
		items[1].Due = time.Now().Add(time.Hour).UTC()
		require.ErrorContains(t, n.kind.EnqueueMany(t.Context(), append(items, durable.Item[string]{})), "item 1000: a job needs an id")
		require.Empty(t, n.ids(durable.Filter{}))
		require.NoError(t, n.kind.EnqueueMany(t.Context(), nil))

		n.link.cut()
		began := time.Now()
		require.ErrorIs(t, n.kind.EnqueueMany(t.Context(), items), errStore)
		require.Less(t, time.Since(began), 3*time.Second)

		commits := 0
		n.link.on("Commit", func(_ context.Context, send func() error) error {
			n.mu.Lock()
			commits++
			n.mu.Unlock()
			time.Sleep(time.Millisecond)
			return send()
		})
		require.NoError(t, n.kind.Enqueue(t.Context(), "7", "another"))
		err := n.kind.EnqueueMany(t.Context(), append(items, items[999]))
		require.ErrorIs(t, err, durable.ErrConflict)
		require.ErrorContains(t, err, `1 of 1001 jobs were refused, and the others are stored: job "7"`)
		require.Len(t, n.seen(durable.Enqueued), 1000)
		require.Equal(t, items[1].Due, n.get("1").Due)
		require.Less(t, commits, 20)
	})
}

func TestKeepCountSpansAllFinalStates(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := newNode(t, store, durable.Options{KeepCount: 3}, spec{Policy: every(0, 1), Run: func(ctx context.Context, in string) (string, error) {
			return succeedsAt(len(in))(ctx, in)
		}})
		for _, id := range []string{"a", "bb", "c", "dd", "e", "ff"} {
			<-n.start(t.Context(), id, id)
			time.Sleep(time.Millisecond)
		}
		pass(time.Second)
		require.Equal(t, []string{"dd", "e", "ff"}, n.ids(durable.Filter{}))
	})
}

type faultyTracer struct{ trace string }

func (f faultyTracer) Inject(context.Context) string { return f.trace }

func (faultyTracer) StartAttempt(context.Context, durable.Info, string) (context.Context, func(durable.Event)) {
	panic("broken")
}

func TestFaultyTracerHarmsNoJob(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		for trace, want := range map[string]string{"span": "span", "\xff": "", strings.Repeat("x", 257): ""} {
			n.SetTracer(faultyTracer{trace})
			result, err := n.kind.Do(t.Context(), strconv.Itoa(len(trace)), "x")
			require.NoError(t, err)
			require.Equal(t, want, result.Trace)
		}
	})
}
