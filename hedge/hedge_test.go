package hedge_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

func newHedger(t *testing.T, delay time.Duration) *hedge.Hedger {
	s := hedge.DefaultSettings()
	s.Enabled, s.Delay = true, delay
	h, err := hedge.New(s)
	require.NoError(t, err)
	return h
}

func TestQuantileDelayCutsTheTailForLittleLoad(t *testing.T) {
	for _, unit := range []time.Duration{ms / 10, 10 * ms} {
		synctest.Test(t, func(t *testing.T) {
			h, random := newHedger(t, 0), rand.New(rand.NewPCG(1, 2))
			_, ready := h.Delay()
			require.False(t, ready)
			var runs atomic.Int64
			latencies := make([]time.Duration, 5000)
			for i := range latencies {
				var takes [2]time.Duration
				for n := range takes {
					if takes[n] = 5*unit + time.Duration(random.Int64N(int64(unit))); random.Float64() < 0.03 {
						takes[n] = 200 * unit
					}
				}
				began := time.Now()
				_, err := hedge.Do(t.Context(), h, hedge.Race[int]{Run: func(ctx context.Context, n int) (int, error) {
					runs.Add(1)
					return n, clock.Sleep(ctx, takes[n])
				}})
				require.NoError(t, err)
				latencies[i] = time.Since(began)
			}
			slices.Sort(latencies)
			assert.Less(t, latencies[len(latencies)*99/100], 20*unit)
			assert.Less(t, float64(runs.Load()), 1.07*float64(len(latencies)))
		})
	}
}

func TestEveryResultIsReturnedOrDiscardedOnce(t *testing.T) {
	quiet.Capture(t)
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			h, err := hedge.New(hedge.Settings{Enabled: true, Delay: 2 * ms, Quantile: 1, Max: 2})
			require.NoError(t, err)
			takes := rapid.SliceOfN(rapid.IntRange(0, 8), 3, 3).Draw(t, "takes")
			endings := rapid.SliceOfN(rapid.SampledFrom([]error{nil, io.EOF, io.ErrNoProgress}), 3, 3).Draw(t, "endings")
			var started, handed, successes atomic.Int64
			_, err = hedge.Do(t.Context(), h, hedge.Race[int]{
				Run: func(_ context.Context, n int) (int, error) {
					started.Add(1)
					time.Sleep(time.Duration(takes[n]) * ms)
					if errors.Is(endings[n], io.ErrNoProgress) {
						panic("boom")
					} else if endings[n] == nil {
						successes.Add(1)
					}
					return n, endings[n]
				},
				Inline:  rapid.Bool().Draw(t, "inline"),
				Discard: func(int, error) { handed.Add(1) },
			})
			time.Sleep(time.Second)
			require.Equal(t, started.Load(), handed.Load()+1)
			require.Equal(t, successes.Load() > 0, err == nil)
		})
	})
}

func TestInlineRaceEndsWithItsWinnerOrAPanicInAdmit(t *testing.T) {
	log := quiet.Capture(t)
	synctest.Test(t, func(t *testing.T) {
		race := hedge.Race[int]{Inline: true, Run: func(ctx context.Context, n int) (int, error) {
			return n, clock.Sleep(ctx, []time.Duration{time.Hour, ms}[n])
		}}
		began := time.Now()
		winner, err := hedge.Do(t.Context(), newHedger(t, 5*ms), race)
		require.NoError(t, err)
		assert.Equal(t, 1, winner)
		assert.Equal(t, 6*ms, time.Since(began))

		race.Admit = func() bool { panic("boom") }
		_, err = hedge.Do(t.Context(), newHedger(t, 5*ms), race)
		assert.ErrorContains(t, err, "boom")
		assert.Equal(t, 11*ms, time.Since(began))
		assert.Equal(t, 1, log.Panics())
	})
}
