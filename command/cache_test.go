package command_test

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

func TestZeroValueIsCachedUntilItExpires(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{CacheKey: oneKey})
		r.do(returns(0))
		time.Sleep(time.Minute - 1)
		assert.Equal(t, result{Source: command.FromCache, Age: time.Minute - 1}, r.do(returns(1)))
		time.Sleep(time.Nanosecond)
		assert.Equal(t, result{Value: 2, Attempts: 1}, r.do(returns(2)))
		assert.Equal(t, []events.Kind{
			events.CacheMiss, events.CallSucceeded, events.CacheHit, events.CallSucceeded, events.CacheMiss, events.CallSucceeded,
		}, r.kinds())
	})
}

func TestOnlyRealSuccessesAreCached(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{CacheKey: oneKey, Fallback: spare, Check: refuseNegative}, "collapser.enabled", "on")
		require.Equal(t, command.FromFallback, r.do(fails(errDown)).Source)
		require.Equal(t, command.FromFallback, r.do(returns(-5)).Source)
		assert.Equal(t, result{Value: 1, Attempts: 1}, r.do(returns(1)))
	})
}

func TestEmptyKeyIsNeverCachedOrCollapsed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{CacheKey: func(context.Context, action) string { return "" }}, "collapser.enabled", "on")
		r.every(0, 3, after(ms, returns(1)))
		r.do(returns(1))
		assert.EqualValues(t, 4, r.runs.Load())
	})
}

func TestIdleCommandsOwnNoGoroutine(t *testing.T) {
	reg := command.NewRegistry()
	for i := range 1000 {
		cmd := command.Must(command.New(reg, spec{
			Name: strconv.Itoa(i), CacheKey: oneKey,
			Run:      func(ctx context.Context, do action) (int, error) { return do(ctx) },
			Settings: func(s *config.Settings) { s.Collapser.Enabled = i%2 == 0 },
		}))
		require.Equal(t, i, command.Must(cmd.Execute(t.Context(), returns(i))))
	}
	goleak.VerifyNone(t)
}

func TestStaleEntryAnswersAheadOfTheFallback(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{CacheKey: oneKey, Fallback: spare}, "cache.stale_if_error", "1m")
		r.do(returns(1))
		time.Sleep(90 * time.Second)
		assert.Equal(t, result{Value: 1, Cause: errDown, Attempts: 1, Age: 90 * time.Second, Source: command.FromStale}, r.do(fails(errDown)))
		assert.Equal(t, command.FromStale, r.doWithin(time.Second, hangs).Source)
		answer, cancel := r.start(hangs)
		cancel()
		assert.Equal(t, context.Canceled, (<-answer).Err)
		time.Sleep(30 * time.Second)
		assert.Equal(t, command.FromFallback, r.do(fails(errDown)).Source)
		assert.EqualValues(t, 3, r.Stats().Degraded)
	})
}

func TestAnswerEvictsTheEntryForGood(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{CacheKey: oneKey, Classify: classify}, "cache.stale_if_error", "1h")
		r.do(returns(1))
		time.Sleep(2 * time.Minute)
		older, _ := r.start(after(time.Second, returns(1))) // read before the deletion
		require.Equal(t, errNotFound, r.do(fails(errNotFound)).Err)
		<-older
		assert.Equal(t, errDown, r.do(fails(errDown)).Err)
	})
}

func TestInvalidateEndsStoringAndSharing(t *testing.T) {
	for _, collapsed := range []string{"off", "on"} {
		for _, all := range []bool{false, true} {
			bubble(t, func(t *testing.T) {
				r := newRig(t, spec{CacheKey: oneKey}, "collapser.enabled", collapsed)
				invalidate := func() { r.Invalidate(t.Context(), nil) }
				if all {
					invalidate = r.InvalidateAll
				}
				old, _ := r.start(after(10*ms, returns(1)))
				invalidate()
				require.Equal(t, 2, r.do(returns(2)).Value)
				require.Equal(t, 1, (<-old).Value)
				require.Equal(t, 2, r.do(returns(0)).Value)
				invalidate()
				assert.Equal(t, 3, r.do(returns(3)).Value)
			})
		}
	}
}

func TestCacheFollowsItsSettings(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{CacheKey: oneKey})
		r.do(returns(1))
		time.Sleep(10 * time.Second)
		r.set("timeout.limit", "1s")
		require.Equal(t, 1, r.do(returns(0)).Value)
		r.set("cache.ttl", "5s")
		require.Equal(t, 2, r.do(returns(2)).Value)
		require.NoError(t, r.Disable(config.Cache))
		require.NoError(t, r.Enable(config.Cache))
		assert.Equal(t, 3, r.do(returns(3)).Value, "nothing from before it was off")
	})
}

