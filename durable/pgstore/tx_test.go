package pgstore

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/durable"
)

func items(n int) (all []durable.Item[string]) {
	for i := range n {
		all = append(all, durable.Item[string]{ID: strconv.Itoa(i), Input: "a"})
	}
	return all
}

func TestJobExistsIfAndOnlyIfItsTransactionCommits(t *testing.T) {
	directAndPooled(t, func(t *testing.T, url string) {
		r := newRigAt(t, url)
		r.startWorker()
		for _, mode := range []string{"cache_describe", "exec", "simple_protocol"} {
			db, err := sql.Open("pgx", url+"&default_query_exec_mode="+mode)
			require.NoError(t, err)
			defer db.Close()
			for _, commits := range []bool{false, true} {
				before, id := r.jobs(), `{"\x,'`+mode
				native := r.begin(pgx.ReadCommitted)
				standard, err := db.BeginTx(t.Context(), nil)
				require.NoError(t, err)
				require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(native), "pgx"+id, "é\\"))
				require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.SQLTx(standard), "sql"+id, "b"))
				require.ErrorIs(t, r.kind.EnqueueTx(t.Context(), r.store.SQLTx(standard), "sql"+id, "c"), durable.ErrConflict)
				require.Equal(t, before, r.jobs())
				if !commits {
					require.NoError(t, native.Rollback(t.Context()))
					require.NoError(t, standard.Rollback())
					require.Equal(t, before, r.jobs())
					continue
				}
				require.NoError(t, native.Commit(t.Context()))
				require.NoError(t, standard.Commit())
				r.succeeds("pgx"+id, "É\\")
				r.succeeds("sql"+id, "B")
			}
		}
		r.totalsAreExact()
	})
}

func TestRollingBackToASavepointTakesTheJobBack(t *testing.T) {
	r := newRig(t)
	tx := r.begin(pgx.ReadCommitted)
	nested, err := tx.Begin(t.Context())
	require.NoError(t, err)
	require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(nested), "a", "undone"))
	require.NoError(t, nested.Rollback(t.Context()))
	require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(tx), "a", "kept"))
	require.NoError(t, tx.Commit(t.Context()))
	r.startWorker()
	r.succeeds("a", "KEPT")
}

func TestRepeatedIDLeavesTheTransactionUsable(t *testing.T) {
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
		t.Run(string(level), func(t *testing.T) {
			r := newRig(t)
			require.NoError(t, r.kind.Enqueue(t.Context(), "older", "a"))
			require.NoError(t, r.kind.Enqueue(t.Context(), "changed", "a"))
			tx := r.begin(level)
			require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(tx), "own", "a"))
			// These two are written after the transaction's snapshot.
			for _, id := range []string{"changed", "newer"} {
				_, err := r.kind.Do(t.Context(), id, "a")
				require.NoError(t, err)
			}
			for _, id := range []string{"older", "own", "changed", "newer"} {
				require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(tx), id, "a"), id)
				require.ErrorIs(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(tx), id, "other"), durable.ErrConflict, id)
			}
			many := append(items(600), durable.Item[string]{ID: "newer", Input: "other"}, durable.Item[string]{ID: "7", Input: "a"}, durable.Item[string]{ID: "8", Input: "other"})
			err := r.kind.EnqueueManyTx(t.Context(), r.store.Tx(tx), many)
			require.ErrorIs(t, err, durable.ErrConflict)
			require.ErrorContains(t, err, "2 of 603 jobs")
			require.NoError(t, tx.Commit(t.Context()))
			require.Equal(t, 604, r.jobs())
			r.totalsAreExact()
		})
	}
}

func TestSerializableTransactionsThatEnqueueDoNotConflict(t *testing.T) {
	r := newRig(t)
	a, b := r.begin(pgx.Serializable), r.begin(pgx.Serializable)
	for i, tx := range []pgx.Tx{a, b, a, b} {
		require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(tx), strconv.Itoa(i), "a"))
	}
	require.NoError(t, a.Commit(t.Context()))
	require.NoError(t, b.Commit(t.Context()))
}

func TestTransactionsThatEnqueueTheSameIDsInOppositeOrdersBothCommit(t *testing.T) {
	r := newRig(t)
	backwards := items(1000)
	slices.Reverse(backwards)
	var group errgroup.Group
	for _, many := range [][]durable.Item[string]{items(1000), backwards} {
		group.Go(func() error {
			return pgx.BeginFunc(t.Context(), r.pool, func(tx pgx.Tx) error { return r.kind.EnqueueManyTx(t.Context(), r.store.Tx(tx), many) })
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, 1000, r.jobs())
}

func TestOpenTransactionHoldsUpOnlyItsOwnIDs(t *testing.T) {
	directAndPooled(t, func(t *testing.T, url string) {
		r := newRigAt(t, url+"&pool_max_conns=2")
		r.startWorker()
		// The two transactions also exhaust the application's pool.
		kept, undone := r.begin(pgx.ReadCommitted), r.begin(pgx.ReadCommitted)
		require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(kept), "0", "first"))
		require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(undone), "1", "first"))

		outcomes, err := r.store.Commit(t.Context(), creations(0, 3))
		require.NoError(t, err)
		require.Equal(t, []durable.Outcome{{}, {}}, outcomes[:2])
		require.True(t, outcomes[2].Applied)
		require.NoError(t, r.kind.Enqueue(t.Context(), "other", "a"))
		r.succeeds("other", "A")

		second := map[string]chan error{"0": make(chan error, 1), "1": make(chan error, 1)}
		for id, result := range second {
			go func() { result <- r.kind.Enqueue(t.Context(), id, "second") }()
		}
		time.Sleep(100 * time.Millisecond) // in which they find the ids held
		require.NoError(t, kept.Commit(t.Context()))
		require.NoError(t, undone.Rollback(t.Context()))
		require.ErrorIs(t, <-second["0"], durable.ErrConflict)
		require.NoError(t, <-second["1"])
		r.succeeds("0", "FIRST")
		r.succeeds("1", "SECOND")
		r.totalsAreExact()
	})
}

func TestEnqueueNamesTheOpenTransactionThatHoldsItsID(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(r.begin(pgx.ReadCommitted)), "a", "a"))
	require.ErrorContains(t, r.kind.Enqueue(t.Context(), "a", "a"), "transaction that is still open")
}

func TestEnqueueTxRefusesBadInput(t *testing.T) {
	r := newRig(t)
	tx := r.begin(pgx.ReadCommitted)
	for _, none := range []durable.Tx{nil, r.store.Tx(nil), r.store.SQLTx(nil)} {
		require.ErrorContains(t, r.kind.EnqueueTx(t.Context(), none, "a", "a"), "transaction is nil")
	}
	require.ErrorIs(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(tx), "a", strings.Repeat("a", durable.MaxPayload)), durable.ErrTooLarge)
	require.ErrorContains(t, r.kind.EnqueueManyTx(t.Context(), r.store.Tx(tx), append(items(3), durable.Item[string]{})), "item 3")
	require.NoError(t, r.kind.EnqueueManyTx(t.Context(), r.store.Tx(tx), nil))
	require.NoError(t, tx.Commit(t.Context()))
	require.Zero(t, r.jobs())
	require.ErrorIs(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(tx), "a", "a"), pgx.ErrTxClosed)

	readOnly, err := r.pool.BeginTx(t.Context(), pgx.TxOptions{AccessMode: pgx.ReadOnly})
	require.NoError(t, err)
	defer readOnly.Rollback(context.Background()) //nolint:errcheck // it only frees the connection
	require.ErrorContains(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(readOnly), "a", "a"), "read-only")
}
