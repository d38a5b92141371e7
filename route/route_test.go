package route_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/testutil/seeded"
	"github.com/resilient/resilient/route"
)

func TestSlowestCoversTheLatestSuccessesAndNoOldOnes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var h route.History
		var all []time.Duration
		for range rapid.IntRange(1, 8).Draw(t, "stretches") {
			took := time.Duration(rapid.IntRange(1, 1000).Draw(t, "took"))
			for range rapid.IntRange(1, 400).Draw(t, "calls") {
				h.Record(time.Duration(len(all))*time.Millisecond, took)
				all = append(all, took)
			}
			require.GreaterOrEqual(t, h.Slowest(), slices.Max(all[max(len(all)-256, 0):]))
			require.LessOrEqual(t, h.Slowest(), slices.Max(all[max(len(all)-512, 0):]))
			require.Equal(t, slices.Max(all), h.SlowestInMinutes())
		}
	})
}

func TestLongMemoryEnds(t *testing.T) {
	var h route.History
	h.Record(0, time.Minute)
	for now := time.Duration(0); now < 11*time.Minute; now += 100 * time.Millisecond {
		h.Record(now, time.Second)
		if now < 5*time.Minute {
			require.Equal(t, time.Minute, h.SlowestInMinutes())
		}
	}
	assert.Equal(t, time.Second, h.SlowestInMinutes())
}

func TestKeysThatNeverComeBackDisplaceNoRouteInUse(t *testing.T) {
	var table route.Table
	const inUse, others = 500, 100_000
	for key := range uint64(2 * inUse) {
		table.Find(key%inUse).Record(1, time.Second)
	}
	seen := make([]*route.History, others)
	for i := range seen {
		seen[i] = table.Find(uint64(inUse + i))
		seen[i].Record(time.Duration(2+i), time.Millisecond)
	}
	for key := range uint64(inUse) {
		require.Equal(t, time.Second, table.Find(key).Slowest())
	}
	kept := 0
	for i, h := range slices.Backward(seen) {
		if table.Find(uint64(inUse+i)) == h {
			kept++
		}
	}
	assert.LessOrEqual(t, kept, 4096-inUse)
}

func TestConcurrentUseLosesNoSuccessAndAllocatesNothing(t *testing.T) {
	var table route.Table
	h := table.Find(7)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 1000 {
				table.Find(7).Record(time.Duration(i), time.Duration(worker))
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, 4000, h.Successes())
	assert.EqualValues(t, 999, h.Front())
	assert.EqualValues(t, 3, h.SlowestInMinutes())
	assert.Zero(t, testing.AllocsPerRun(100, func() { table.Find(7).Record(1, 1) }))
}
