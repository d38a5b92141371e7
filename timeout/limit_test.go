package timeout_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/route"
	"github.com/resilient/resilient/timeout"
)

func TestAutoLimit(t *testing.T) {
	const ms, s, none = time.Millisecond, time.Second, clock.Never
	history := func(successes int, slowest time.Duration) *route.History {
		h := new(route.History)
		for range successes {
			h.Record(0, slowest)
		}
		return h
	}
	quick, slow := history(10, 10*ms), history(10, 2*s)
	for _, c := range []struct {
		name     string
		deadline time.Duration
		attempt  timeout.Attempt
		want     time.Duration
	}{
		{"no history", 0, timeout.Attempt{Read: true}, 30 * time.Minute},
		{"too little history", 0, timeout.Attempt{Route: history(9, ms), Read: true}, 30 * time.Minute},
		{"a deadline", 2 * time.Minute, timeout.Attempt{}, none},
		{"a far deadline", 2 * time.Hour, timeout.Attempt{Retried: true}, none},
		{"a read with a deadline", time.Hour, timeout.Attempt{Route: quick, Read: true, Retried: true}, none},
		{"a quick read", 0, timeout.Attempt{Route: quick, Read: true}, 30 * s},
		{"a slow read", 0, timeout.Attempt{Route: slow, Read: true}, 200 * s},
		{"a very slow read", 0, timeout.Attempt{Route: history(10, 100_000*time.Hour), Read: true}, 30 * time.Minute},
		{"a route that has stopped succeeding", 0, timeout.Attempt{Route: quick, Read: true, Now: 3 * time.Minute}, 2 * time.Minute},
		{"a write that is retried", 0, timeout.Attempt{Route: quick, Retried: true}, 5 * s},
		{"the same with a deadline", 10 * s, timeout.Attempt{Route: quick, Retried: true}, 5 * s},
		{"the same with no time for the retry", 5500 * ms, timeout.Attempt{Route: quick, Retried: true}, none},
		{"a slow write that is retried", 0, timeout.Attempt{Route: slow, Retried: true}, 200 * s},
		{"a write's last attempt", 0, timeout.Attempt{Route: quick}, 30 * time.Minute},
		{"the same with a deadline", time.Minute, timeout.Attempt{Route: quick}, none},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			if c.deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, c.deadline)
				defer cancel()
			}
			settings := timeout.Settings{Enabled: true, Limit: timeout.AutoLimit}
			limit, learned := settings.LimitFor(ctx, c.attempt)
			assert.Equal(t, c.want, limit, c.name)
			assert.Equal(t, c.want < 30*time.Minute, learned, c.name)
		})
	}
}

func TestAContextHasALimitOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, err := timeout.New[int](timeout.DefaultSettings(), nil)
		require.NoError(t, err)
		outer := timeout.WithLimit(t.Context(), time.Hour)
		for own, want := range map[time.Duration]time.Duration{
			time.Second: time.Second, time.Minute: time.Minute, timeout.AutoLimit: 30 * time.Minute, 0: 5 * time.Second, -1: 5 * time.Second,
		} {
			began := time.Now()
			_, err := limit.Do(timeout.WithLimit(outer, own), func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return 0, ctx.Err()
			})
			assert.ErrorIs(t, err, timeout.ErrExceeded)
			assert.Equal(t, want, time.Since(began))
		}
	})
}
