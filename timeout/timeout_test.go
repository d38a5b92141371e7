package timeout_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/timeout"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDo(t *testing.T) {
	quiet.Capture(t)
	errDown := errors.New("down")
	for _, inline := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := timeout.Settings{Enabled: true, Limit: time.Second, Inline: inline}
			discarded := make(chan int, 9)
			limit, err := timeout.New(s, func(v int) { discarded <- v })
			require.NoError(t, err)
			sleeps := func(ctx context.Context, d time.Duration, err error) (int, error) {
				return limit.Do(ctx, func(context.Context) (int, error) { time.Sleep(d); return 7, err })
			}

			v, err := sleeps(t.Context(), time.Second-1, errDown)
			assert.Equal(t, 7, v)
			assert.Equal(t, errDown, err)

			began := time.Now()
			v, err = sleeps(t.Context(), time.Minute, nil)
			assert.Equal(t, inline, time.Since(began) == time.Minute)
			assert.Zero(t, v)
			assert.ErrorIs(t, err, timeout.ErrExceeded)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, 7, <-discarded)

			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			_, err = sleeps(ctx, time.Minute, nil)
			assert.Equal(t, context.DeadlineExceeded, err)
			assert.Equal(t, 7, <-discarded)

			_, err = limit.Do(t.Context(), func(context.Context) (int, error) { panic("boom") })
			assert.ErrorContains(t, err, "panic: boom")

			s.Enabled = false
			require.NoError(t, limit.Configure(s))
			_, err = sleeps(t.Context(), time.Hour, nil)
			assert.NoError(t, err)
			assert.ErrorContains(t, limit.Configure(timeout.Settings{}), "timeout.limit")
		})
	}
}

func TestKeepOutsideAnAttemptAndAfterAFailedOne(t *testing.T) {
	kept, cancel := timeout.Keep(t.Context())
	require.NoError(t, kept.Err())
	cancel()
	require.Error(t, kept.Err())

	limit, err := timeout.New[context.Context](timeout.DefaultSettings(), nil)
	require.NoError(t, err)
	failed, _ := limit.Do(t.Context(), func(ctx context.Context) (context.Context, error) { return ctx, io.EOF })
	kept, cancel = timeout.Keep(failed)
	defer cancel()
	assert.Error(t, kept.Err())
}
