package durable

import (
	"context"
	"flag"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/testutil/pgtest"
)

var waiting = flag.Int("waiting", 1_000_000, "how many jobs wait in BenchmarkPostgresBacklog")

// BenchmarkPostgresSustained is meant for a long -span. The queues have their
// default options, so they prune all but the last 100,000 finished jobs.
func BenchmarkPostgresSustained(b *testing.B) {
	server := pgtest.Start(b)
	b.Run("do", func(b *testing.B) { newDatabase(b, server.URL).steadyDo(b) })
	b.Run("elsewhere", func(b *testing.B) { newDatabase(b, server.URL).steadyEnqueue(b) })
}

// BenchmarkPostgresBacklog keeps -waiting jobs due throughout, and none as the
// control. In both, the jobs that have finished are as many as the queues keep, so
// each new one also costs the pruning of another.
func BenchmarkPostgresBacklog(b *testing.B) {
	server := pgtest.Start(b)
	for _, backlog := range []int{0, *waiting} {
		b.Run(strconv.Itoa(backlog), func(b *testing.B) {
			const keepCount = 100_000
			d := newDatabase(b, server.URL)
			filler := d.process(b)
			filler.fill(b, keepCount)
			require.NoError(b, filler.queue.Drain(b.Context()))
			filler.fill(b, backlog)
			require.NoError(b, filler.queue.Close())
			b.Run("elsewhere", d.steadyEnqueue)
			b.Run("do", d.steadyDo)
		})
	}
}

func (d database) steadyDo(b *testing.B) {
	p := d.process(b)
	d.measureSteady(b, &p.completed, func(id string) error {
		_, err := p.noop.Do(context.Background(), id, struct{}{})
		return err
	})
}

// steadyEnqueue holds the callers back while they are 10,000 jobs ahead of the
// worker, so that the number of waiting jobs stays as it was.
func (d database) steadyEnqueue(b *testing.B) {
	caller, worker := d.process(b), d.process(b)
	go worker.queue.Run(context.Background()) //nolint:errcheck // Close ends it; were it to fail, no job would complete
	var enqueued atomic.Int64
	d.measureSteady(b, &worker.completed, func(id string) error {
		for n := enqueued.Add(1); n-worker.completed.Load() > 10_000; {
			time.Sleep(20 * time.Millisecond)
		}
		return caller.enqueue(id)
	})
}

// measureSteady reports the rate of completions over the span, and in its first, last and slowest tenth.
func (d database) measureSteady(b *testing.B, completed *atomic.Int64, one func(id string) error) {
	rates := make([]float64, 10)
	var mean float64
	var sampler sync.WaitGroup
	sampler.Go(func() {
		began := time.Now()
		for i := range rates {
			before, since := completed.Load(), time.Now()
			time.Sleep(time.Until(began.Add(*span * time.Duration(i+1) / 10)))
			rates[i] = float64(completed.Load()-before) / time.Since(since).Seconds()
			mean += rates[i] / 10
		}
	})
	reportCPU := meterCPU(b)
	reportCPU(submit(b, one))
	sampler.Wait()
	b.Logf("jobs a second in each tenth: %.0f", rates)
	b.ReportMetric(mean, "jobs/s")
	b.ReportMetric(rates[0], "first-jobs/s")
	b.ReportMetric(rates[9], "last-jobs/s")
	b.ReportMetric(slices.Min(rates), "slowest-jobs/s")
	d.reportSize(b)
}

// reportSize reports the rows of the table of jobs, and its size with its indexes.
func (d database) reportSize(b *testing.B) {
	var rows, bytes float64
	require.NoError(b, d.pool.QueryRow(b.Context(),
		"SELECT count(*), pg_total_relation_size('resilient.resilient_jobs') FROM resilient.resilient_jobs").Scan(&rows, &bytes))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rows, "rows")
	b.ReportMetric(bytes/(1<<20), "table-MiB")
}
