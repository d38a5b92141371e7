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
	s := bulkhead.DefaultSettings()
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

		require.NoError(t, b.Configure(settings(streams)))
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
	assert.Equal(t, bulkhead.Stats{Limit: 4, Limited: true}, b.Stats())
}

// overloaded returns a bulkhead that has learned, alone, the limit of one worker at 10 ms.
func overloaded(t *testing.T) *bulkhead.Bulkhead {
	b, worker := withLimit(bulkhead.AutoLimit), make(chan struct{}, 1)
	var callers sync.WaitGroup
	offer := func(calls int, gap time.Duration) {
		for range calls {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
				defer cancel()
				_, _ = bulkhead.Do(ctx, b, func(context.Context) (int, error) {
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
	offer(5000, 3*ms)
	callers.Wait()
	st := b.Stats()
	require.True(t, st.Lowered)
	require.LessOrEqual(t, st.Limit, 2)
	require.InEpsilon(t, 10*ms, st.UsualLatency, 0.2)
	return b
}

func TestALearnedLimitIsLiftedOnceCallsHaveStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		time.Sleep(6 * time.Second)
		st := b.Stats()
		assert.False(t, st.Limited)
		assert.Equal(t, "no longer overloaded: the calls have stopped", st.Reason)
	})
}

func TestReadmitPassesALearnedLimitButNotANumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		for b.TryAcquire() {
		}
		p, err := b.Readmit(t.Context(), 0, bulkhead.NoDeadline)
		require.NoError(t, err)
		assert.True(t, p.Held())

		require.NoError(t, b.Configure(settings(1)))
		_, err = b.Readmit(t.Context(), 0, bulkhead.NoDeadline)
		assert.ErrorIs(t, err, bulkhead.ErrFull)
	})
}

func TestRunsThatNeverReturnDoNotKeepALearnedLimitFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		for b.TryAcquire() {
		}
		began := time.Now()
		for !b.TryAcquire() {
			require.Less(t, time.Since(began), 8*time.Second)
			time.Sleep(10 * ms)
		}
	})
}

func TestOnlyHighPriorityWaitsWhileShedding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		began := time.Now()
		for b.Acquire(ctx) == nil {
		}
		assert.Equal(t, b.RefusalTime(), time.Since(began))
		time.AfterFunc(ms, b.Release)
		assert.NoError(t, b.Acquire(bulkhead.WithPriority(ctx, bulkhead.High)))
	})
}

func TestANumberEndsALearnedLimitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		require.NoError(t, b.Configure(settings(100)))
		st := b.Stats()
		assert.Equal(t, 100, st.Limit)
		assert.False(t, st.Lowered)
	})
}

func TestObserveModeEnforcesNoNumber(t *testing.T) {
	s := settings(1)
	s.Mode = bulkhead.Observe
	b, _ := bulkhead.New(s)
	for range 2 {
		assert.True(t, b.TryAcquire())
	}
	assert.Equal(t, bulkhead.Stats{InFlight: 2, Limit: 1, Limited: true}, b.Stats())
}

func TestARefusalSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := overloaded(t)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		var err error
		for err == nil {
			err = b.Acquire(ctx)
		}
		require.ErrorIs(t, err, bulkhead.ErrFull)
		assert.ErrorContains(t, err, "overloaded: calls that usually take 10 ms were taking")
	})
}

func TestAQueueAndAWaitThatTheUserGaveHoldAtALearnedLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := settings(1)
		s.Adaptive = true
		b, _ := bulkhead.New(s)
		require.True(t, b.TryAcquire())
		time.AfterFunc(time.Minute, b.Release)
		require.NoError(t, b.Acquire(t.Context()), "by default it waits for as long as it takes")

		for wait, change := range map[time.Duration]func(*bulkhead.Settings){
			0:           func(s *bulkhead.Settings) { s.Queue = 0 },
			time.Second: func(s *bulkhead.Settings) { s.MaxWait = time.Second },
		} {
			given, began := s, time.Now()
			change(&given)
			require.NoError(t, b.Configure(given))
			assert.ErrorIs(t, b.Acquire(t.Context()), bulkhead.ErrFull)
			assert.Equal(t, wait, time.Since(began))
		}
	})
}
