package command_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

type (
	results   = map[int]collapser.Result[int]
	batchSpec = command.Spec[[]int, results]
	tenantKey struct{}
)

func tenantOf(ctx context.Context) int {
	tenant, _ := ctx.Value(tenantKey{}).(int)
	return tenant
}

func allOf(keys []int, value func(key int) int) results {
	out := results{}
	for _, k := range keys {
		out[k] = collapser.Result[int]{Value: value(k)}
	}
	return out
}

// records gives each tenant its own value for a key.
func records(ctx context.Context, keys []int) (results, error) {
	return allOf(keys, func(k int) int { return 1000*tenantOf(ctx) + k }), nil
}

func spares(_ context.Context, keys []int, _ error) (results, error) {
	return allOf(keys, func(k int) int { return -k }), nil
}

func listKey(_ context.Context, keys []int) string { return fmt.Sprint(keys) }

func newBatch(s batchSpec) *command.Batch[int, int] {
	s.Name = "batch"
	return command.Must(command.NewBatch(command.NewRegistry(), s))
}

func together(n int, call func(i int)) {
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { call(i) })
	}
	callers.Wait()
}

func TestBatchIsACommandWithLiveSettings(t *testing.T) {
	bubble(t, func(t *testing.T) {
		double := command.Must(command.NewBatch(command.NewRegistry(), command.Spec[[]int, results]{
			Name: "double",
			Run: func(_ context.Context, keys []int) (results, error) {
				out := results{}
				for _, k := range keys {
					out[k] = collapser.Result[int]{Value: 2 * k}
				}
				return out, nil
			},
		}))
		ask := func(n int) command.Stats {
			var callers sync.WaitGroup
			for k := range n {
				callers.Go(func() { assert.Equal(t, 2*k, command.Must(double.Get(t.Context(), k))) })
			}
			callers.Wait()
			return double.Stats()
		}
		st := ask(250)
		assert.EqualValues(t, 3, st.Calls)
		assert.EqualValues(t, 250, st.Count(events.Batched))
		require.NoError(t, double.Configure(func(s *config.Settings) { s.Collapser.Batch = false }))
		assert.EqualValues(t, 3+10, ask(10).Calls)
	})
}

func TestHungBatchOpensTheCircuitThoughItsCallersLeaveFirst(t *testing.T) {
	bubble(t, func(t *testing.T) {
		batch := command.Must(command.NewBatch(command.NewRegistry(), command.Spec[[]int, results]{
			Name: "hung", Run: func(ctx context.Context, _ []int) (results, error) { return nil, clock.Sleep(ctx, time.Hour) },
		}))
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := batch.Get(ctx, 1)
			cancel()
			require.Equal(t, context.DeadlineExceeded, err)
		}
		synctest.Wait()
		assert.Equal(t, circuit.Open, batch.Stats().Circuit)
	})
}

func TestBatchesKeepTenantsApart(t *testing.T) {
	byTenant := func(ctx context.Context, keys []int) string { return fmt.Sprint(tenantOf(ctx), keys) }
	for name, s := range map[string]batchSpec{
		"Partition":   {Partition: func(ctx context.Context, _ []int) string { return fmt.Sprint(tenantOf(ctx)) }},
		"CacheKey":    {CacheKey: byTenant},
		"CollapseKey": {CollapseKey: byTenant},
	} {
		bubble(t, func(t *testing.T) {
			s.Run = records
			b := newBatch(s)
			together(60, func(i int) {
				tenant, key := i%3, i/3
				assert.Equal(t, 1000*tenant+key, command.Must(b.Get(context.WithValue(t.Context(), tenantKey{}, tenant), key)), name)
			})
			assert.EqualValues(t, 3, b.Stats().Calls, name)
		})
	}
}

func TestBatchesKeepPrioritiesApart(t *testing.T) {
	bubble(t, func(t *testing.T) {
		b := newBatch(batchSpec{Run: func(ctx context.Context, keys []int) (results, error) {
			return allOf(keys, func(int) int { return int(bulkhead.PriorityOf(ctx)) }), nil
		}})
		together(9, func(i int) {
			p := bulkhead.Priority(i%3 - 1)
			assert.EqualValues(t, p, command.Must(b.Get(bulkhead.WithPriority(t.Context(), p), i)))
		})
	})
}

func TestEachCallerOfABatchGetsItsOwnClone(t *testing.T) {
	type lists = map[int]collapser.Result[[]int]
	bubble(t, func(t *testing.T) {
		b := command.Must(command.NewBatch(command.NewRegistry(), command.Spec[[]int, lists]{
			Name: "lists", CacheKey: listKey,
			Run: func(context.Context, []int) (lists, error) { return lists{1: {Value: []int{0}}}, nil },
			Clone: func(all lists) lists {
				return lists{1: {Value: slices.Clone(all[1].Value)}}
			},
		}))
		for range 2 {
			together(5, func(int) {
				list := command.Must(b.Get(t.Context(), 1))
				assert.Zero(t, list[0])
				list[0]++
			})
		}
	})
}

