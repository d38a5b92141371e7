package durable

import (
	"context"
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/pgstore"
	"github.com/resilient/resilient/internal/testutil/pgtest"
)

// database is an empty database, with the pool that the callers share.
type database struct {
	url  string
	pool *pgxpool.Pool
}

// newDatabase empties the server, so that no case pays for vacuuming another's rows.
func newDatabase(b *testing.B, url string) database {
	pool, err := pgxpool.New(b.Context(), url+"&pool_max_conns=16")
	require.NoError(b, err)
	b.Cleanup(pool.Close)
	for _, sql := range []string{"DROP SCHEMA IF EXISTS resilient, public CASCADE", "CREATE SCHEMA public", "CHECKPOINT"} {
		_, err = pool.Exec(b.Context(), sql)
		require.NoError(b, err)
	}
	return database{url, pool}
}

// open returns a store with connections of its own, as each process has.
func (d database) open(b *testing.B) *pgstore.Store {
	store, err := pgstore.Open(b.Context(), pgstore.Config{URL: d.url})
	require.NoError(b, err)
	b.Cleanup(func() { store.Close() })
	return store
}

func (d database) process(b *testing.B) *process { return newProcess(b, d.open(b), durable.Options{}) }

func (d database) inTx(fn func(pgx.Tx) error) error {
	return pgx.BeginFunc(context.Background(), d.pool, fn)
}

// BenchmarkPostgres gives River and us the same work in each case. The worker has
// connections of its own, as in another process. Only our jobs have an id that is
// checked for a repeat, and only ours are pruned within the run.
func BenchmarkPostgres(b *testing.B) {
	server := pgtest.Start(b)
	for _, c := range []struct {
		name string
		run  func(*testing.B, contender)
	}{
		{"enqueue", func(b *testing.B, c contender) { measure(b, func() int64 { return submit(b, c.enqueue) }) }},
		{"enqueue-tx", func(b *testing.B, c contender) { measure(b, func() int64 { return submit(b, c.enqueueTx) }) }},
		{"enqueue-many", func(b *testing.B, c contender) { measure(b, func() int64 { return c.fill(b) }) }},
		{"work", benchmarkWork},
		{"whole", func(b *testing.B, c contender) { benchmarkWhole(b, c, c.enqueue) }},
		{"whole-tx", func(b *testing.B, c contender) { benchmarkWhole(b, c, c.enqueueTx) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.Run("river", func(b *testing.B) { c.run(b, newDatabase(b, server.URL).river(b, c.name == "work")) })
			b.Run("resilient", func(b *testing.B) { c.run(b, newDatabase(b, server.URL).resilient(b)) })
		})
	}
	// River has nothing like these.
	b.Run("do", func(b *testing.B) { newDatabase(b, server.URL).process(b).measureDo(b) })
	b.Run("bare-tx", func(b *testing.B) { benchmarkBareTx(b, newDatabase(b, server.URL)) })
}

// benchmarkWork starts a worker on jobs that are stored already, as River's own benchmark does.
func benchmarkWork(b *testing.B, c contender) {
	jobs := c.fill(b)
	measure(b, func() int64 {
		await(b, c.work(), jobs)
		return jobs
	})
}

// benchmarkWhole counts from the first call until the last completion is stored.
func benchmarkWhole(b *testing.B, c contender, one func(id string) error) {
	completed := c.work()
	measure(b, func() int64 { return submitAndAwait(b, completed, one) })
}

// benchmarkBareTx is the least that a transaction takes: it inserts one short row, and nobody works on it.
func benchmarkBareTx(b *testing.B, d database) {
	ctx := context.Background()
	_, err := d.pool.Exec(ctx, "CREATE TABLE bare (id text PRIMARY KEY)")
	require.NoError(b, err)
	measure(b, func() int64 {
		return submit(b, func(id string) error {
			return d.inTx(func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, "INSERT INTO bare VALUES ($1)", id)
				return err
			})
		})
	})
}

// BenchmarkPostgresWakeUp measures from the start of COMMIT to the start of the
// handler on an idle worker. One transaction in ten first stays open for 400 ms.
func BenchmarkPostgresWakeUp(b *testing.B) {
	server := pgtest.Start(b)
	b.Run("listen", func(b *testing.B) { benchmarkWakeUp(b, newDatabase(b, server.URL)) })
	b.Run("pgbouncer", func(b *testing.B) {
		benchmarkWakeUp(b, newDatabase(b, server.Bouncer(b)+"&default_query_exec_mode=cache_describe"))
	})
}

func benchmarkWakeUp(b *testing.B, d database) {
	ctx, store := context.Background(), d.open(b)
	caller := newProcess(b, store, durable.Options{})
	worker, err := durable.New(d.open(b), durable.Options{})
	require.NoError(b, err)
	defer worker.Close()
	started := make(chan time.Time, 1)
	_, err = durable.Register(worker, durable.Spec[struct{}, struct{}]{Kind: "noop", Run: func(context.Context, struct{}) (struct{}, error) {
		started <- time.Now()
		return struct{}{}, nil
	}})
	require.NoError(b, err)
	go worker.Run(ctx) //nolint:errcheck // Close ends it; were it to fail, no job would start

	delays := make([]time.Duration, 100)
	for i := range delays {
		var committing time.Time
		require.NoError(b, d.inTx(func(tx pgx.Tx) error {
			err := caller.noop.EnqueueTx(ctx, store.Tx(tx), rand.Text(), struct{}{})
			if i%10 == 0 {
				time.Sleep(400 * time.Millisecond)
			}
			committing = time.Now()
			return err
		}))
		delays[i] = (<-started).Sub(committing)
		time.Sleep(time.Duration(15+i%23) * time.Millisecond) // varied, so as to meet every phase of the polling
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*delays[len(delays)/2].Seconds(), "median-ms")
	b.ReportMetric(1000*delays[len(delays)-1].Seconds(), "max-ms")
}
