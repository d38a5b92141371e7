package durable_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

// pages returns the ids of all pages.
func (n *node) pages(f durable.Filter, limit int) (ids []string) {
	for cursor := ""; ; {
		page, err := n.Newest(n.t.Context(), f, cursor, limit)
		require.NoError(n.t, err)
		for _, e := range page.Entries {
			ids = append(ids, e.ID)
		}
		if cursor = page.Next; cursor == "" {
			return ids
		}
		require.Len(n.t, page.Entries, limit)
	}
}

func TestNewestPagesThroughAnySpreadOfTimes(t *testing.T) {
	for seed := range uint64(30) {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			random := rand.New(rand.NewPCG(seed, 0))
			n := plain(t, store, spec{Run: echo})
			var items []durable.Item[string]
			for range 1 + random.IntN(5) { // bursts, each at one moment or spread out
				at, gap := time.Now().Add(time.Microsecond<<random.IntN(50)), time.Duration(random.IntN(3))*time.Millisecond
				for range random.IntN(150) {
					at = at.Add(gap)
					items = append(items, durable.Item[string]{ID: fmt.Sprintf("order/é-%05d", len(items)), Due: at})
				}
			}
			require.NoError(t, n.kind.EnqueueMany(t.Context(), items))
			time.Sleep(time.Microsecond << random.IntN(38))
			want := n.ids(durable.Filter{State: durable.Waiting})
			slices.Reverse(want)
			for _, limit := range []int{1 + random.IntN(5), 1 + random.IntN(60)} {
				require.Equal(t, want, n.pages(durable.Filter{Kind: "test", State: durable.Waiting}, limit), seed)
			}
		})
	}
}

func TestNewestMergesKindsAndStates(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		nodes := []*node{
			plain(t, store, spec{Kind: "succeeds", Run: echo}),
			plain(t, store, spec{Kind: "fails", Run: failing, Policy: every(0, 1)}),
			plain(t, store, spec{Kind: "runs", Run: blocking}),
			plain(t, store, spec{Kind: "waits", Run: failing, Policy: every(time.Hour, 2)}),
		}
		for i, id := range numbered("", 8) {
			nodes[i%4].start(t.Context(), id, id)
			pass(time.Second)
		}
		_, err := store.Commit(t.Context(), []durable.Write{{ID: "bad", Key: "fails/e/0000000000000001/bad", Data: []byte("{")}})
		require.NoError(t, err)
		n := nodes[0]
		require.Equal(t, []string{"7", "6", "5", "4", "3", "2", "1", "0", "bad"}, n.pages(durable.Filter{}, 3))
		for state, want := range map[durable.State][]string{durable.Waiting: {"7", "3"}, durable.Running: {"6", "2"}, durable.Failed: {"5", "1", "bad"}} {
			require.Equal(t, want, n.pages(durable.Filter{State: state}, 1))
			count, err := n.Count(t.Context(), durable.Filter{State: state})
			require.NoError(t, err)
			require.Len(t, want, count)
		}
		page, err := n.Newest(t.Context(), durable.Filter{Kind: "fails"}, "", 5)
		require.NoError(t, err)
		require.ErrorIs(t, page.Entries[2].Problem, durable.ErrUnreadable)
		require.Equal(t, durable.Failed, page.Entries[2].State)

		for _, bad := range []struct {
			f      durable.Filter
			cursor string
			limit  int
		}{{limit: 0}, {limit: 1001}, {cursor: "7", limit: 1}, {f: durable.Filter{State: "done"}, limit: 1}, {f: durable.Filter{Kind: "a/b"}, limit: 1}} {
			_, err := n.Newest(t.Context(), bad.f, bad.cursor, bad.limit)
			require.ErrorIs(t, err, durable.ErrInvalid)
		}
	})
}

func TestNewestDoesNotWalkTheBacklog(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		var writes []durable.Write
		for i := range 100_000 {
			id := fmt.Sprint(i)
			key := fmt.Sprintf("test/w/%016x/%s", time.Now().UnixMicro()+50*int64(i), id)
			writes = append(writes, durable.Write{ID: id, Key: key, Data: []byte(`{"format":2,"k":"test","s":"waiting","in":0}`)})
		}
		_, err := store.Commit(t.Context(), writes)
		require.NoError(t, err)
		time.Sleep(24 * time.Hour)
		n := plain(t, store, spec{Run: echo})
		var scans atomic.Int32
		n.link.on("Scan", func(_ context.Context, send func() error) error { scans.Add(1); return send() })
		ask := func(cursor, first string, most int) string {
			scans.Store(0)
			page, err := n.Newest(t.Context(), durable.Filter{Kind: "test", State: durable.Waiting}, cursor, 50)
			require.NoError(t, err)
			require.Equal(t, first, page.Entries[0].ID)
			require.LessOrEqual(t, int(scans.Load()), most)
			return page.Next
		}
		ask("", "99999", 40)
		ask(ask("", "99999", 3), "99949", 12)
	})
}

func TestRetryAllAndCancelAll(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n, other := plain(t, store, spec{Run: failing, Policy: every(0, 1)}), plain(t, store, spec{Kind: "other", Run: echo})
		other.enqueue("other")
		n.enqueue(numbered("", 1179)...)
		n.work()
		pass(time.Second)
		failed, asOf := durable.Filter{Kind: "test", State: durable.Failed}, time.Now()
		pass(time.Second)
		for _, want := range []int{1179, 0} { // they fail again at once
			count, err := n.RetryAll(t.Context(), failed, asOf)
			require.NoError(t, err)
			require.Equal(t, want, count)
			pass(time.Second)
		}
		require.EqualValues(t, 2*1179, n.runs.Load())

		require.NoError(t, n.Pause(t.Context(), "test"))
		_, err := n.RetryAll(t.Context(), failed, time.Time{})
		require.NoError(t, err)
		asOf = time.Now()
		pass(time.Second)
		n.enqueue("later")
		count, err := n.CancelAll(t.Context(), durable.Filter{Kind: "test", State: durable.Waiting}, asOf)
		require.NoError(t, err)
		require.Equal(t, 1179, count)
		require.Equal(t, []string{"other", "later"}, n.ids(durable.Filter{State: durable.Waiting}))

		_, err = n.CancelAll(t.Context(), failed, asOf)
		require.ErrorIs(t, err, durable.ErrInvalid)
		_, err = n.RetryAll(t.Context(), durable.Filter{State: durable.Failed}, asOf)
		require.ErrorIs(t, err, durable.ErrInvalid)
	})
}
