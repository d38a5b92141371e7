package permits_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/layers/permits"
	"github.com/resilient/resilient/internal/layers/priority"
)

const ms = time.Millisecond

func settings(limit int) permits.Settings {
	s := permits.Settings(bulkhead.DefaultSettings())
	s.Limit = limit
	return s
}

func newBulkhead(limit int) *permits.Bulkhead {
	return permits.New(settings(limit), permits.Options{Epoch: time.Now()})
}

func TestOpenStreamsCountOnlyAgainstANumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams = 2 * permits.Ceiling
		b := newBulkhead(bulkhead.AutoLimit)
		for range streams {
			require.True(t, b.TryAcquire())
			b.OpenStream()
		}
		assert.Equal(t, permits.Stats{Streams: streams, Limit: permits.Ceiling}, b.Stats())

		b.Configure(settings(streams))
		calls, free := b.Load()
		assert.Equal(t, streams, calls)
		assert.False(t, free)
		time.AfterFunc(ms, b.CloseStream)
		assert.NoError(t, b.AcquireWithin(t.Context(), clock.Never))
	})
}

func TestTheCeilingBoundsRunsThatHang(t *testing.T) {
	b, taken := newBulkhead(bulkhead.AutoLimit), 0
	for b.TryAcquire() {
		taken++
	}
	assert.Equal(t, 16384, taken)
}

func TestTheCountSurvivesItsWrapAndConcurrentStreams(t *testing.T) {
	b := newBulkhead(4)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 300_000 {
				if !b.TryAcquire() {
					t.Error("four callers found no permit among four")
					return
				}
				b.OpenStream()
				b.CloseStream()
			}
		})
	}
	callers.Wait()
	assert.Equal(t, permits.Stats{Limit: 4}, b.Stats())
}

// overloaded returns a bulkhead that has learned, alone, the limit of one worker at 10 ms.
func overloaded(t *testing.T) *permits.Bulkhead {
	b, worker := newBulkhead(bulkhead.AutoLimit), make(chan struct{}, 1)
	var callers sync.WaitGroup
	offer := func(calls int, gap time.Duration) {
		for range calls {
			callers.Go(func() {
				_, _ = permits.Do(t.Context(), b, func(context.Context) (int, error) {
					worker <- struct{}{}
					time.Sleep(10 * ms)
					<-worker
					return 0, nil
				})
			})
			time.Sleep(gap)
		}
	}
	offer(200, 20*ms)
	offer(2000, 3*ms)
	callers.Wait()
	st := b.Stats()
	require.True(t, st.Lowered)
	require.LessOrEqual(t, st.Limit, 2)
	require.Equal(t, 10*ms, st.UsualLatency)
	return b
}

func TestALearnedLimitAndTheLatencyAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		time.Sleep(3 * time.Second)
		assert.Equal(t, permits.Stats{Limit: permits.Ceiling, UsualLatency: 10 * ms, Reason: "limit lifted: no call has needed it for 2 s"}, b.Stats())
		time.Sleep(6 * time.Minute)
		assert.Zero(t, b.Stats().UsualLatency)
	})
}

func TestRunsThatNeverReturnDoNotKeepALearnedLimitFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		for b.AcquireWithin(t.Context(), clock.Never) == nil {
		}
		began := time.Now()
		for b.AcquireWithin(t.Context(), clock.Never) != nil {
			require.Less(t, time.Since(began), 8*time.Second)
			time.Sleep(10 * ms)
		}
	})
}

func TestOnlyHighPriorityWaitsAtAFirmLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		began := time.Now()
		for b.AcquireWithin(t.Context(), clock.Never) == nil {
		}
		assert.Zero(t, time.Since(began))
		time.AfterFunc(ms, b.Release)
		assert.NoError(t, b.AcquireWithin(priority.With(t.Context(), priority.High), clock.Never))
	})
}

func TestANumberEndsALearnedLimitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		b.Configure(settings(100))
		assert.Equal(t, permits.Stats{Limit: 100}, b.Stats())
	})
}

func TestObserveModeEnforcesNoNumber(t *testing.T) {
	s := settings(1)
	s.Mode = permits.Observe
	b := permits.New(s, permits.Options{Epoch: time.Now()})
	for range 2 {
		assert.True(t, b.TryAcquire())
	}
	assert.Equal(t, permits.Stats{InFlight: 2, Limit: 1}, b.Stats())
}
