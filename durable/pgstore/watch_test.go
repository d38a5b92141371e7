package pgstore

import (
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/testutil/pgtest"
)

const waiting = "upper/w/"

// watch returns what another process hears of, once that has begun to watch.
func (r *rig) watch() <-chan string {
	heard, store := make(chan string, 100), r.otherStore()
	var watching sync.WaitGroup
	watching.Go(func() { store.WatchKeys(r.Context(), []string{waiting}, func(key string) { heard <- key }) })
	r.Cleanup(watching.Wait)
	require.Equal(r, waiting, r.next(heard))
	return heard
}

func (r *rig) next(heard <-chan string) string {
	r.Helper()
	select {
	case key := <-heard:
		return key
	case <-time.After(patience):
		r.Fatal("the watcher heard nothing")
		return ""
	}
}

func TestWorkersHearOfAJobWhenItsTransactionCommits(t *testing.T) {
	directAndPooled(t, func(t *testing.T, url string) {
		r := newRigAt(t, url)
		heard := r.watch()
		slow := r.begin(pgx.ReadCommitted)
		require.NoError(t, r.kind.EnqueueTx(t.Context(), r.store.Tx(slow), "slow", "a"))
		require.NoError(t, pgx.BeginFunc(t.Context(), r.pool, func(tx pgx.Tx) error {
			return r.kind.EnqueueTx(t.Context(), r.store.Tx(tx), "quick", "a")
		}))
		require.Regexp(t, "/quick$", r.next(heard))
		require.NoError(t, slow.Commit(t.Context()))
		require.NoError(t, r.store.Close()) // as a program does that exits at once
		require.Regexp(t, "/slow$", r.next(heard))
	})
}

func TestListensOnlyWithoutAPooler(t *testing.T) {
	directAndPooled(t, func(t *testing.T, url string) {
		r := newRigAt(t, url)
		r.watch()
		listeners := r.number("SELECT count(*) FROM pg_stat_activity WHERE query = 'LISTEN " + r.store.schema.channel() + "'")
		require.Equal(t, url == shared.Server(t).URL, listeners == 1)
	})
}

func TestWatchGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	r := newRigAt(t, server.URL)
	heard := r.watch()
	server.Kill(t)
	server.Restart(t)
	require.Equal(t, waiting, r.next(heard))
	require.NoError(t, r.kind.Enqueue(t.Context(), "a", "a"))
	require.Regexp(t, "/a$", r.next(heard))
}
