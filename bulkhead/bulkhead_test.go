package bulkhead_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/bulkhead"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newBulkhead(t *testing.T, change func(*bulkhead.Settings)) *bulkhead.Bulkhead {
	s := bulkhead.DefaultSettings()
	change(&s)
	b, err := bulkhead.New(s)
	require.NoError(t, err)
	return b
}

// full returns a bulkhead whose one permit is taken.
func full(t *testing.T, queue int) *bulkhead.Bulkhead {
	b := newBulkhead(t, func(s *bulkhead.Settings) { s.Limit, s.Queue = 1, queue })
	require.True(t, b.TryAcquire())
	return b
}

func TestWaiterGivesUpAsAPermitIsFreed(t *testing.T) {
	b := full(t, 4)
	for i := range 100_000 {
		ctx, cancel := context.WithCancel(t.Context())
		var both sync.WaitGroup
		both.Go(func() {
			if b.Acquire(ctx) == nil {
				b.Release()
			}
		})
		for b.Stats().Queued == 0 {
			runtime.Gosched()
		}
		steps := [2]func(){cancel, b.Release}
		both.Go(steps[i%2])
		steps[1-i%2]()
		both.Wait()
		if !b.TryAcquire() || b.TryAcquire() {
			t.Fatalf("round %d: %+v", i, b.Stats())
		}
	}
}

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := full(t, 10)
		var order []int
		for i := range 10 {
			go func() {
				_, err := bulkhead.Do(t.Context(), b, func(context.Context) (int, error) { order = append(order, i); return 0, nil })
				assert.NoError(t, err)
			}()
			synctest.Wait()
		}
		assert.Equal(t, bulkhead.ErrFull, b.Acquire(t.Context()), "the queue is full")
		b.Release()
		synctest.Wait()
		assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, order)
	})
}

func TestWaitIsBoundedByMaxWaitAndHalfTheTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := full(t, 1)
		for left, want := range map[time.Duration]time.Duration{time.Hour: time.Second, time.Second: time.Second / 2} {
			ctx, cancel := context.WithTimeout(t.Context(), left)
			began := time.Now()
			assert.Equal(t, bulkhead.ErrFull, b.Acquire(ctx))
			assert.Equal(t, want, time.Since(began))
			cancel()
		}
	})
}

func TestLowPriorityIsShedFirstAndHighLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := full(t, 2)
		defer time.Sleep(time.Second)
		queuedAfterFive := func(p bulkhead.Priority) int {
			for range 5 {
				go func() { _ = b.Acquire(bulkhead.WithPriority(t.Context(), p)) }()
			}
			synctest.Wait()
			return b.Stats().Queued
		}
		assert.Equal(t, 0, queuedAfterFive(bulkhead.Low))
		assert.Equal(t, 2, queuedAfterFive(bulkhead.Normal))
		assert.Equal(t, 4, queuedAfterFive(bulkhead.High))
	})
}

func TestPermitComesBackAfterAPanicAndCannotBeInvented(t *testing.T) {
	b := newBulkhead(t, func(*bulkhead.Settings) {})
	assert.Panics(t, func() { _, _ = bulkhead.Do(t.Context(), b, func(context.Context) (int, error) { panic("boom") }) })
	assert.Panics(t, b.Release)
	assert.Equal(t, bulkhead.Stats{Limit: 16384}, b.Stats())
}

func TestNewRefusesSettingsThatWouldDoNothing(t *testing.T) {
	_, err := bulkhead.New(bulkhead.Settings{Limit: 1})
	require.ErrorContains(t, err, "set Enabled to true")

	b := newBulkhead(t, func(s *bulkhead.Settings) { s.Enabled = false })
	require.True(t, b.TryAcquire())
	require.NoError(t, b.Configure(bulkhead.Settings{Enabled: true, Limit: 1}))
	assert.False(t, b.TryAcquire())
}

func TestABurstOfSlowCallsIsForgotten(t *testing.T) {
	for name, limit := range map[string]int{"a number": 256, "the default": bulkhead.DefaultSettings().Limit} {
		simulate(t, name, func(t *testing.T) {
			b := newBulkhead(t, func(s *bulkhead.Settings) { s.Limit = limit })
			burst := func(calls int, each time.Duration) int64 {
				var callers sync.WaitGroup
				var refused atomic.Int64
				for range calls {
					callers.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
						defer cancel()
						if _, err := bulkhead.Do(ctx, b, func(context.Context) (int, error) { time.Sleep(each); return 0, nil }); err != nil {
							refused.Add(1)
						}
					})
				}
				callers.Wait()
				return refused.Load()
			}
			burst(256, 4500*time.Millisecond)
			for range 3600 {
				burst(1, 10*time.Millisecond)
				time.Sleep(time.Second)
			}
			assert.Zero(t, burst(600, 10*time.Millisecond))
		})
	}
}

func simulate(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
