package durable

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/testutil/pgtest"
)

var listed = flag.Int("listed", 200_000, "how many jobs the large stores of BenchmarkListing hold")

// BenchmarkListing times what the dashboard and the tool ask of a store, with few
// jobs waiting and with many.
func BenchmarkListing(b *testing.B) {
	for _, c := range []struct {
		name string
		open func(*testing.B) durable.Store
	}{
		{"sqlite", openSQLite},
		{"postgres", func(b *testing.B) durable.Store { return newDatabase(b, pgtest.Start(b).URL).open(b) }},
		{"etcd", openEtcd},
	} {
		for _, jobs := range []int{5000, *listed} {
			b.Run(fmt.Sprint(c.name, "/", jobs), func(b *testing.B) {
				store := c.open(b)
				newProcess(b, store, durable.Options{}).fill(b, jobs)
				measureListing(b, newProcess(b, store, durable.Options{}).queue)
			})
		}
	}
}

// measureListing reports a process's first page, and then the median of each call.
func measureListing(b *testing.B, queue *durable.Queue) {
	ctx, page := b.Context(), durable.Page{}
	report := func(unit string, calls int, call func() error) {
		took := make([]time.Duration, calls)
		for i := range took {
			began := time.Now()
			require.NoError(b, call())
			took[i] = time.Since(began)
		}
		slices.Sort(took)
		b.ReportMetric(1000*took[calls/2].Seconds(), unit)
	}
	turnTo := func(cursor string) (err error) {
		page, err = queue.Newest(ctx, durable.Filter{}, cursor, 50)
		return err
	}
	b.ReportMetric(0, "ns/op")
	report("cold-ms", 1, func() error { return turnTo("") })
	report("newest-ms", 31, func() error { return turnTo("") })
	report("next-ms", 31, func() error { return turnTo(page.Next) })
	report("get-ms", 31, func() error {
		_, err := queue.Get(ctx, page.Entries[0].ID)
		return err
	})
	report("stats-ms", 31, func() error {
		_, err := queue.Stats(ctx)
		return err
	})
}
