package durable

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/testutil/seeded"
)

// Handlers that are not waiting for a nested one never exceed a bound, and every place comes back.
func TestGateKeepsItsBounds(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		l := newGate(3, 0)
		kinds := []*pool{{limit: 1}, {limit: 3}}
		var held []*ticket
		for range 100 {
			var picked *ticket
			i := rapid.IntRange(-1, len(held)-1).Draw(t, "ticket")
			if i >= 0 {
				picked = held[i]
			}
			switch step := rapid.IntRange(0, 4).Draw(t, "step"); {
			case step < 2:
				s := l.grant(request{kind: kinds[step], parent: picked})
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
				if s.abandonedID == "" && !slices.ContainsFunc(held, func(inner *ticket) bool { return encloses(s, inner) }) {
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

func encloses(outer, inner *ticket) bool {
	return inner.parent != nil && (inner.parent == outer || encloses(outer, inner.parent))
}
