//go:build unix

package crashtest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/pgstore"
	"github.com/resilient/resilient/internal/clock"
)

var (
	full = flag.Bool("chaos", false, "run the full form of TestChaos")
	seed = flag.Uint64("chaos.seed", 1, "the seed of TestChaos's jobs and faults")
)

const (
	workers     = 3
	maxAttempts = 6
	faultEvery  = 800 * time.Millisecond
)

func TestChaos(t *testing.T) {
	jobs, faults := 300, 6
	if *full {
		jobs, faults = 5000, 64
	}
	onEachStore(t, 3, func(r *rig) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Minute)
		defer cancel()
		c := &chaos{rig: r, random: rand.New(rand.NewPCG(*seed, 0)), tally: map[string]int{}}
		for i := range workers {
			c.replace(i)
		}
		inputs := make([]input, jobs)
		for i := range inputs {
			inputs[i] = input{Attempts: maxAttempts, Failures: c.random.IntN(3), Takes: time.Duration(c.random.IntN(300)) * time.Millisecond}
			switch i % 50 {
			case 0:
				inputs[i].Failures = maxAttempts
			case 1, 2, 3, 4, 5:
				inputs[i].Attempts, inputs[i].Failures = 1, 0
			}
		}
		var submitters sync.WaitGroup
		defer submitters.Wait()
		defer cancel()
		for i, in := range inputs {
			delay := time.Duration(faults) * faultEvery * time.Duration(i) / time.Duration(jobs)
			submitters.Go(func() { c.submit(ctx, strconv.Itoa(i), in, delay) })
		}
		for n := range faults {
			time.Sleep(faultEvery)
			c.strike(n)
		}
		c.recoveries.Wait()
		submitters.Wait()
		for i := range jobs {
			_, err := r.queue.Wait(ctx, strconv.Itoa(i))
			require.NoError(r, err, "an acknowledged job was lost or stranded")
		}
		for _, w := range c.workers {
			w.kill()
		}
		c.audit(inputs)
		c.retryFailed(ctx)
	})
}

type chaos struct {
	*rig
	random     *rand.Rand
	workers    [workers]*process
	names      [workers]string
	born       int
	recoveries sync.WaitGroup
	tally      map[string]int
}

func (c *chaos) replace(i int) {
	c.born++
	c.names[i] = fmt.Sprint("worker-", c.born)
	c.workers[i] = c.spawn(setup{Name: c.names[i], Options: durable.Options{Concurrency: 64}})
}

// busy returns the worker that began an attempt last, or otherwise if none has.
func (c *chaos) busy(otherwise int) int {
	for _, e := range slices.Backward(c.entries("run")) {
		if i := slices.Index(c.names[:], e.Worker); i >= 0 {
			return i
		}
	}
	return otherwise
}

// submit enqueues a job until that is acknowledged.
func (c *chaos) submit(ctx context.Context, id string, in input, delay time.Duration) {
	for clock.Sleep(ctx, delay) == nil && c.enqueueOnce(ctx, id, in) != nil {
		delay = 100 * time.Millisecond
	}
}

// enqueueOnce uses a transaction, on PostgreSQL, for the jobs that fail once.
func (c *chaos) enqueueOnce(ctx context.Context, id string, in input) error {
	store, ok := c.store.(*pgstore.Store)
	if !ok || in.Failures != 1 {
		return c.kind.Enqueue(ctx, id, in)
	}
	return pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error { return c.kind.EnqueueTx(ctx, store.Tx(tx), id, in) })
}

// strike makes fault number n: half kill a worker, and the rest stop one gently,
// pause one past its lease, kill PostgreSQL, or kill or pause etcd's leader.
func (c *chaos) strike(n int) {
	i := c.random.IntN(workers)
	switch {
	case n%2 == 0:
		c.tally["workers killed"]++
		c.workers[i].kill()
		c.replace(i)
	case n%8 == 5:
		c.tally["workers stopped"]++
		w := c.workers[i]
		w.signal(syscall.SIGTERM)
		c.recoveries.Go(func() { <-w.exited })
		c.replace(i)
	case c.postgres != nil && n%8 == 3:
		c.tally["databases killed"]++
		c.postgres.Kill(c)
		time.Sleep(time.Duration(c.random.Int64N(int64(lease + faultEvery)))) // some leases outlast it
		c.postgres.Restart(c)
	case c.cluster != nil && n%8 == 3:
		c.tally["leaders killed"]++
		leader := c.cluster.Leader()
		c.cluster.Kill(leader)
		time.Sleep(faultEvery)
		c.cluster.Restart(leader)
	case c.cluster != nil && n%16 == 7:
		c.tally["leaders paused"]++
		leader := c.cluster.Leader()
		c.cluster.Signal(leader, syscall.SIGSTOP)
		time.Sleep(2 * faultEvery)
		c.cluster.Signal(leader, syscall.SIGCONT)
	default:
		c.tally["workers paused"]++
		i = c.busy(i)
		w := c.workers[i]
		w.signal(syscall.SIGSTOP)
		c.replace(i) // so that it is not killed before it wakes
		c.recoveries.Go(func() {
			time.Sleep(lease + 1500*time.Millisecond)
			if c.cluster != nil && *full {
				time.Sleep(2 * lease) // each change of leader renews its lease
			}
			w.signal(syscall.SIGCONT)
			time.Sleep(faultEvery)
			w.signal(syscall.SIGTERM)
			<-w.exited
		})
	}
}

