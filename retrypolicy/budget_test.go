package retrypolicy

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/testutil/seeded"
)

func TestBudgetHoldsForAnyTenSeconds(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			b, err := NewBudget(Settings{Budget: 0.2, BudgetFloor: 3})
			require.NoError(t, err)
			var firsts, retries []time.Time
			recent := func(all []time.Time) float64 {
				return float64(len(slices.DeleteFunc(slices.Clone(all), func(at time.Time) bool { return time.Since(at) > 10*time.Second })))
			}
			for range 200 {
				switch step := rapid.IntRange(0, 9).Draw(t, "step"); {
				case step < 5:
					b.Deposit()
					firsts = append(firsts, time.Now())
				case step < 8:
					if b.Withdraw() {
						retries = append(retries, time.Now())
						require.LessOrEqual(t, recent(retries), 0.2*recent(firsts)+3)
					}
				default:
					time.Sleep(time.Duration(rapid.IntRange(0, 3000).Draw(t, "pause")) * time.Millisecond)
				}
			}
			time.Sleep(12 * time.Second)
			require.True(t, b.Withdraw())
		})
	})
}

func TestABusyBudgetCountsEachFirstAttemptOnceAndForTenSecondsAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := NewBudget(Settings{Budget: 1})
		require.NoError(t, err)
		deposit := func() {
			var wg sync.WaitGroup
			for range 4 {
				wg.Go(func() {
					for range 2501 {
						b.Deposit()
					}
				})
			}
			wg.Wait()
		}
		deposit()
		time.Sleep(10 * time.Second)
		require.True(t, b.Spent())

		deposit()
		retries := 0
		for b.Withdraw() {
			retries++
		}
		require.Equal(t, 10_004, retries)
	})
}
