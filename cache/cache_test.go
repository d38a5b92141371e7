package cache_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errDown = errors.New("down")

type rig struct {
	*cache.Cache[int]
	t        *testing.T
	failures atomic.Int64
}

func newRig(t *testing.T, store cache.Store[int], entries int) *rig {
	r, s := &rig{t: t}, cache.DefaultSettings()
	s.MaxEntries, s.StaleIfError = entries, time.Minute
	var err error
	r.Cache, err = cache.New(s, cache.Options[int]{Store: store, OnStoreError: func(context.Context, error) { r.failures.Add(1) }})
	require.NoError(t, err)
	return r
}

// fetch returns the cached value, or else v; a negative v fails.
func (r *rig) fetch(key string, v int) int {
	got, _ := r.Do(r.t.Context(), key, func(context.Context) (int, error) {
		if v < 0 {
			return v, errDown
		}
		return v, nil
	})
	return got
}

// store is a shared cache whose operations go through before first.
type store struct {
	entries sync.Map
	before  func(op string) error
}

func healthy(string) error { return nil }

func (s *store) Get(_ context.Context, key string) (cache.Entry[int], bool, error) {
	err := s.before("get")
	v, ok := s.entries.Load(key)
	e, _ := v.(cache.Entry[int])
	return e, ok, err
}

func (s *store) Set(_ context.Context, key string, e cache.Entry[int], _ time.Duration) (err error) {
	if err = s.before("set"); err == nil {
		s.entries.Store(key, e)
	}
	return err
}

func (s *store) Delete(_ context.Context, key string) (err error) {
	if err = s.before("delete"); err == nil {
		s.entries.Delete(key)
	}
	return err
}

func TestLifeOfAnEntry(t *testing.T) {
	for _, s := range []cache.Store[int]{nil, &store{before: healthy}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, s, 10)
			assert.Equal(t, []int{-1, 1, 1}, []int{r.fetch("k", -1), r.fetch("k", 1), r.fetch("k", 2)})
			time.Sleep(90 * time.Second)
			assert.Equal(t, 1, r.fetch("k", -1), "stale")
			time.Sleep(time.Minute)
			assert.Equal(t, []int{-1, 3}, []int{r.fetch("k", -1), r.fetch("k", 3)})

			fill := r.Begin("k", "")
			r.Invalidate(t.Context(), "k")
			fill.Store(t.Context(), 3)
			fill.End()
			assert.Equal(t, []int{4, 4}, []int{r.fetch("k", 4), r.fetch("k", 0)})
			r.InvalidateAll()
			assert.Equal(t, []int{5, 5}, []int{r.fetch("k", 5), r.fetch("k", 0)})
			assert.Zero(t, r.failures.Load())
		})
	}
}

func TestLeastRecentlyUsedGoesFirst(t *testing.T) {
	r := newRig(t, nil, 2)
	for _, key := range []string{"a", "b", "a", "c"} {
		r.fetch(key, 1)
	}
	assert.Equal(t, []int{1, 1, 2}, []int{r.fetch("a", 2), r.fetch("c", 2), r.fetch("b", 2)})
}

func TestStoreThatFailsPanicsOrHangsIsAMiss(t *testing.T) {
	quiet.Capture(t)
	for _, before := range []func(string) error{
		func(string) error { return errDown },
		func(string) error { panic("boom") },
		func(string) error { time.Sleep(time.Hour); return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(2 * time.Hour)
			r, goroutines := newRig(t, &store{before: before}, 10), runtime.NumGoroutine()
			for i := range 500 {
				began := time.Now()
				require.Equal(t, i, r.fetch("k", i))
				require.LessOrEqual(t, time.Since(began), 100*time.Millisecond)
			}
			assert.GreaterOrEqual(t, r.failures.Load(), int64(500))
			assert.Less(t, runtime.NumGoroutine()-goroutines, 300)
		})
	}
}

func TestInvalidationHoldsThoughTheStoreFailsToDelete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &store{before: func(op string) error { return map[string]error{"delete": errDown}[op] }}, 2)
		r.fetch("k", 1)
		for _, key := range []string{"k", "x", "y", "z"} { // more than it can remember
			r.Invalidate(t.Context(), key)
		}
		assert.Equal(t, 2, r.fetch("k", 2))
	})
}

func TestSlowSetThatLandsAfterAnInvalidationIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sets atomic.Int64
		s := &store{before: func(op string) error {
			if op == "set" && sets.Add(1) == 1 {
				time.Sleep(time.Second)
			}
			return nil
		}}
		r := newRig(t, s, 10)
		r.fetch("k", 1)
		r.Invalidate(t.Context(), "k")
		time.Sleep(2 * time.Second)
		_, _, _, found := newRig(t, s, 10).Get(t.Context(), "k")
		assert.False(t, found)
	})
}

func TestInvalidationHoldsThoughTheBoundIsLowered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &store{before: func(op string) error { return map[string]error{"delete": errDown}[op] }}, 10)
		r.fetch("k", 1)
		r.Invalidate(t.Context(), "k")
		r.Invalidate(t.Context(), "x")
		s := cache.DefaultSettings()
		s.MaxEntries = 1
		require.NoError(t, r.Configure(s))
		assert.Equal(t, 2, r.fetch("k", 2))
	})
}

func TestNewRefusesSettingsThatWouldDoNothing(t *testing.T) {
	s := cache.Settings{TTL: time.Hour, MaxEntries: 10, StoreTimeout: time.Second}
	_, err := cache.New(s, cache.Options[int]{})
	require.ErrorContains(t, err, "set Enabled to true")

	s.Enabled, s.MaxBytes = true, 1000
	_, err = cache.New(s, cache.Options[int]{})
	require.ErrorContains(t, err, "Options.Size")

	s = cache.DefaultSettings()
	s.Enabled = false
	c, err := cache.New(s, cache.Options[int]{})
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2}, []int{offer(c, "k", 1), offer(c, "k", 2)})
}
