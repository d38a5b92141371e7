package command_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

// Of the keys 0 to 8, a third are public, a third depend on the tenant's parity,
// and a third on the tenant.
func viewOf(ctx context.Context, key int) int { return tenantOf(ctx) % []int{1, 2, 100}[key%3] }

func TestABatchFetchesAKeyOnlyAsItsCallerWouldSeeIt(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			b := command.Must(command.NewBatch(command.NewRegistry(), batchSpec{
				Name: "b",
				CacheKey: func(ctx context.Context, keys []int) (key string) {
					for _, k := range keys {
						key += fmt.Sprint(k, "/", viewOf(ctx, k), " ")
					}
					return key
				},
				Run: func(ctx context.Context, keys []int) (results, error) {
					assert.Len(t, slices.Compact(slices.Sorted(slices.Values(keys))), len(keys))
					return allOf(keys, func(k int) int { return 1000*viewOf(ctx, k) + k }), nil
				},
			}))
			for range 5 {
				var callers sync.WaitGroup
				for range rapid.IntRange(1, 8).Draw(t, "callers") {
					ctx := context.WithValue(t.Context(), tenantKey{}, rapid.IntRange(1, 4).Draw(t, "tenant"))
					key := rapid.IntRange(0, 8).Draw(t, "key")
					callers.Go(func() {
						got, err := b.Get(ctx, key)
						assert.NoError(t, err)
						assert.Equal(t, 1000*viewOf(ctx, key)+key, got)
					})
					synctest.Wait()
				}
				callers.Wait()
			}
		})
	})
}

func TestEndpointsShareNoCircuitWhenThePartitionsAreFull(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := ranked(spec{Partition: func(ctx context.Context, _ action) string { return strconv.Itoa(tenantOf(ctx)) }}, "a b")
		r := newRig(t, s, fixed("partitions.max", "4")...)
		var callers sync.WaitGroup
		var succeeded atomic.Int64
		for i := range 1000 {
			callers.Go(func() {
				_, err := r.Execute(context.WithValue(t.Context(), tenantKey{}, i), func(ctx context.Context) (int, error) {
					if command.EndpointOf(ctx) == "a" {
						return 0, errDown
					}
					return within(time.Second, returns(1))(ctx)
				})
				if err == nil {
					succeeded.Add(1)
				}
			})
			time.Sleep(2 * ms)
		}
		callers.Wait()
		assert.EqualValues(t, 1000, succeeded.Load())
		assert.True(t, slices.ContainsFunc(r.Stats().Partitions, func(p command.PartitionStats) bool {
			return p.Name == "b/"+command.OverflowPartition
		}))
	})
}

func TestACallKeepsItsEndpointThoughItJoinsARunElsewhere(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{KeepEndpoint: true, CollapseKey: oneKey}, "ab"),
			"collapser.enabled", "on", "retry.delay", "100ms", "retry.jitter", "0", "retry.max_attempts", "3")
		first, _ := r.start(fails(errDown))
		time.Sleep(50 * ms)
		r.start(within(100*ms, fails(errDown))) // on the other endpoint, while the first backs off
		err := (<-first).Err
		require.ErrorIs(t, err, errDown)
		assert.NotErrorIs(t, err, command.ErrDrained)
	})
}

func TestACallWhoseOwnEndpointIsDrainedSaysSo(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{KeepEndpoint: true, CollapseKey: oneKey}, "a b"), "collapser.enabled", "on")
		_, leave := r.start(within(time.Second, fails(errDown)))
		r.set("endpoints.drained", "a")
		joiner, _ := r.start(returns(1))
		leave()
		err := (<-joiner).Err
		require.ErrorIs(t, err, command.ErrDrained)
		assert.NotContains(t, err.Error(), "every endpoint")
	})
}

func TestAMistypedEndpointCannotBeDrained(t *testing.T) {
	r := newRig(t, spec{Endpoints: []command.Endpoint[action]{{Name: "europe"}, {Name: "asia"}}})
	require.ErrorContains(t, r.reg.Set("dep", pairs("endpoints.drained", "asia, eruope")), `did you mean "europe"`)
	require.ErrorContains(t, r.reg.Set("*", pairs("endpoints.drained", "eruope")), `did you mean "europe"`)
	assert.Empty(t, r.reg.Overrides())
	require.NoError(t, r.reg.Set("*", pairs("endpoints.drained", "Europe")))
	assert.Len(t, r.reg.Overrides(), 1)
}
