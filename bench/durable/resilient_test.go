package durable

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/etcdstore"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
)

func openSQLite(b *testing.B) durable.Store {
	store, err := sqlitestore.Open(b.Context(), filepath.Join(b.TempDir(), "jobs.db"))
	require.NoError(b, err)
	b.Cleanup(func() { store.Close() })
	return store
}

func openEtcd(b *testing.B) durable.Store {
	store, err := etcdstore.Open(b.Context(), etcdstore.Config{URL: etcdtest.Start(b, etcdtest.Options{}).URL()})
	require.NoError(b, err)
	b.Cleanup(func() { store.Close() })
	return store
}

func BenchmarkSQLite(b *testing.B) {
	b.Run("river", benchmarkRiver)
	benchmarkStore(b, 1_000_000, openSQLite)
}

func BenchmarkEtcd(b *testing.B) {
	b.Run("bare", benchmarkBareEtcd)
	benchmarkStore(b, 100_000, openEtcd)
}

func benchmarkStore(b *testing.B, backlog int, open func(*testing.B) durable.Store) {
	b.Run("do", func(b *testing.B) { newProcess(b, open(b), durable.Options{}).measureDo(b) })
	b.Run("enqueue", func(b *testing.B) {
		p := newProcess(b, open(b), durable.Options{})
		p.measureEnqueue(b, p)
	})
	// The worker is another queue, so each job is written a third time, and read.
	b.Run("elsewhere", func(b *testing.B) {
		store := open(b)
		newProcess(b, store, durable.Options{}).measureEnqueue(b, newProcess(b, store, durable.Options{}))
	})
	// Retention is at its bound, so each job is also read and deleted.
	b.Run("pruning", func(b *testing.B) { newProcess(b, open(b), durable.Options{KeepCount: 1000}).measureDo(b) })
	b.Run("backlog", func(b *testing.B) {
		store := open(b)
		newProcess(b, store, durable.Options{}).fill(b, backlog)
		b.Run("do", func(b *testing.B) { newProcess(b, store, durable.Options{}).measureDo(b) })
		b.Run("drain", func(b *testing.B) { newProcess(b, store, durable.Options{}).measureDrain(b) })
	})
}

type process struct {
	queue     *durable.Queue
	noop      *durable.Kind[struct{}, struct{}]
	completed atomic.Int64
}

func newProcess(b *testing.B, store durable.Store, options durable.Options) *process {
	queue, err := durable.New(store, options)
	require.NoError(b, err)
	b.Cleanup(func() { queue.Close() })
	p := &process{queue: queue}
	p.noop, err = durable.Register(queue, durable.Spec[struct{}, struct{}]{
		Kind: "noop",
		Run:  func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil },
	})
	require.NoError(b, err)
	queue.Subscribe(func(durable.Event) { p.completed.Add(1) }, durable.JobSucceeded)
	return p
}

func (p *process) measureDo(b *testing.B) {
	measure(b, func() int64 {
		return submit(b, func(id string) error {
			_, err := p.noop.Do(context.Background(), id, struct{}{})
			return err
		})
	})
}

func (p *process) enqueue(id string) error {
	return p.noop.Enqueue(context.Background(), id, struct{}{})
}

func (p *process) measureEnqueue(b *testing.B, worker *process) {
	go worker.queue.Run(context.Background()) //nolint:errcheck // Close ends it; were it to fail, no job would complete
	measure(b, func() int64 { return submitAndAwait(b, &worker.completed, p.enqueue) })
}

// fill stores n jobs that are due.
func (p *process) fill(b *testing.B, n int) {
	const fillers = 1000
	var group errgroup.Group
	for range fillers {
		group.Go(func() (err error) {
			for i := 0; i < n/fillers && err == nil; i++ {
				err = p.enqueue(rand.Text())
			}
			return err
		})
	}
	require.NoError(b, group.Wait())
}

func (p *process) measureDrain(b *testing.B) {
	measure(b, func() int64 {
		ctx, cancel := context.WithTimeout(context.Background(), *span)
		defer cancel()
		if err := p.queue.Drain(ctx); ctx.Err() == nil {
			require.NoError(b, err)
		}
		return p.completed.Swap(0)
	})
}
