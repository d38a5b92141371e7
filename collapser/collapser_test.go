package collapser

import (
	"context"
	"io"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/internal/testutil/quiet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWindowEmptyKeyAndSwitch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := DefaultSettings()
		s.Enabled = true
		c, err := New[int](s)
		require.NoError(t, err)
		get := func(key string, v int) int {
			got, err := c.Do(t.Context(), key, func(context.Context) (int, error) { return v, nil })
			require.NoError(t, err)
			return got
		}
		for i := range 1000 {
			get(strconv.Itoa(i), 1)
			time.Sleep(10 * time.Millisecond)
		}
		assert.Equal(t, 2, get("0", 2))
		assert.Equal(t, 1, get("999", 2))
		assert.Equal(t, []int{3, 4}, []int{get("", 3), get("", 4)})
		require.NoError(t, c.Configure(DefaultSettings()))
		assert.Equal(t, 5, get("999", 5))
	})
}

type results = map[int]Result[string]

// getAll asks for the keys in order, and returns a function that waits for the answers.
func getAll(ctx context.Context, b *Batcher[int, string], keys ...int) func() []Result[string] {
	answers := make([]Result[string], len(keys))
	var callers sync.WaitGroup
	for i, key := range keys {
		callers.Go(func() { answers[i].Value, answers[i].Err = b.Get(ctx, key) })
		synctest.Wait()
	}
	return func() []Result[string] {
		callers.Wait()
		return answers
	}
}

func TestBatchSendsEachKeyOnceAndAnswersEachApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent [][]int
		b, err := NewBatcher(DefaultSettings(), func(_ context.Context, keys []int) (results, error) {
			sent = append(sent, keys)
			return results{1: {Value: "one"}, 2: {Err: io.EOF}}, nil
		})
		require.NoError(t, err)
		leaving, leave := context.WithCancel(t.Context())
		left := getAll(leaving, b, 9, 1)
		answers := getAll(t.Context(), b, 1, 1, 2, 3)
		leave()
		assert.Equal(t, context.Canceled, left()[0].Err)
		assert.Equal(t, []Result[string]{{Value: "one"}, {Value: "one"}, {Err: io.EOF}, {Err: ErrNoResult}}, answers())
		assert.Equal(t, [][]int{{1, 2, 3}}, sent)
	})
}

func TestFullBatchGoesAtOnceAndItsFailureReachesAll(t *testing.T) {
	quiet.Capture(t)
	synctest.Test(t, func(t *testing.T) {
		s := DefaultSettings()
		s.BatchSize = 2
		b, err := NewBatcher(s, func(context.Context, []int) (results, error) { panic("boom") })
		require.NoError(t, err)
		began := time.Now()
		for _, r := range getAll(t.Context(), b, 1, 2, 3, 4)() {
			assert.ErrorContains(t, r.Err, "panic: boom")
		}
		assert.Zero(t, time.Since(began))
	})
}

func TestBatchIsCancelledWhenItsLastCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running := make(chan context.Context, 2)
		b, err := NewBatcher(DefaultSettings(), func(ctx context.Context, _ []int) (results, error) {
			running <- ctx
			<-ctx.Done()
			return nil, ctx.Err()
		})
		require.NoError(t, err)
		for _, patience := range []time.Duration{time.Millisecond, time.Second} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			assert.Equal(t, context.DeadlineExceeded, getAll(ctx, b, 1, 2)()[1].Err)
			cancel()
			time.Sleep(time.Second)
		}
		require.Len(t, running, 1, "a batch that all left before its window ended is not sent")
		assert.Error(t, (<-running).Err())
	})
}
