package durable

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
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

func BenchmarkPostgres(b *testing.B) {
	server := pgtest.Start(b)
	for _, c := range []struct {
		name string
		run  func(*testing.B, database)
	}{
		{"river", func(b *testing.B, d database) { benchmarkRiverOnPostgres(b, d, false) }},
		{"do", func(b *testing.B, d database) { d.process(b).measureDo(b) }},
		{"elsewhere", func(b *testing.B, d database) { d.process(b).measureEnqueue(b, d.process(b)) }},
		{"river-tx", func(b *testing.B, d database) { benchmarkRiverOnPostgres(b, d, true) }},
		{"tx", func(b *testing.B, d database) { benchmarkTx(b, d, false) }},
		{"tx-notify", func(b *testing.B, d database) { benchmarkTx(b, d, true) }},
		{"bare-tx", benchmarkBareTx},
	} {
		b.Run(c.name, func(b *testing.B) { c.run(b, newDatabase(b, server.URL)) })
	}
}

// benchmarkTx enqueues each job in a transaction of its own, for another queue's
// worker. With notify it shows what the store saves by keeping NOTIFY out of them.
func benchmarkTx(b *testing.B, d database, notify bool) {
	ctx, store, worker := context.Background(), d.open(b), d.process(b)
	caller := newProcess(b, store, durable.Options{})
	go worker.queue.Run(ctx) //nolint:errcheck // Close ends it; were it to fail, no job would complete
	measure(b, func() int64 {
		return submitAndAwait(b, &worker.completed, func(id string) error {
			return d.inTx(func(tx pgx.Tx) error {
				err := caller.noop.EnqueueTx(ctx, store.Tx(tx), id, struct{}{})
				if err == nil && notify {
					_, err = tx.Exec(ctx, "NOTIFY unheard")
				}
				return err
			})
		})
	})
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

// benchmarkRiverOnPostgres gives River's worker a pool of its own, so that it never waits behind the callers.
func benchmarkRiverOnPostgres(b *testing.B, d database, inTx bool) {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, d.url+"&pool_max_conns=8")
	require.NoError(b, err)
	b.Cleanup(pool.Close)
	var completed atomic.Int64
	startRiver(b, riverpgxv5.New(pool), 5*time.Millisecond, &completed)
	client, err := river.NewClient(riverpgxv5.New(d.pool), &river.Config{FetchCooldown: 5 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	measure(b, func() int64 {
		return submitAndAwait(b, &completed, func(string) error {
			if !inTx {
				_, err := client.Insert(ctx, noopArgs{}, nil)
				return err
			}
			return d.inTx(func(tx pgx.Tx) error {
				_, err := client.InsertTx(ctx, tx, noopArgs{}, nil)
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
