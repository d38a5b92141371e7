package command

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/testutil/seeded"
)

func TestQuantilesAreWithinABucketOfTheTruth(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(rapid.Int64Range(1000, int64(time.Minute)), 1, 200).Draw(t, "durations")
		var r latencyRecorder
		r.record(time.Hour)
		before, sum := r.snapshot(), 0.0
		for _, d := range all {
			r.record(time.Duration(d))
			sum += time.Duration(d).Seconds()
		}
		after := r.snapshot()
		h, q := after.Since(&before), rapid.Float64Range(0.01, 1).Draw(t, "q")
		slices.Sort(all)
		truth := all[int(math.Ceil(q*float64(len(all))))-1]
		require.InDelta(t, truth, int64(h.Quantile(q)), float64(truth)/3+1000)
		require.InDelta(t, sum, h.Seconds(), 1e-5)
		for bound, n := range h.Cumulative() {
			upTo, _ := slices.BinarySearch(all, int64(bound)+1)
			require.EqualValues(t, upTo, n)
		}
	})
}

func TestHistogramEdges(t *testing.T) {
	var r latencyRecorder
	h := r.snapshot()
	assert.Zero(t, h.Quantile(0.5))
	r.record(0)
	r.record(math.MaxInt64)
	h = r.snapshot()
	assert.EqualValues(t, 2, h.Count())
	assert.Equal(t, 1000*time.Second, h.Quantile(1))
}
