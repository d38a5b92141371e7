package durable_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

func TestUnreadableJobsAreLeftAloneAndReportedWhileOthersGoOn(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		n := newNode(t, store, durable.Options{KeepFor: time.Second}, spec{Run: echo})
		const head = `{"format":1,"k":"test","s":"waiting","in":"x"`
		const waiting, owned, finished = "test/w/0000000000000000/", "test/o/DEAD.0000000000000000/", "test/f/0000000000000000/"
		var ids []string
		reasons := map[string]string{}
		for _, c := range []struct{ id, section, data, reason string }{
			{"newer", waiting, `{"k":{"now":"an object"},"format":4}`, "format 4"},
			{"newer owned", owned, `{"format":4}`, "format 4"},
			{"newer finished", finished, `{"format":4}`, "format 4"},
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
	require.Subset(t, []string{"github.com/resilient/resilient", "golang.org/x/sync", "golang.org/x/time",
		"github.com/hashicorp/golang-lru/v2", "github.com/sony/gobreaker/v2"}, strings.Fields(string(out)))
}

// load stores the records of a fixture. Every release must open those, so they are never written again.
func load(t *testing.T, store durable.Store, name string) {
	fixture, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	for line := range bytes.Lines(fixture) {
		var r struct {
			ID, Key string
			Data    json.RawMessage
		}
		require.NoError(t, json.Unmarshal(line, &r))
		_, err := store.Commit(t.Context(), []durable.Write{{ID: r.ID, Key: r.Key, Data: r.Data}})
		require.NoError(t, err)
	}
}

func TestStoredIDOfAStoreIsKeptAndIsNoJob(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		load(t, store, "store-id.jsonl")
		n := plain(t, store, spec{Run: echo})
		id, err := n.StoreID(t.Context())
		require.NoError(t, err)
		require.Equal(t, "U6OKSXZFL7QPPQBUEMHUAIABIR", id)
		require.Empty(t, n.ids(durable.Filter{}))
		require.Empty(t, n.pages(durable.Filter{}, 5))
	})
}

// Format 1 files all finished jobs together, until a process that runs their kind has moved them.
func TestFormat1IsCountedListedAndRetriedByState(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		time.Sleep(time.Until(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)))
		load(t, store, "format1.jsonl")
		n, failed := plain(t, store, spec{Run: echo}), durable.Filter{Kind: "fixture", State: durable.Failed}
		require.Equal(t, []string{"failed"}, n.pages(failed, 1))
		require.ElementsMatch(t, n.ids(durable.Filter{}), n.pages(durable.Filter{}, 2))
		count, err := n.Count(t.Context(), failed)
		require.NoError(t, err)
		require.Equal(t, 1, count)
		count, err = n.RetryAll(t.Context(), failed, time.Time{})
		require.NoError(t, err)
		require.Equal(t, 1, count)
	})
}

// The fixtures have each field and index section that their formats added.
func TestFormats2And3Open(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		time.Sleep(time.Until(time.Date(2026, 12, 25, 0, 0, 3, 0, time.UTC)))
		load(t, store, "format2.jsonl")
		load(t, store, "format3.jsonl")
		n := plain(t, store, spec{Kind: "fixture", Run: func(ctx context.Context, _ string) (string, error) {
			info, _ := durable.Current(ctx)
			return fmt.Sprint(info.Attempt, strings.ReplaceAll(info.Checkpoint, "\xe9", "é")), nil
		}})
		require.Equal(t, "busy: snoozed for 1m0s", n.get("snoozed").SnoozeReason)
		require.Equal(t, "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", n.get("succeeded").Trace)
		n.work()
		pass(2 * time.Minute)
		require.Zero(t, n.runs.Load(), "the kind is paused")
		require.NoError(t, n.Resume(t.Context(), "fixture"))
		pass(time.Second)
		got := map[string]string{}
		for job, err := range n.List(t.Context(), durable.Filter{Kind: "fixture"}) {
			require.NoError(t, err)
			got[job.ID] = string(job.State) + string(job.Result)
		}
		require.Equal(t, map[string]string{
			"canceled": "canceled", "failed": "failed", "succeeded": `succeeded"succeeded"`,
			"running": `succeeded"2"`, "held": `succeeded"2page 2"`, "decoding": `succeeded"1"`, "snoozed": `succeeded"1"`,
			"bytes": `succeeded"2café"`,
		}, got)
	})
}
