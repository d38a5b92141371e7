package durable

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

const callers = 256

var span = flag.Duration("span", 3*time.Second, "how long callers submit jobs in each case")

// measure reports the rate of the jobs that work returns the number of, and the
// peak resident memory of the whole process where the system tells it.
func measure(b *testing.B, work func() int64) {
	debug.FreeOSMemory()
	var peak int
	var sampler sync.WaitGroup
	done := make(chan struct{})
	sampler.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ; {
			var size, resident int
			statm, _ := os.ReadFile("/proc/self/statm")
			_, _ = fmt.Sscan(string(statm), &size, &resident)
			peak = max(peak, resident*os.Getpagesize())
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	reportCPU := meterCPU(b)
	b.ResetTimer()
	var jobs int64
	for range b.N {
		jobs += work()
	}
	b.StopTimer()
	reportCPU(jobs)
	close(done)
	sampler.Wait()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(jobs)/b.Elapsed().Seconds(), "jobs/s")
	if peak > 0 {
		b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
	}
}

// submit has the callers call one, with random ids, for the span.
func submit(b *testing.B, one func(id string) error) int64 {
	var n atomic.Int64
	var group errgroup.Group
	end := time.Now().Add(*span)
	for range callers {
		group.Go(func() error {
			for ; time.Now().Before(end); n.Add(1) {
				if err := one(rand.Text()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(b, group.Wait())
	return n.Load()
}

// submitAndAwait is submit for callers that do not wait for their jobs.
func submitAndAwait(b *testing.B, completed *atomic.Int64, one func(id string) error) int64 {
	completed.Store(0)
	n := submit(b, one)
	await(b, completed, n)
	return n
}

func await(b *testing.B, completed *atomic.Int64, n int64) {
	require.Eventually(b, func() bool { return completed.Load() >= n }, 2*time.Minute, time.Millisecond)
}
