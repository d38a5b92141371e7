package durable

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/testutil/seeded"
)

// Handlers that are not waiting for a nested one never exceed a bound, and every place comes back.
func TestLimiterKeepsItsBounds(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		l := &limiter{shared: pool{limit: 3}, abandoned: map[string]int{}}
		kinds := []*pool{{limit: 1}, {limit: 3}}
		var held []*slot
		for range 100 {
			var picked *slot
			i := rapid.IntRange(-1, len(held)-1).Draw(t, "slot")
			if i >= 0 {
				picked = held[i]
			}
			switch step := rapid.IntRange(0, 4).Draw(t, "step"); {
			case step < 2:
				s := l.tryAcquire(kinds[step], picked)
				if s != nil {
					held = append(held, s)
				}
			case picked == nil:
			case step == 2 && picked.abandonedID == "":
				l.abandon(picked, "job")
			default:
				l.release(picked)
				held = slices.Delete(held, i, i+1)
			}
			working := map[*pool]int{}
			for _, s := range held {
				if s.abandonedID == "" && !slices.ContainsFunc(held, func(inner *slot) bool { return encloses(s, inner) }) {
					working[&l.shared]++
					working[s.own.pool]++
				}
			}
			for p, n := range working {
				require.LessOrEqual(t, n, p.limit)
			}
		}
		for _, s := range held {
			l.release(s)
		}
		require.Equal(t, []pool{{limit: 3}, {limit: 1}, {limit: 3}}, []pool{l.shared, *kinds[0], *kinds[1]})
		require.Empty(t, l.abandoned)
	})
}

func encloses(outer, inner *slot) bool {
	return inner.parent != nil && (inner.parent == outer || encloses(outer, inner.parent))
}
