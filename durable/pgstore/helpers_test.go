package pgstore

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/testutil/overlap"
	"github.com/resilient/resilient/internal/testutil/pgtest"
)

// patience is how long a test waits for what should take a moment.
const patience = 30 * time.Second

var shared pgtest.Shared

func TestMain(m *testing.M) {
	overlap.Tests()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	status := m.Run()
	shared.Stop()
	os.Exit(status)
}

func newName() string { return "t" + strings.ToLower(rand.Text()) }

func open(t *testing.T, c Config) *Store {
	t.Helper()
	store, err := Open(t.Context(), c)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

// connect returns an application's pool. Its way of querying suits PgBouncer too.
func connect(t *testing.T, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), url+"&default_query_exec_mode=cache_describe")
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// rig is an application with a pool, and a store in a schema of its own.
type rig struct {
	*testing.T
	url   string
	pool  *pgxpool.Pool
	store *Store
	queue *durable.Queue
	kind  *durable.Kind[string, string]
}

func newRig(t *testing.T) *rig { return newRigAt(t, shared.Server(t).URL) }

func newRigAt(t *testing.T, url string) *rig {
	r := &rig{T: t, url: url, pool: connect(t, url)}
	r.store = open(t, Config{Pool: r.pool, Schema: newName()})
	r.queue, r.kind = r.newQueue(r.store)
	return r
}

// newQueue's jobs return their input in upper case.
func (r *rig) newQueue(store *Store) (*durable.Queue, *durable.Kind[string, string]) {
	queue, err := durable.New(store, durable.Options{})
	require.NoError(r, err)
	r.Cleanup(func() { queue.Close() })
	kind, err := durable.Register(queue, durable.Spec[string, string]{
		Kind: "upper",
		Run:  func(_ context.Context, in string) (string, error) { return strings.ToUpper(in), nil },
	})
	require.NoError(r, err)
	return queue, kind
}

// otherStore is the same schema as another process sees it.
func (r *rig) otherStore() *Store {
	return open(r.T, Config{URL: r.url, Schema: string(r.store.schema)})
}

func (r *rig) startWorker() {
	queue, _ := r.newQueue(r.otherStore())
	var running sync.WaitGroup
	running.Go(func() { _ = queue.Run(r.Context()) }) // if it fails, no job succeeds
	r.Cleanup(running.Wait)
}

func (r *rig) begin(level pgx.TxIsoLevel) pgx.Tx {
	tx, err := r.pool.BeginTx(r.Context(), pgx.TxOptions{IsoLevel: level})
	require.NoError(r, err)
	r.Cleanup(func() { _ = tx.Rollback(context.Background()) }) // most have ended
	return tx
}

func (r *rig) exec(sql string) {
	r.Helper()
	_, err := r.pool.Exec(r.Context(), r.store.schema.fill(sql))
	require.NoError(r, err)
}

func (r *rig) number(sql string) (n int) {
	r.Helper()
	require.NoError(r, r.pool.QueryRow(r.Context(), r.store.schema.fill(sql)).Scan(&n))
	return n
}

func (r *rig) jobs() int { return r.number("SELECT count(*) FROM {schema}.resilient_jobs") }

func (r *rig) totalsAreExact() {
	r.Helper()
	keys, err := r.store.Scan(r.Context(), "", "\xff", 10_000)
	require.NoError(r, err)
	want := map[string]int{}
	for _, key := range keys {
		want[durable.Section(key)]++
	}
	totals, err := r.store.Totals(r.Context())
	require.NoError(r, err)
	require.Equal(r, want, totals)
}

func (r *rig) succeeds(id, want string) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	result, err := r.kind.Wait(ctx, id)
	require.NoError(r, err)
	require.Equal(r, want, result.Value)
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		require.True(r, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

// directAndPooled runs test on the server itself, and behind PgBouncer.
func directAndPooled(t *testing.T, test func(t *testing.T, url string)) {
	t.Run("direct", func(t *testing.T) { test(t, shared.Server(t).URL) })
	t.Run("pgbouncer", func(t *testing.T) { test(t, shared.Server(t).Bouncer(t)) })
}
