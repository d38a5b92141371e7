package durable

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/internal/etcd/etcdtest"
)

type noopArgs struct{}

func (noopArgs) Kind() string { return "noop" }

type riverWorker[Tx any] struct{ *river.Client[Tx] }

// newRiverWorker also makes River's tables. It has as many workers as in River's own benchmark.
func newRiverWorker[Tx any](b *testing.B, driver riverdriver.Driver[Tx], cooldown time.Duration) riverWorker[Tx] {
	ctx := context.Background()
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	require.NoError(b, err)

	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[noopArgs]) error { return nil }))
	client, err := river.NewClient(driver, &river.Config{
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
		Workers:           workers,
		FetchCooldown:     cooldown,
		FetchPollInterval: max(cooldown, 20*time.Millisecond),
		Logger:            slog.New(slog.DiscardHandler),
	})
	require.NoError(b, err)
	return riverWorker[Tx]{client}
}

// start returns the count of the worker's completions.
func (w riverWorker[Tx]) start(b *testing.B) *atomic.Int64 {
	ctx, completed := context.Background(), new(atomic.Int64)
	events, unsubscribe := w.SubscribeConfig(&river.SubscribeConfig{ChanSize: 100_000, Kinds: []river.EventKind{river.EventKindJobCompleted}})
	b.Cleanup(unsubscribe)
	go func() {
		for range events {
			completed.Add(1)
		}
	}()
	require.NoError(b, w.Start(ctx))
	b.Cleanup(func() { require.NoError(b, w.Stop(ctx)) })
	return completed
}

// benchmarkRiver has the pragmas of sqlitestore, the one connection that River's
// driver advises, and River's shortest pause between fetches.
func benchmarkRiver(b *testing.B) {
	ctx := context.Background()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(b.TempDir(), "river.db")+
		"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(ON)&_pragma=journal_size_limit(67108864)")
	require.NoError(b, err)
	b.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	client := newRiverWorker(b, riversqlite.New(db), river.FetchCooldownMin)
	completed := client.start(b)
	measure(b, func() int64 {
		return submitAndAwait(b, completed, func(string) error {
			_, err := client.Insert(ctx, noopArgs{}, nil)
			return err
		})
	})
}

// benchmarkBareEtcd is the least that a job takes: one transaction to create it
// and one to finish it, each a compare-and-swap of one key. It has no lease and
// no index, so nothing could find or recover its jobs.
func benchmarkBareEtcd(b *testing.B) {
	client := etcdtest.Start(b, etcdtest.Options{}).Client()
	measure(b, func() int64 {
		return submit(b, func(id string) error {
			key, revision := "/jobs/"+id, int64(0)
			for _, value := range []string{`{"state":"running"}`, `{"state":"succeeded"}`} {
				answer, err := client.Txn(context.Background()).
					If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).Then(clientv3.OpPut(key, value)).Commit()
				if err != nil {
					return err
				}
				if !answer.Succeeded {
					return errors.New("a write was refused")
				}
				revision = answer.Header.Revision
			}
			return nil
		})
	})
}