func TestErrorOfOneKeyIsNeitherCachedNorSharedLater(t *testing.T) {
	for _, collapsed := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			answers := []results{{1: {Err: errDown}}, {}, {1: {Value: 7}}, {1: {Value: 8}}}
			var runs atomic.Int64
			b := newBatch(batchSpec{
				CacheKey: listKey, Settings: func(s *config.Settings) { s.Collapser.Enabled = collapsed },
				Run: func(context.Context, []int) (results, error) { return answers[runs.Add(1)-1], nil },
			})
			assert.Equal(t, errDown, errOf(b.Get(t.Context(), 1)))
			assert.Equal(t, collapser.ErrNoResult, errOf(b.Get(t.Context(), 1)))
			assert.Equal(t, 7, command.Must(b.Get(t.Context(), 1)))
			assert.Equal(t, 7, command.Must(b.Get(t.Context(), 1)), "a whole result is cached")
		})
	}
}

func TestInvalidatingAKeyReachesEveryBatchThatHadIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var version atomic.Int64
		b := newBatch(batchSpec{
			CacheKey: func(_ context.Context, keys []int) string { return fmt.Sprint(slices.Sorted(slices.Values(keys))) },
			Run: func(_ context.Context, keys []int) (results, error) {
				return allOf(keys, func(int) int { return int(version.Load()) }), nil
			},
		})
		for want := range 2 {
			together(2, func(key int) { assert.Equal(t, want, command.Must(b.Get(t.Context(), key))) })
			version.Add(1)
			b.Invalidate(t.Context(), []int{1})
		}
	})
}

func TestEveryCallerOfABatchGetsTheFallbackThatIsCounted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		b := newBatch(batchSpec{Fallback: spares, Run: func(ctx context.Context, _ []int) (results, error) {
			return nil, clock.Sleep(ctx, time.Hour)
		}})
		ask := func(patience func(i int) time.Duration) command.Stats {
			together(60, func(i int) {
				ctx, cancel := context.WithTimeout(t.Context(), patience(i))
				defer cancel()
				assert.Equal(t, -i, command.Must(b.Get(ctx, i)))
			})
			synctest.Wait()
			return b.Stats()
		}
		st := ask(func(int) time.Duration { return time.Second })
		assert.Equal(t, []uint64{60, 0, 1}, []uint64{st.Degraded, st.Failed, st.Canceled}, "nobody was left for the batch")
		st = ask(func(i int) time.Duration { return time.Duration(1+i%3*5) * time.Second })
		assert.EqualValues(t, 60+20+1, st.Degraded, "those who stayed share the batch's")
	})
}

func TestCallerOfABatchGetsAStaleEntryAtItsDeadline(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var delay atomic.Int64
		b := newBatch(batchSpec{
			CacheKey: listKey, Settings: func(s *config.Settings) { s.Cache.TTL, s.Cache.StaleIfError = time.Second, time.Hour },
			Run: func(ctx context.Context, keys []int) (results, error) {
				time.Sleep(time.Duration(delay.Swap(int64(time.Minute))))
				return records(ctx, keys)
			},
		})
		require.Equal(t, 7, command.Must(b.Get(t.Context(), 7)))
		time.Sleep(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, 7, command.Must(b.Get(ctx, 7)))
	})
}

func TestBatchDiscardsWhatNoCallerReceives(t *testing.T) {
	bubble(t, func(t *testing.T) {
		discarded := make(chan []int, 9)
		b := newBatch(batchSpec{
			Discard: func(_ []int, rest results) { discarded <- slices.Sorted(maps.Keys(rest)) },
			Check:   func(all results) error { return refuseNegative(all[-1].Value) },
			Run: func(ctx context.Context, keys []int) (results, error) {
				time.Sleep(2 * time.Second)
				return records(ctx, keys)
			},
		})
		together(4, func(i int) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+i%2*5)*time.Second)
			defer cancel()
			_, err := b.Get(ctx, i)
			assert.Equal(t, i%2 == 0, err != nil)
			assert.False(t, command.NotRun(err), "its key was sent")
		})
		assert.Equal(t, []int{0, 2}, <-discarded)

		value, err := b.Get(t.Context(), -1)
		assert.Error(t, err)
		assert.Equal(t, -1, value, "a refused result comes beside its error")
		synctest.Wait()
		assert.Empty(t, discarded)
	})
}

func TestPanicInAFunctionOfABatchFailsItsCaller(t *testing.T) {
	quiet.Capture(t)
	key := func(context.Context, []int) string { panic("boom") }
	for name, s := range map[string]batchSpec{
		"Partition": {Partition: key}, "CacheKey": {CacheKey: key}, "CollapseKey": {CollapseKey: key},
		"Clone": {Clone: func(results) results { panic("boom") }},
	} {
		bubble(t, func(t *testing.T) {
			s.Run = records
			b := newBatch(s)
			assert.ErrorAs(t, errOf(b.Get(t.Context(), 1)), new(*command.PanicError), name)
			assert.EqualValues(t, 1, b.Stats().Failed, name)
		})
	}
}

func TestRunMayReorderTheKeysOfAHedgedBatch(t *testing.T) {
	bubble(t, func(t *testing.T) {
		b := newBatch(batchSpec{
			Hedge: true, Settings: func(s *config.Settings) { s.Hedge.Enabled, s.Hedge.Delay = true, ms },
			Run: func(ctx context.Context, keys []int) (results, error) {
				all, _ := records(ctx, keys)
				clear(keys)
				time.Sleep(time.Duration(len(all)) * time.Second / 2)
				return all, nil
			},
		})
		together(3, func(i int) { assert.Equal(t, i, command.Must(b.Get(t.Context(), i))) })
	})
}
