package crashtest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/etcdstore"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
	"github.com/resilient/resilient/retrypolicy"
)

// The files durable/testdata/format1* hold a job in each state, as format 1 wrote them.
// Every release must open them, so they are never written again.

func openCopy(t *testing.T, name string) durable.Store {
	fixture, err := os.ReadFile("../../testdata/" + name)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "jobs.db")
	require.NoError(t, os.WriteFile(path, fixture, 0o600))
	store, err := sqlitestore.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func TestFormat1InSQLite(t *testing.T) {
	t.Parallel()
	finishFixture(t, openCopy(t, "format1.db"))
}

// The file layout2.db has a job in each state, a pause, the store's id, and the
// session of a process that died.
func TestLayout2OfSQLite(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	queue, err := durable.New(openCopy(t, "layout2.db"), durable.Options{KeepFor: 200 * 365 * 24 * time.Hour})
	require.NoError(t, err)
	defer queue.Close()
	id, err := queue.StoreID(ctx)
	require.NoError(t, err)
	require.Equal(t, "U6OKSXZFL7QPPQBUEMHUAIABIR", id)
	stats, err := queue.Stats(ctx)
	require.NoError(t, err)
	require.Equal(t, []durable.KindStats{{
		Kind: "fixture", Paused: true, OldestDue: time.Date(2025, 12, 25, 0, 0, 0, 0, time.UTC),
		Jobs: map[durable.State]int{durable.Waiting: 3, durable.Running: 1, durable.Succeeded: 1, durable.Failed: 1, durable.Canceled: 1},
	}}, stats)

	_, err = durable.Register(queue, durable.Spec[string, string]{Kind: "fixture", Run: func(ctx context.Context, _ string) (string, error) {
		info, _ := durable.Current(ctx)
		return fmt.Sprint(info.Attempt, info.Checkpoint), nil
	}})
	require.NoError(t, err)
	require.NoError(t, queue.Resume(ctx, "fixture"))
	require.NoError(t, queue.Drain(ctx))
	got := map[string]string{}
	for job, err := range queue.List(ctx, durable.Filter{}) {
		require.NoError(t, err)
		got[job.ID] = string(job.State) + string(job.Result)
	}
	require.Equal(t, map[string]string{
		"canceled": "canceled", "failed": "failed", "succeeded": `succeeded"succeeded"`,
		"running": `succeeded"2"`, "held": `succeeded"2page 2"`, "snoozed": `succeeded"1"`, "new": `succeeded"1"`,
	}, got)
}

func TestFormat1InEtcd(t *testing.T) {
	t.Parallel()
	fixture, err := os.ReadFile("../../testdata/format1.jsonl")
	require.NoError(t, err)
	cluster := etcdtest.Start(t, etcdtest.Options{})
	client := cluster.Client()
	for line := range bytes.Lines(fixture) {
		var r struct {
			ID, Key string
			Data    json.RawMessage
		}
		require.NoError(t, json.Unmarshal(line, &r))
		for key, value := range map[string]string{"/resilient/jobs/r/" + r.ID: string(r.Data), "/resilient/jobs/x/" + r.Key: ""} {
			_, err := client.Put(t.Context(), key, value)
			require.NoError(t, err)
		}
	}
	store, err := etcdstore.Open(t.Context(), etcdstore.Config{URL: cluster.URL()})
	require.NoError(t, err)
	defer store.Close()
	finishFixture(t, store)
}

func finishFixture(t *testing.T, store durable.Store) {
	queue, err := durable.New(store, durable.Options{KeepFor: 200 * 365 * 24 * time.Hour})
	require.NoError(t, err)
	defer queue.Close()
	_, err = durable.Register(queue, durable.Spec[string, string]{
		Kind:   "fixture",
		Run:    func(_ context.Context, in string) (string, error) { return in, nil },
		Policy: retrypolicy.New[string]().Every(time.Minute).MaxAttempts(2),
		Then: []durable.Step[string, string]{{
			Name: "second",
			Run:  func(_ context.Context, _, previous string) (string, error) { return previous + " second", nil },
		}},
		OnGiveUp: func(context.Context, string, durable.Job) error { return nil },
	})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, queue.Drain(ctx))
	got := map[string]string{}
	for job, err := range queue.List(ctx, durable.Filter{}) {
		require.NoError(t, err)
		got[job.ID] = fmt.Sprintf("%s after %d: %s %v", job.State, len(job.History), job.Result, job.Err())
	}
	const exhausted = " retries exhausted after attempt 2 (no attempts left): #1-2 down"
	require.Equal(t, map[string]string{
		"succeeded/é": `succeeded after 2: "first second" <nil>`,
		"failed":      "failed after 4: " + exhausted,
		"giving up":   "failed after 4: " + exhausted,
		"canceled":    "canceled after 1:  the job was canceled",
		"new":         `succeeded after 2: "new second" <nil>`,
		"held":        `succeeded after 3: "held second" <nil>`,
		"running":     `succeeded after 3: "running second" <nil>`,
		"retrying":    `succeeded after 3: "retrying second" <nil>`,
		"second step": `succeeded after 3: "first second" <nil>`,
	}, got)
	failed, err := queue.Get(ctx, "failed")
	require.NoError(t, err)
	require.Equal(t, time.Date(2025, 12, 25, 0, 2, 2, 123456000, time.UTC), failed.Finished)

	// The migration files the finished jobs of format 1 under their states.
	go queue.Run(ctx) //nolint:errcheck // Close ends it
	counts := map[durable.State]int{durable.Succeeded: 6, durable.Failed: 2, durable.Canceled: 1, durable.Waiting: 0, durable.Running: 0}
	require.Eventually(t, func() bool {
		stats, err := queue.Stats(ctx)
		return err == nil && maps.Equal(counts, stats[0].Jobs)
	}, time.Minute, 20*time.Millisecond)
	migrated, err := queue.Get(ctx, "failed")
	require.NoError(t, err)
	require.Equal(t, failed, migrated)
}
