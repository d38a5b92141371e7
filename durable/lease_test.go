package durable_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

// A request that is sent into the silence is never answered, and holds its caller
// past its deadline, as a driver may that is closing the connection.
func TestLeaseOutlastsSixSecondsOfSilence(t *testing.T) {
	for offset := time.Duration(0); offset < 3*time.Second; offset += 50 * time.Millisecond {
		bubble(t, func(t *testing.T, store *durable.MemoryStore) {
			n := plain(t, store, spec{Run: sleeping(40 * time.Second), Policy: every(0, 1)})
			done := n.start(t.Context(), "a", "x")
			pass(offset)
			n.link.on("RenewSession", func(context.Context, func() error) error {
				time.Sleep(15 * time.Second)
				return context.DeadlineExceeded
			})
			pass(6 * time.Second)
			n.link.mend()
			require.NoError(t, (<-done).err, offset)
		})
	}
}

// unconfirmed is a store whose standby is down: it shows each write, and confirms none.
type unconfirmed struct{ durable.Store }

func (u unconfirmed) Commit(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	_, _ = u.Store.Commit(ctx, writes)
	return nil, errStore
}

func (unconfirmed) GetConfirmed(context.Context, []string) ([]durable.Record, error) {
	return nil, errStore
}

func TestNothingIsAcknowledgedOrBegunOnAnUnconfirmedWrite(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		healthy := plain(t, store, spec{Run: echo})
		healthy.enqueue("canceled")
		_, err := healthy.Cancel(t.Context(), "canceled")
		require.NoError(t, err)
		require.NoError(t, healthy.Pause(t.Context(), "paused"))

		q, err := durable.New(unconfirmed{store}, durable.Options{})
		require.NoError(t, err)
		defer q.Close()
		kind, err := durable.Register(q, spec{Kind: "test", Run: func(context.Context, string) (string, error) {
			t.Error("an attempt began")
			return "", nil
		}})
		require.NoError(t, err)
		go func() { _ = q.Run(t.Context()) }()
		for range 2 {
			require.ErrorIs(t, kind.Enqueue(t.Context(), "enqueued", "x"), errStore)
			_, err = kind.Do(t.Context(), "done", "x")
			require.ErrorIs(t, err, errStore)
		}
		_, err = q.Cancel(t.Context(), "canceled")
		require.ErrorIs(t, err, errStore)
		_, err = q.Wait(t.Context(), "canceled")
		require.ErrorIs(t, err, errStore)
		require.ErrorIs(t, q.Pause(t.Context(), "paused"), errStore)
		for range 2 { // the second round finds the changes of the first
			_, err = q.RetryAll(t.Context(), durable.Filter{Kind: "test", State: durable.Canceled}, time.Time{})
			require.ErrorIs(t, err, errStore)
			_, err = q.Retry(t.Context(), "canceled")
			require.ErrorIs(t, err, errStore)
		}
		_, err = q.Get(t.Context(), "canceled")
		require.NoError(t, err, "a job can still be looked at")
	})
}

// stuckTx waits for somebody else's transaction.
type stuckTx struct{}

func (stuckTx) Create(ctx context.Context, _ []durable.Write) ([]durable.Outcome, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestCloseDoesNotWaitForACallersTransaction(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := plain(t, store, spec{Run: echo})
		go func() { _ = n.kind.EnqueueTx(t.Context(), stuckTx{}, "a", "x") }()
		pass(0)
		require.NoError(t, n.Close())
		require.ErrorIs(t, n.kind.EnqueueTx(t.Context(), stuckTx{}, "b", "x"), durable.ErrClosed)
	})
}
