package durable_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/etcdstore"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
)

// The files testdata/format1* hold a job in each state, as format 1 wrote them.
// Every release must open them, so they are never written again.

func TestFormat1InSQLite(t *testing.T) {
	t.Parallel()
	fixture, err := os.ReadFile("testdata/format1.db")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "jobs.db")
	require.NoError(t, os.WriteFile(path, fixture, 0o600))
	store, err := sqlitestore.Open(t.Context(), path)
	require.NoError(t, err)
	defer store.Close()
	finishFixture(t, store)
}

func TestFormat1InEtcd(t *testing.T) {
	t.Parallel()
	fixture, err := os.ReadFile("testdata/format1.jsonl")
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
	n := newNode(t, store, durable.Options{KeepFor: 200 * 365 * 24 * time.Hour}, spec{
		Kind: "fixture", Run: echo, Policy: every(time.Minute, 2),
		Then:     []durable.Step[string, string]{step("second", echo)},
		OnGiveUp: func(context.Context, string, durable.Job) error { return nil },
	})
	defer n.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, n.Drain(ctx))
	got := map[string]string{}
	for job, err := range n.List(ctx, durable.Filter{}) {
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
	require.Equal(t, time.Date(2025, 12, 25, 0, 2, 2, 123456000, time.UTC), n.get("failed").Finished)
}

func TestUnreadableJobsAreLeftAloneAndReportedWhileOthersGoOn(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := newNode(t, store, durable.Options{KeepFor: time.Second}, spec{Run: echo})
		const head = `{"format":1,"k":"test","s":"waiting","in":"x"`
		const waiting, owned, finished = "test/w/0000000000000000/", "test/o/DEAD.0000000000000000/", "test/f/0000000000000000/"
		var ids []string
		reasons := map[string]string{}
		for _, c := range []struct{ id, section, data, reason string }{
			{"newer", waiting, `{"k":{"now":"an object"},"format":2}`, "format 2"},
			{"newer owned", owned, `{"format":2}`, "format 2"},
			{"newer finished", finished, `{"format":2}`, "format 2"},
			{"cut", waiting, head, "damaged"},
			{"empty", waiting, "", "damaged"},
			{"foreign", waiting, `{"name":"something else"}`, "its format"},
			{"state", waiting, head + `,"s":"paused"}`, "its state"},
			{"input", waiting, head + `,"in":7}`, "does not fit the handler"},
			{"step", waiting, head + `,"step":"later"}`, `"later"`},
		} {
			ids, reasons[c.id] = append(ids, c.id), c.reason
			_, err := store.Commit(t.Context(), []durable.Write{{ID: c.id, Key: c.section + c.id, Data: append([]byte{}, c.data...)}})
			require.NoError(t, err)
		}
		before, err := store.Get(t.Context(), ids)
		require.NoError(t, err)

		n.enqueue("sound")
		require.NoError(t, n.Drain(t.Context()))
		require.Equal(t, durable.Succeeded, n.get("sound").State)
		n.work()
		pass(time.Minute)
		require.Len(t, n.seen(durable.Unreadable), len(ids), "each is reported once")
		for _, e := range n.seen(durable.Unreadable) {
			require.ErrorContains(t, e.Err, reasons[e.ID])
		}
		listed := 0
		for job, err := range n.List(t.Context(), durable.Filter{}) {
			if listed++; err != nil {
				require.ErrorIs(t, err, durable.ErrUnreadable)
				_, err = n.Cancel(t.Context(), job.ID)
				require.ErrorIs(t, err, durable.ErrUnreadable)
				require.ErrorIs(t, (<-n.start(t.Context(), job.ID, "x")).err, durable.ErrUnreadable)
			}
		}
		require.Equal(t, len(ids), listed)
		require.ErrorIs(t, (<-n.start(t.Context(), "step", "x")).err, durable.ErrUnreadable)
		after, err := store.Get(t.Context(), ids)
		require.NoError(t, err)
		require.Equal(t, before, after)
	})
}

func TestImportLinksNeitherSQLiteNorEtcd(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	require.NoError(t, err)
	require.Subset(t, []string{"github.com/resilient/resilient", "golang.org/x/sync", "golang.org/x/time"}, strings.Fields(string(out)))
}
