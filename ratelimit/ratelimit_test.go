package ratelimit_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/ratelimit"
)

func TestBurstThenRateThenRejection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := ratelimit.Settings{Enabled: true, Rate: 10, Burst: 2, MaxWait: 250 * time.Millisecond}
		l, err := ratelimit.New(s)
		require.NoError(t, err)
		began, passed := time.Now(), make(chan time.Duration, 9)
		for range 4 {
			go func() {
				assert.NoError(t, l.Wait(t.Context()))
				passed <- time.Since(began).Round(time.Millisecond) / time.Millisecond
			}()
		}
		synctest.Wait()
		for range 100 { // rejections use no tokens
			var limited *ratelimit.LimitedError
			require.ErrorAs(t, l.Wait(t.Context()), &limited)
			require.InDelta(t, 300*time.Millisecond, limited.RetryAfter(), 10)
		}
		assert.Equal(t, []time.Duration{0, 0, 100, 200}, []time.Duration{<-passed, <-passed, <-passed, <-passed})

		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, l.Wait(ctx), ratelimit.ErrLimited, "more than half the time left")

		assert.ErrorIs(t, l.Wait(bulkhead.WithPriority(t.Context(), bulkhead.Low)), ratelimit.ErrLimited, "it never waits")

		s.Enabled = false
		require.NoError(t, l.Configure(s))
		assert.NoError(t, l.Wait(ctx))
	})
}

func TestCancelledWaiterGivesItsTurnBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := ratelimit.New(ratelimit.Settings{Enabled: true, Rate: 1, Burst: 1, MaxWait: time.Hour})
		require.NoError(t, err)
		began := time.Now()
		require.NoError(t, l.Wait(t.Context()))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		require.ErrorIs(t, l.Wait(ctx), context.Canceled)
		require.NoError(t, l.Wait(t.Context()))
		assert.InDelta(t, time.Second, time.Since(began), 10)
	})
}