// mapStore is a shared cache.
type mapStore struct{ entries sync.Map }

func (m *mapStore) Get(_ context.Context, key string) (cache.Entry[int], bool, error) {
	v, ok := m.entries.Load(key)
	e, _ := v.(cache.Entry[int])
	return e, ok, nil
}

func (m *mapStore) Set(_ context.Context, key string, e cache.Entry[int], _ time.Duration) error {
	m.entries.Store(key, e)
	return nil
}

func (m *mapStore) Delete(context.Context, string) error { return errDown }

func TestSharedStoreServesOtherProcessesButNotOtherCommands(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := spec{CacheKey: oneKey, CacheStore: new(mapStore)}
		here, there := newRig(t, s), newRig(t, s)
		here.do(returns(1))
		assert.Equal(t, result{Value: 1, Source: command.FromCache}, there.do(returns(2)))

		s.Name, s.Run = "other", func(ctx context.Context, do action) (int, error) { return do(ctx) }
		assert.Equal(t, 3, command.Must(command.New(here.reg, s)).ExecuteResult(t.Context(), returns(3)).Value)

		here.Invalidate(t.Context(), nil)
		assert.Equal(t, 1, here.count(events.CacheStoreFailed))
		assert.Equal(t, 4, here.do(returns(4)).Value)
	})
}

func TestReadAfterInvalidateSeesTheWrite(t *testing.T) {
	var record atomic.Int64
	cmd := command.Must(command.New(command.NewRegistry(), command.Spec[int, int64]{
		Name: "record", Run: func(context.Context, int) (int64, error) { return record.Load(), nil },
		CacheKey: func(context.Context, int) string { return "key" },
		Settings: func(s *config.Settings) { s.Collapser.Enabled, s.Timeout.Limit = true, time.Hour },
	}))
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 4 {
		readers.Go(func() {
			for ; ctx.Err() == nil; runtime.Gosched() {
				_, _ = cmd.Execute(ctx, 0)
			}
		})
	}
	for range 10000 {
		written := record.Add(1)
		cmd.Invalidate(ctx, 0)
		require.Equal(t, written, command.Must(cmd.Execute(ctx, 0)))
	}
}

func TestCallInFlightGetsNoStaleEntryOnceTheCacheIsOff(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{CacheKey: oneKey}, "cache.stale_if_error", "1h")
		r.do(returns(1))
		time.Sleep(2 * time.Minute)
		answer, _ := r.start(after(time.Second, fails(errDown)))
		require.NoError(t, r.Disable(config.Cache))
		assert.Equal(t, errDown, (<-answer).Err)
	})
}

func TestCommandsOfOneNameCannotShareEntriesOfAStore(t *testing.T) {
	reg, store := command.NewRegistry(), new(mapStore)
	add := func(name, cacheName string, value int) (*command.Command[action, int], error) {
		return command.New(reg, spec{
			Name: name, CacheName: cacheName, CacheKey: oneKey, CacheStore: store,
			Run:      func(context.Context, action) (int, error) { return value, nil },
			Settings: func(s *config.Settings) { s.Cache.StoreTimeout = time.Minute },
		})
	}
	emails := command.Must(add("db", "", 1))
	assert.ErrorContains(t, errOf(add("db", "", 2)), "give this one a Spec.CacheName")
	assert.ErrorContains(t, errOf(add("other", "db", 2)), "give this one a Spec.CacheName")
	assert.False(t, reg.Has("other"))
	products := command.Must(add("db", "products", 2))
	for range 2 {
		assert.Equal(t, 1, emails.ExecuteResult(t.Context(), nil).Value)
		assert.Equal(t, 2, products.ExecuteResult(t.Context(), nil).Value)
	}
	assert.Equal(t, 2, int(products.Stats().Count(events.CacheHit)))
}

func TestInvalidateAllReachesOtherProcessesButSwitchingOffDoesNot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := spec{CacheKey: oneKey, CacheStore: new(mapStore)}
		here, there := newRig(t, s), newRig(t, s)
		s.Name, s.Run = "other", func(ctx context.Context, do action) (int, error) { return do(ctx) }
		other := command.Must(command.New(there.reg, s))
		there.do(returns(1))
		other.ExecuteResult(t.Context(), returns(1))

		time.Sleep(time.Second)
		require.NoError(t, here.Disable(config.Cache))
		here.do(returns(2))
		time.Sleep(time.Second)
		assert.Equal(t, 1, there.do(returns(3)).Value)

		here.InvalidateAll()
		time.Sleep(time.Second)
		assert.Equal(t, 4, there.do(returns(4)).Value)
		assert.Equal(t, 1, other.ExecuteResult(t.Context(), returns(5)).Value)
	})
}
