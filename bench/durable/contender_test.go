package durable

import (
	"context"
	"crypto/rand"
	"flag"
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
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/durable"
)

var riverCooldown = flag.Duration("river.cooldown", 20*time.Millisecond, "River's FetchCooldown while jobs come in one at a time")

// contender is a job queue in an empty PostgreSQL database.
type contender struct {
	enqueue     func(id string) error
	enqueueTx   func(id string) error // in a transaction of its own
	enqueueMany func(n int) error
	// work starts a worker, and returns its count of the completions that it has stored.
	work func() *atomic.Int64
}

// fill has two callers store a backlog, in calls as large as those of River's own benchmark.
func (c contender) fill(b *testing.B) int64 {
	const jobs, perCall = 100_000, 5000
	var group errgroup.Group
	group.SetLimit(2)
	for range jobs / perCall {
		group.Go(func() error { return c.enqueueMany(perCall) })
	}
	require.NoError(b, group.Wait())
	return jobs
}

// resilient has its default options.
func (d database) resilient(b *testing.B) contender {
	ctx, store, worker := context.Background(), d.open(b), d.process(b)
	caller := newProcess(b, store, durable.Options{})
	return contender{
		enqueue: caller.enqueue,
		enqueueTx: func(id string) error {
			return d.inTx(func(tx pgx.Tx) error { return caller.noop.EnqueueTx(ctx, store.Tx(tx), id, struct{}{}) })
		},
		enqueueMany: func(n int) error {
			items := make([]durable.Item[struct{}], n)
			for i := range items {
				items[i].ID = rand.Text()
			}
			return caller.noop.EnqueueMany(ctx, items)
		},
		work: func() *atomic.Int64 {
			go worker.queue.Run(ctx) //nolint:errcheck // Close ends it; were it to fail, no job would complete
			return &worker.completed
		},
	}
}

// river is tuned. For a backlog it has the settings of its own benchmark. Otherwise a
// longer pause between fetches serves it better, since that also spaces its NOTIFYs.
func (d database) river(b *testing.B, forBacklog bool) contender {
	ctx, cooldown := context.Background(), *riverCooldown
	if forBacklog {
		cooldown = 2 * time.Millisecond
	}
	pool, err := pgxpool.New(ctx, d.url+"&pool_max_conns=8")
	require.NoError(b, err)
	b.Cleanup(pool.Close)
	worker := newRiverWorker(b, riverpgxv5.New(pool), cooldown)
	caller, err := river.NewClient(riverpgxv5.New(d.pool), &river.Config{FetchCooldown: cooldown, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	return contender{
		enqueue: func(string) error {
			_, err := caller.Insert(ctx, noopArgs{}, nil)
			return err
		},
		enqueueTx: func(string) error {
			return d.inTx(func(tx pgx.Tx) error {
				_, err := caller.InsertTx(ctx, tx, noopArgs{}, nil)
				return err
			})
		},
		enqueueMany: func(n int) error {
			_, err := caller.InsertManyFast(ctx, slices.Repeat([]river.InsertManyParams{{Args: noopArgs{}}}, n))
			return err
		},
		work: func() *atomic.Int64 { return worker.start(b) },
	}
}
