package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a caller waits, and every contender's time limit. It is our default.
const patience = 5 * time.Second

type call = func(context.Context) error

// sample is one call. Its times are since the run began; took counts from when
// the call was due, so a stalled generator hides no latency.
type sample struct {
	due, took time.Duration
	ok        bool
}

// run is one contender's part in one drill.
type run struct {
	name        string
	onset, span time.Duration
	samples     samples
	received    int64 // by the dependency
	wasted      int64
	peak        int64 // the most calls to the dependency under way at once
	stuck       int   // callers still unanswered at the end
}

// offer makes calls at random times, rate a second on average, whatever becomes
// of earlier ones. Every contender gets the same times.
func offer(d drill, c contender) (*run, error) {
	dep, err := newDependency(d.behave)
	if err != nil {
		return nil, err
	}
	defer dep.stop()
	r := &run{name: c.name, onset: d.onset, span: d.span}
	var mu sync.Mutex
	var running atomic.Int64
	protected := c.wrap(func(ctx context.Context) error {
		n := running.Add(1)
		defer running.Add(-1)
		mu.Lock()
		r.peak = max(r.peak, n)
		mu.Unlock()
		if d.deaf {
			ctx = context.WithoutCancel(ctx)
		}
		return dep.call(ctx)
	})

	var callers sync.WaitGroup
	arrivals, made := rand.New(rand.NewPCG(1, 2)), 0
	for due := time.Duration(0); due < d.span; due += time.Duration(arrivals.ExpFloat64() * float64(time.Second) / d.rateAt(due)) {
		time.Sleep(due - time.Since(dep.began))
		made++
		at := due
		callers.Go(func() {
			err := protected(context.Background())
			mu.Lock()
			defer mu.Unlock()
			r.samples = append(r.samples, sample{due: at, took: time.Since(dep.began) - at, ok: err == nil})
		})
	}
	done := make(chan struct{})
	go func() {
		callers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience + time.Second):
	}
	mu.Lock()
	defer mu.Unlock()
	result := *r
	result.samples, result.stuck = slices.Clone(r.samples), made-len(r.samples)
	result.received, result.wasted = dep.received.Load(), dep.wasted.Load()
	return &result, nil
}

type samples []sample

// since returns the calls that were due at or after a time.
func (r *run) since(t time.Duration) samples {
	return slices.DeleteFunc(slices.Clone(r.samples), func(s sample) bool { return s.due < t })
}

func (ss samples) count(which func(sample) bool) (n int) {
	for _, s := range ss {
		if which(s) {
			n++
		}
	}
	return n
}

func (r *run) calls() int { return len(r.samples) + r.stuck }

// successes returns the sorted latencies of the calls that succeeded within [from, to).
func (r *run) successes(from, to time.Duration) (took latencies) {
	for _, s := range r.samples {
		if end := s.due + s.took; s.ok && end >= from && end < to {
			took = append(took, s.took)
		}
	}
	slices.Sort(took)
	return took
}

type latencies []time.Duration

func (l latencies) quantile(q float64) time.Duration {
	if len(l) == 0 {
		return 0
	}
	return l[min(int(q*float64(len(l))), len(l)-1)]
}

func (l latencies) perSecond(span time.Duration) float64 { return float64(len(l)) / span.Seconds() }
