package bulkhead_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/bulkhead"
)

// world is a dependency with a fixed number of workers, behind an adaptive
// bulkhead, under calls that arrive at random.
type world struct {
	b      *bulkhead.Bulkhead
	random *rand.Rand
	spread float64 // the standard deviation of the logarithm of a call's work

	mu        sync.Mutex
	free      []time.Time // when each worker is
	work      time.Duration
	latencies []time.Duration
}

func newWorld(t *testing.T, workers int, work time.Duration, spread float64) *world {
	return &world{
		b:      newBulkhead(t, func(s *bulkhead.Settings) { s.Adaptive = true }),
		random: rand.New(rand.NewPCG(1, 2)), free: make([]time.Time, workers), work: work, spread: spread,
	}
}

func (w *world) serve(context.Context) (int, error) {
	w.mu.Lock()
	slices.SortFunc(w.free, time.Time.Compare)
	work := float64(w.work) * math.Exp(w.spread*(w.random.NormFloat64()-w.spread/2))
	done := time.Now().Add(max(time.Until(w.free[0]), 0) + time.Duration(work))
	w.free[0] = done
	w.mu.Unlock()
	time.Sleep(time.Until(done))
	return 0, nil
}

func (w *world) change(workers int, work time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.free, w.work = slices.Repeat([]time.Time{slices.MaxFunc(w.free, time.Time.Compare)}, workers), work
}

// offer sends load times the capacity for some multiples of a call's work. It
// returns the successes as a share of capacity, and their p99 in such multiples.
func (w *world) offer(load float64, span int) (served, p99 float64) {
	w.mu.Lock()
	workers, work := float64(len(w.free)), w.work
	w.latencies = nil
	w.mu.Unlock()
	arrivals := rand.New(rand.NewPCG(3, uint64(span)))
	for end := time.Now().Add(time.Duration(span) * work); time.Now().Before(end); {
		go func() {
			began := time.Now()
			if _, err := bulkhead.Do(context.Background(), w.b, w.serve); err == nil {
				w.mu.Lock()
				w.latencies = append(w.latencies, time.Since(began))
				w.mu.Unlock()
			}
		}()
		time.Sleep(time.Duration(arrivals.ExpFloat64() * float64(work) / workers / load))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.latencies)
	return float64(len(w.latencies)) / workers / float64(span), float64(w.latencies[len(w.latencies)*99/100]) / float64(work)
}

func simulate(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Hour)
			test(t)
		})
	})
}

func TestAdaptiveLimitHoldsCapacityAndLatencyUnderOverload(t *testing.T) {
	for _, workers := range []int{1, 3, 10, 100} {
		for _, work := range []time.Duration{time.Millisecond, 100 * time.Millisecond} {
			simulate(t, fmt.Sprint(workers, " at ", work), func(t *testing.T) {
				w := newWorld(t, workers, work, 0.02)
				w.offer(3, 60)
				served, p99 := w.offer(3, 100+2000/workers)
				t.Logf("served %.3f, p99 %.2f, %+v", served, p99, w.b.Stats())
				assert.Greater(t, served, 0.95-0.05/float64(workers*workers))
				assert.Less(t, p99, 2+1/float64(workers))
			})
		}
	}
}

func TestAdaptiveLimitFollowsTheDependency(t *testing.T) {
	const work = 10 * time.Millisecond
	for name, next := range map[string]struct {
		workers int
		work    time.Duration
	}{"fewer workers": {5, work}, "more workers": {80, work}, "slower": {20, 5 * work}, "faster": {20, work / 5}} {
		simulate(t, name, func(t *testing.T) {
			w := newWorld(t, 20, work, 0.05)
			w.offer(3, 100)
			w.change(next.workers, next.work)
			w.offer(3, 120)
			served, p99 := w.offer(3, 100)
			t.Logf("served %.3f, p99 %.2f, %+v", served, p99, w.b.Stats())
			assert.Greater(t, served, 0.93)
			assert.Less(t, p99, 2.6)
		})
	}
}

func TestAdaptiveLimitIsNotFooledByNoise(t *testing.T) {
	for _, spread := range []float64{0.3, 1} {
		simulate(t, fmt.Sprint("healthy, spread ", spread), func(t *testing.T) {
			w := newWorld(t, 30, 10*time.Millisecond, spread)
			w.offer(0.5, 200)
			served, p99 := w.offer(0.5, 1000)
			t.Logf("served %.3f, p99 %.2f, %+v", served, p99, w.b.Stats())
			assert.Greater(t, served, 0.485)
			assert.Less(t, p99, 2+8*spread, "nobody queues for long")
		})
		simulate(t, fmt.Sprint("overloaded, spread ", spread), func(t *testing.T) {
			w := newWorld(t, 30, 10*time.Millisecond, spread)
			w.offer(2, 200)
			served, p99 := w.offer(2, 500)
			t.Logf("served %.3f, p99 %.2f, %+v", served, p99, w.b.Stats())
			assert.Greater(t, served, 0.9)
			assert.Less(t, w.b.Stats().Limit, 90)
		})
	}
}

func TestAdaptiveLimitFallsOnTimeoutsAndKeepsItsCeiling(t *testing.T) {
	b := newBulkhead(t, func(s *bulkhead.Settings) { s.Adaptive, s.Limit = true, 20 })
	busy := func(timedOut bool) int {
		for range 500 {
			for b.TryAcquire() {
			}
			b.Release()
			b.Observe(time.Millisecond, timedOut)
		}
		return b.Stats().Limit
	}
	assert.Equal(t, 20, busy(false))
	assert.Equal(t, 1, busy(true))
	assert.Equal(t, 20, busy(false))
}
