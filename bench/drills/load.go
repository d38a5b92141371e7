package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a caller waits, and every contender's time limit. It is our default.
const patience = 5 * time.Second

type call = func(context.Context) error

// A target starts a dependency for one contender.
type target func() (c call, stop func(), err error)

// sample is one call. Its times are since the run began; took counts from when
// the call was due, so a stalled generator hides no latency.
type sample struct {
	due, took time.Duration
	ok        bool
	byWorker  bool
}

// run is one contender's part in one drill.
type run struct {
	name        string
	onset, span time.Duration
	samples     samples
	received    int64 // by the dependency
	wasted      int64 // requests that it failed
	peak        int64 // the most calls to the dependency under way at once
	stuck       int   // callers still unanswered at the end
}

// A trial is a run under way.
type trial struct {
	drill
	protected call
	began     time.Time
	callers   sync.WaitGroup

	mu      sync.Mutex
	run     run
	running int64
}

// offer puts one contender through the drill.
func offer(d drill, c contender) (*run, error) {
	send, stop, err := d.target()
	if err != nil {
		return nil, err
	}
	defer stop()
	t := &trial{drill: d, began: time.Now(), run: run{name: c.name, onset: d.onset, span: d.span}}
	t.protected = c.wrap(t.counted(send))
	t.startWorkers()
	// Calls come at random times, whatever becomes of earlier ones. Every contender
	// gets the same times.
	arrivals := rand.New(rand.NewPCG(1, 2))
	for due := time.Duration(0); due < d.span; due += time.Duration(arrivals.ExpFloat64() * float64(time.Second) / d.rateAt(due)) {
		time.Sleep(due - t.now())
		s := sample{due: due}
		t.callers.Go(func() { t.call(context.Background(), s) })
	}
	return t.finish(), nil
}

func (t *trial) now() time.Duration { return time.Since(t.began) }

func (t *trial) update(change func(*run)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.run)
}

// counted counts the calls that reach the dependency.
func (t *trial) counted(send call) call {
	return func(ctx context.Context) (err error) {
		t.update(func(r *run) {
			t.running++
			r.received, r.peak = r.received+1, max(r.peak, t.running)
		})
		if t.deaf {
			ctx = context.WithoutCancel(ctx)
		}
		err = send(ctx)
		t.update(func(r *run) {
			if t.running--; errors.Is(err, errFailed) {
				r.wasted++
			}
		})
		return err
	}
}

func (t *trial) call(ctx context.Context, s sample) {
	t.update(func(r *run) { r.stuck++ })
	s.ok = t.protected(ctx) == nil
	s.took = t.now() - s.due
	t.update(func(r *run) { r.samples, r.stuck = append(r.samples, s), r.stuck-1 })
}

func (t *trial) startWorkers() {
	ctx, w := context.Background(), t.workers
	if w.poisoned {
		ctx = context.WithValue(ctx, poisoned{}, true)
	}
	var taken atomic.Int64
	for range w.count {
		t.callers.Go(func() {
			time.Sleep(t.onset - t.now())
			for t.now() < t.span && (w.items == 0 || taken.Add(1) <= int64(w.items)) {
				t.call(ctx, sample{due: t.now(), byWorker: true})
				time.Sleep(w.rest)
			}
		})
	}
}

// finish waits for the callers for as long as any should take.
func (t *trial) finish() *run {
	done := make(chan struct{})
	go func() {
		t.callers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience + time.Second):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	result := t.run
	result.samples = slices.Clone(result.samples)
	return &result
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
