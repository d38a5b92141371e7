package durable

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSortedSetActsLikeASortedMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() string { return strconv.Itoa(random.IntN(3 * maxChunk)) }
	var set sortedSet
	model := map[string]bool{}
	for _, adds := range []float64{0.9, 0.5, 0, 1, 0.1} { // it grows, empties and grows again
		for i := range 20_000 {
			if s := draw(); random.Float64() < adds {
				set.add(s)
				model[s] = true
			} else {
				set.remove(s)
				delete(model, s)
			}
			if from, to := draw(), draw(); i%500 == 0 {
				want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(s string) bool { return s < from || s >= to })
				require.True(t, slices.Equal(want, slices.Collect(set.between(from, to))), "[%s, %s)", from, to)
			}
		}
	}
}
