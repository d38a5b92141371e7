package bulkhead_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
)

const ms = time.Millisecond

func settings(limit int) bulkhead.Settings {
	s := bulkhead.Settings(bulkhead.DefaultSettings())
	s.Limit = limit
	return s
}

func withLimit(limit int) *bulkhead.Bulkhead {
	b, _ := bulkhead.New(settings(limit))
	return b
}

func TestOpenStreamsCountOnlyAgainstANumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams = 2 * bulkhead.Ceiling
		b := withLimit(bulkhead.AutoLimit)
		var p bulkhead.Permit
		for range streams {
			p, _ = b.TryAdmit(0, bulkhead.NoDeadline)
			p = p.OpenStream()
		}
		assert.Equal(t, bulkhead.Stats{Streams: streams, Limit: bulkhead.Ceiling}, b.Stats())

		b.Configure(settings(streams))
		calls, free := b.Load()
		assert.Equal(t, streams, calls)
		assert.False(t, free)
		time.AfterFunc(ms, p.Release)
		assert.NoError(t, b.Acquire(t.Context()))
	})
}

func TestTheCeilingBoundsRunsThatHang(t *testing.T) {
	b, taken := withLimit(bulkhead.AutoLimit), 0
	for b.TryAcquire() {
		taken++
	}
	assert.Equal(t, 16384, taken)
}

func TestTheCountSurvivesItsWrapAndConcurrentStreams(t *testing.T) {
	b := withLimit(4)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 300_000 {
				p, ok := b.TryAdmit(0, bulkhead.NoDeadline)
				if !ok {
					t.Error("four callers found no permit among four")
					return
				}
				p.OpenStream().Release()
			}
		})
	}
	callers.Wait()
	assert.Equal(t, bulkhead.Stats{Limit: 4}, b.Stats())
}

// overloaded returns a bulkhead that has learned, alone, the limit of one worker at 10 ms.
func overloaded(t *testing.T) *bulkhead.Bulkhead {
	b, worker := withLimit(bulkhead.AutoLimit), make(chan struct{}, 1)
	var callers sync.WaitGroup
	offer := func(calls int, gap time.Duration) {
		for range calls {
			callers.Go(func() {
				_, _ = bulkhead.Do(t.Context(), b, func(context.Context) (int, error) {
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
		assert.Equal(t, bulkhead.Stats{Limit: bulkhead.Ceiling, UsualLatency: 10 * ms, Reason: "limit lifted: no call has needed it for 2 s"}, b.Stats())
		time.Sleep(6 * time.Minute)
		assert.Zero(t, b.Stats().UsualLatency)
	})
}

func TestRunsThatNeverReturnDoNotKeepALearnedLimitFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		for b.Acquire(t.Context()) == nil {
		}
		began := time.Now()
		for b.Acquire(t.Context()) != nil {
			require.Less(t, time.Since(began), 8*time.Second)
			time.Sleep(10 * ms)
		}
	})
}

func TestOnlyHighPriorityWaitsAtAFirmLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		began := time.Now()
		for b.Acquire(t.Context()) == nil {
		}
		assert.Zero(t, time.Since(began))
		time.AfterFunc(ms, b.Release)
		assert.NoError(t, b.Acquire(bulkhead.WithPriority(t.Context(), bulkhead.High)))
	})
}

func TestANumberEndsALearnedLimitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		b.Configure(settings(100))
		assert.Equal(t, bulkhead.Stats{Limit: 100}, b.Stats())
	})
}

func TestObserveModeEnforcesNoNumber(t *testing.T) {
	s := settings(1)
	s.Mode = bulkhead.Observe
	b, _ := bulkhead.New(s)
	for range 2 {
		assert.True(t, b.TryAcquire())
	}
	assert.Equal(t, bulkhead.Stats{InFlight: 2, Limit: 1}, b.Stats())
}
