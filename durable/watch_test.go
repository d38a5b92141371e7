package durable_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

// txStore adds one transaction to a MemoryStore, and reports its keys as it commits.
type txStore struct {
	*durable.MemoryStore
	pending []durable.Write
	added   chan string
}

func (s *txStore) Create(_ context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	s.pending = append(s.pending, writes...)
	outcomes := make([]durable.Outcome, len(writes))
	for i := range outcomes {
		outcomes[i].Applied = true
	}
	return outcomes, nil
}

func (s *txStore) WatchKeys(ctx context.Context, _ []string, added func(string)) {
	for {
		select {
		case key := <-s.added:
			added(key)
		case <-ctx.Done():
			return
		}
	}
}

func TestJobOfALongTransactionStartsAsSoonAsThatCommits(t *testing.T) {
	bubble(t, func(t *testing.T, memory *durable.MemoryStore) {
		store := &txStore{MemoryStore: memory, added: make(chan string)}
		queue, err := durable.New(store, durable.Options{})
		require.NoError(t, err)
		defer queue.Close()
		kind, err := durable.Register(queue, spec{Kind: "test", Run: echo})
		require.NoError(t, err)
		go func() { _ = queue.Run(t.Context()) }()

		require.NoError(t, kind.EnqueueTx(t.Context(), store, "a", "a"))
		pass(3100 * time.Millisecond) // between two of the worker's full scans
		_, err = memory.Commit(t.Context(), store.pending)
		require.NoError(t, err)
		store.added <- store.pending[0].Key
		pass(0)
		job, err := queue.Get(t.Context(), "a")
		require.NoError(t, err)
		require.Equal(t, durable.Succeeded, job.State)
	})
}
