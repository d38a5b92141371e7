package collapser

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/clock"
)

type constant int

func (c constant) Run(context.Context) (int, error) { return int(c), nil }
func (constant) After()                             {}

func TestExpiredRunsAreDroppedAsCallsPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, err := New[int](Settings{Enabled: true, Window: 100 * time.Millisecond, BatchSize: 1})
		require.NoError(t, err)
		for i := range 1000 {
			value, _, err := g.Join(t.Context(), strconv.Itoa(i), clock.Never, constant(i)).Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, i, value)
			time.Sleep(10 * time.Millisecond)
		}
		assert.Len(t, g.flights, 10)
		g.ForgetAll()
		assert.Empty(t, g.flights)
	})
}

func TestARunThatHangsTakesNoCallersAfterItsFirstOnesDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := New[int](Settings{Enabled: true, BatchSize: 1})
		require.NoError(t, err)
		var runs, failures atomic.Int64
		var wg sync.WaitGroup
		for range 60 {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
				defer cancel()
				_, err := c.Do(ctx, "key", func(ctx context.Context) (int, error) {
					if runs.Add(1) == 1 {
						<-ctx.Done()
					}
					return 1, ctx.Err()
				})
				if err != nil {
					failures.Add(1)
				}
			})
			time.Sleep(time.Second)
		}
		wg.Wait()
		assert.EqualValues(t, 5, failures.Load())
	})
}

func TestASharedRunHasItsFirstCallersValuesButNotItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := New[int](Settings{Enabled: true, BatchSize: 1})
		require.NoError(t, err)
		type key struct{}
		first, cancel := context.WithTimeoutCause(context.WithValue(t.Context(), key{}, 7), time.Second, assert.AnError)
		defer cancel()
		go c.Do(first, "key", func(ctx context.Context) (int, error) { //nolint:errcheck // it leaves
			time.Sleep(time.Minute)
			_, limited := ctx.Deadline()
			assert.False(t, limited)
			return ctx.Value(key{}).(int), context.Cause(ctx)
		})
		synctest.Wait()
		value, err := c.Do(t.Context(), "key", nil)
		assert.NoError(t, err)
		assert.Equal(t, 7, value)
	})
}