// audit compares the store with what the workers noted.
func (c *chaos) audit(inputs []input) {
	runs, finishes := map[string][]entry{}, map[string]int{}
	for _, e := range c.entries("run") {
		runs[e.ID] = append(runs[e.ID], e)
		c.tally["attempts"]++
	}
	for _, e := range append(c.entries(string(durable.JobSucceeded)), c.entries(string(durable.JobFailed))...) {
		finishes[e.ID]++
	}
	stored := 0
	for job, err := range c.queue.List(c.Context(), durable.Filter{}) {
		require.NoError(c, err)
		stored++
		number, _ := strconv.Atoi(job.ID)
		allowed := inputs[number].Attempts
		c.tally["jobs "+string(job.State)]++
		require.LessOrEqual(c, finishes[job.ID], 1, "job %s finished twice", job.ID)
		require.LessOrEqual(c, job.Attempt, allowed, "job %s", job.ID)
		require.Len(c, job.History, job.Attempt, "job %s", job.ID)

		tokens := map[int]int64{}
		for _, e := range runs[job.ID] {
			require.NotContains(c, tokens, e.Attempt, "job %s ran an attempt twice", job.ID)
			require.LessOrEqual(c, e.Attempt, job.Attempt, "job %s ran an attempt that was not counted", job.ID)
			for attempt, token := range tokens {
				require.Equal(c, attempt < e.Attempt, token < e.Token, "job %s has tokens out of order", job.ID)
			}
			tokens[e.Attempt] = e.Token
		}
		switch {
		case job.State == durable.Succeeded:
			require.Equal(c, fmt.Sprint(tokens[job.Attempt]), string(job.Result), "job %s has another attempt's result", job.ID)
		case errors.Is(job.Err(), durable.ErrSetAside):
			c.tally["jobs set aside"]++
		default:
			require.Equal(c, allowed, job.Attempt, "job %s gave up early", job.ID)
		}
	}
	require.Equal(c, len(inputs), stored)
	require.Len(c, c.newest(durable.Filter{}), stored)
	indexed, err := c.store.Count(c.Context(), "", "\xff")
	require.NoError(c, err)
	require.Equal(c, len(inputs), indexed, "each job has one index key")
	totals, err := c.store.Totals(c.Context())
	require.NoError(c, err)
	if c.postgres != nil { // its totals never lag
		require.Equal(c, map[string]int{"job/d/": c.tally["jobs succeeded"], "job/e/": c.tally["jobs failed"]}, totals)
	}

	c.tally["takeovers"], c.tally["writes fenced"] = len(c.entries(string(durable.TakenOver))), len(c.entries(string(durable.Fenced)))
	c.Log(c.tally)
	if *full {
		require.NotZero(c, c.tally["takeovers"], "the faults hit nothing")
		require.NotZero(c, c.tally["writes fenced"], "the pauses hit nothing")
	}
}

// newest returns the ids on all pages.
func (c *chaos) newest(f durable.Filter) map[string]bool {
	ids := map[string]bool{}
	for page, first := (durable.Page{}), true; first || page.Next != ""; first = false {
		var err error
		page, err = c.queue.Newest(c.Context(), f, page.Next, 100)
		require.NoError(c, err)
		for _, e := range page.Entries {
			require.False(c, ids[e.ID], "job %s is on two pages", e.ID)
			ids[e.ID] = true
		}
	}
	return ids
}

// retryFailed has two callers retry all failed jobs at once, beside a worker with
// which many fail again. Each job is retried once.
func (c *chaos) retryFailed(ctx context.Context) {
	filter, asOf := durable.Filter{Kind: "job", State: durable.Failed}, time.Now()
	failed := c.newest(filter)
	require.Len(c, failed, c.tally["jobs failed"])
	c.replace(0)
	c.await(c.names[0], "ready")
	var retried atomic.Int64
	var callers sync.WaitGroup
	for range 2 {
		queue, _ := c.client(c.store)
		callers.Go(func() {
			n, err := queue.RetryAll(ctx, filter, asOf)
			assert.NoError(c, err)
			retried.Add(int64(n))
		})
	}
	callers.Wait()
	require.EqualValues(c, len(failed), retried.Load())
	for id := range failed {
		job, err := c.queue.Wait(ctx, id)
		require.NoError(c, err)
		require.True(c, job.Finished.After(asOf), "job %s was not run again", id)
	}
}
