package pgstore

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

// restore makes a database of a dump, and returns its URL. Each dump in testdata has
// a job in each state, a paused kind and the store's id, as a release wrote them.
// Every later release must open them, so they are never written again.
func restore(t *testing.T, file string) string {
	dump, err := os.ReadFile(file)
	require.NoError(t, err)
	database := newName()
	_, err = connect(t, shared.Server(t).URL).Exec(t.Context(), "CREATE DATABASE "+database)
	require.NoError(t, err)
	url := strings.Replace(shared.Server(t).URL, "/postgres?", "/"+database+"?", 1)
	pool := connect(t, url)
	defer pool.Close() // the dump changes its session's settings
	_, err = pool.Exec(t.Context(), string(dump))
	require.NoError(t, err)
	return url
}

func TestSchema1OpensWhole(t *testing.T) {
	t.Parallel()
	url := restore(t, "testdata/schema1.sql")
	r := &rig{T: t, url: url, pool: connect(t, url), store: open(t, Config{URL: url})}
	r.exec("UPDATE {schema}.resilient_sessions SET expires = now()") // whatever the date is
	r.totalsAreExact()
	queue, err := durable.New(r.store, durable.Options{KeepFor: 200 * 365 * 24 * time.Hour})
	require.NoError(t, err)
	defer queue.Close()
	for _, kind := range []string{"fixture", "paused"} {
		_, err = durable.Register(queue, durable.Spec[string, string]{
			Kind: kind, Policy: retrypolicy.New[string]().Every(time.Millisecond).MaxAttempts(2),
			Run: func(_ context.Context, in string) (string, error) { return in + " now", nil },
		})
		require.NoError(t, err)
	}
	go queue.Run(t.Context()) //nolint:errcheck // Close ends it; were it to fail, no job would finish

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, id := range []string{"new", "in a transaction", "running"} {
		_, err := queue.Wait(ctx, id)
		require.NoError(t, err)
	}
	got := map[string]string{}
	for job, err := range queue.List(ctx, durable.Filter{}) {
		require.NoError(t, err)
		got[job.ID] = fmt.Sprintf("%s after %d: %s", job.State, len(job.History), job.Result)
	}
	require.Equal(t, map[string]string{
		"succeeded/é":      `succeeded after 1: "first done"`,
		"failed":           "failed after 2: ",
		"canceled":         "canceled after 0: ",
		"later":            "waiting after 0: ",
		"new":              `succeeded after 1: "new now"`,
		"in a transaction": `succeeded after 1: "tx now"`,
		"running":          `succeeded after 2: "running now"`,
	}, got)
	id, err := queue.StoreID(ctx)
	require.NoError(t, err)
	require.Equal(t, "TJSK2PGZKZC7YJPIEAEWOUVICQ", id)
	stats, err := queue.Stats(ctx)
	require.NoError(t, err)
	require.Equal(t, []bool{false, true}, []bool{stats[0].Paused, stats[1].Paused})
	r.totalsAreExact()
}
