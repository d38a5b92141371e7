package ratelimit

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

func TestMoreNamesThanBucketsNeverGetMoreThanTheirLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(t, Settings{Enabled: true, Rate: 1.0 / 60, Burst: 1})
		take := func(name int) bool {
			_, err := l.Take(t.Context(), strconv.Itoa(name), 1, 0)
			return err == nil
		}
		for name := range maxNamed {
			require.True(t, take(name))
		}
		take(maxNamed)
		assert.False(t, take(0), "its bucket was dropped, but not its debt")
		assert.Equal(t, maxNamed, l.named.Len())

		time.Sleep(time.Minute + time.Second)
		for name := range 1000 {
			require.True(t, take(-1-name))
		}
		assert.Equal(t, maxNamed-1000, l.named.Len(), "full buckets go faster than new ones come")
	})
}

// Whatever is taken, awaited and refunded, the calls that go stay within the
// burst plus the rate over every span of time.
func TestRefundsNeverLetTooManyGo(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			burst := rapid.IntRange(1, 4).Draw(t, "burst")
			l := limiterOf(t, Settings{Enabled: true, Rate: 1, Burst: burst, MaxWait: 5 * time.Second})
			var calls []admitted
			for range 40 {
				switch step := rapid.IntRange(0, 4).Draw(t, "step"); {
				case step < 3:
					turn, wait, err := l.reserve("", rapid.IntRange(1, burst).Draw(t, "cost"), clock.Never)
					if err == nil {
						calls = append(calls, admitted{turn, l.clock.Now() + wait})
					}
				case step == 3 && len(calls) > 0:
					i := rapid.IntRange(0, len(calls)-1).Draw(t, "refunded")
					l.Refund(calls[i].turn)
					calls = append(calls[:i], calls[i+1:]...)
				default:
					time.Sleep(time.Duration(rapid.IntRange(1, 6).Draw(t, "pause")) * time.Second / 2)
				}
			}
			requireWithinLimit(t, calls, burst)
		})
	})
}

func TestCostAboveTheBurstIsRefusedWithTheCause(t *testing.T) {
	_, err := limiterOf(t, Settings{Enabled: true, Rate: 1, Burst: 2}).Take(t.Context(), "", 3, 0)
	require.ErrorIs(t, err, ErrLimited)
	assert.ErrorContains(t, err, "costs 3 tokens, but ratelimit.burst is 2")
}

func limiterOf(t require.TestingT, s Settings) *Limiter {
	l, err := New(s)
	require.NoError(t, err)
	return l
}

type admitted struct {
	turn Turn
	at   time.Duration
}

func requireWithinLimit(t *rapid.T, calls []admitted, burst int) {
	for _, from := range calls {
		for _, to := range calls {
			var tokens int64
			for _, between := range calls {
				if from.at <= between.at && between.at <= to.at {
					tokens += between.turn.cost
				}
			}
			require.LessOrEqual(t, float64(tokens), float64(burst)+max((to.at-from.at).Seconds(), 0)+1e-6)
		}
	}
}
