package circuit_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
)

const ms = time.Millisecond

// takes returns a call that ends with err after d.
func takes(d time.Duration, err error) func() error {
	return func() error {
		time.Sleep(d)
		return err
	}
}

func repeat(t *testing.T, b *circuit.Breaker, n int, fn func() error) {
	for range n {
		_ = call(t.Context(), b, fn)
	}
}

// learned runs test on a breaker that has seen 100 successes of 10 ms.
func learned(t *testing.T, change func(*circuit.Settings), test func(t *testing.T, b *circuit.Breaker)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour)
		b := newBreaker(t, change)
		repeat(t, b, 100, takes(10*ms, nil))
		test(t, b)
	})
}

func defaults(*circuit.Settings) {}

// start makes n calls at once, and returns their errors as they end.
func start(ctx context.Context, b *circuit.Breaker, n int, fn func() error) <-chan error {
	errs := make(chan error, n)
	for range n {
		go func() { errs <- call(ctx, b, fn) }()
	}
	synctest.Wait()
	return errs
}

// failuresToOpen fails calls one by one until the circuit opens.
func failuresToOpen(t *testing.T, b *circuit.Breaker) (n int) {
	for ; b.State() == circuit.Closed && n < 10000; n++ {
		repeat(t, b, 1, takes(ms, errDown))
	}
	return n
}

func TestARunOfFailuresIsWeighedAgainstTheUsualRate(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		assert.Equal(t, 17, failuresToOpen(t, b))
		assert.Equal(t, "opened after 17 failures in a row; usually 0% fail", b.Stats().Reason)
	})
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		for range 2000 {
			repeat(t, b, 3, takes(10*ms, errDown))
			repeat(t, b, 1, takes(10*ms, nil))
		}
		st := b.Stats()
		assert.InDelta(t, 0.75, st.UsualFailureRate, 0.01)
		assert.InDelta(t, 65, st.OpensAfter, 6)
		assert.Equal(t, st.OpensAfter, failuresToOpen(t, b))
	})
}

func TestMinCallsOpensACircuitWithNoHistoryAndScalesTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, defaults)
		start(t.Context(), b, 20, takes(ms, errDown))
		time.Sleep(2 * ms)
		assert.Equal(t, circuit.Open, b.State())
	})
	learned(t, func(s *circuit.Settings) { s.MinCalls = 3 }, func(t *testing.T, b *circuit.Breaker) {
		assert.Equal(t, 3, failuresToOpen(t, b))
	})
}

func TestCallsThatWereOutTogetherFailAsOne(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		start(t.Context(), b, 500, takes(5*ms, errDown))
		time.Sleep(6 * ms)
		assert.Equal(t, 16, failuresToOpen(t, b))
	})
}

func TestOneCallThatHangsDoesNotKeepTheCircuitClosed(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		repeat(t, b, 1, takes(ms, errDown))
		start(t.Context(), b, 1, takes(time.Minute, nil))
		assert.Less(t, failuresToOpen(t, b), 50)
	})
}

func TestWhatWasLearnedIsForgotten(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		repeat(t, b, 1, takes(4*time.Second, nil))
		assert.Equal(t, 4*time.Second, b.Stats().PeakLatency)
		repeat(t, b, 18000, takes(10*ms, nil))
		assert.Equal(t, 10*ms, b.Stats().PeakLatency)

		failuresToOpen(t, b)
		time.Sleep(6 * time.Minute)
		assert.Equal(t, circuit.Stats{OpensAfter: 20, Reason: "closed: no call has come for 5 minutes"}, b.Stats())
	})
}

// stalled leaves 20 calls unanswered for a time, and returns once they are overdue
// and the one call that is sent to find out has left too.
func stalled(t *testing.T, b *circuit.Breaker, d time.Duration) {
	start(t.Context(), b, 20, takes(d, nil))
	time.Sleep(30 * ms)
	start(t.Context(), b, 1, takes(d, nil))
}

func TestNewCallsAreHeldThroughAPause(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		began := time.Now()
		stalled(t, b, time.Second)
		held := start(t.Context(), b, 50, func() error {
			assert.Equal(t, time.Second, time.Since(began), "it is sent at the first answer")
			return nil
		})
		st := b.Stats()
		assert.Equal(t, 50, st.Held)
		assert.Equal(t, "holding new calls: 20 calls unanswered; answers usually take at most 10 ms", st.Reason)
		assert.False(t, b.Healthy())
		for range 50 {
			require.NoError(t, <-held)
		}
		assert.True(t, b.Healthy())
	})
}

func TestSilenceOpensTheCircuitAndALateAnswerClosesIt(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		stalled(t, b, 4*time.Second)
		began := time.Now()
		require.ErrorIs(t, call(t.Context(), b, takes(0, nil)), circuit.ErrOpen)
		assert.Equal(t, 2200*ms, time.Since(began))
		assert.Equal(t, "opened after 20 calls went unanswered for 2.2 s; answers usually take at most 10 ms", b.Stats().Reason)
		time.Sleep(1800 * ms)
		assert.Equal(t, circuit.Closed, b.State())
	})
}

func TestAHeldCallerLeavesInTime(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		stalled(t, b, time.Minute)
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 100*ms)
		defer cancel()
		require.ErrorIs(t, call(ctx, b, takes(0, nil)), circuit.ErrOpen)
		assert.Less(t, time.Since(began), 100*ms)

		start(t.Context(), b, 1, takes(time.Minute, nil))
		ctx, cancel = context.WithCancel(t.Context())
		held := start(ctx, b, 1, takes(0, nil))
		cancel()
		require.ErrorIs(t, <-held, context.Canceled)
		assert.Zero(t, b.Stats().Held)
	})
}

func TestANewCallThatSucceedsEndsAHold(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		start(t.Context(), b, 20, takes(time.Minute, nil))
		time.Sleep(30 * ms)
		start(t.Context(), b, 1, takes(10*ms, errDown))
		began, held := time.Now(), start(t.Context(), b, 5, takes(10*ms, nil))
		for range 5 {
			require.NoError(t, <-held)
		}
		assert.Equal(t, 30*ms, time.Since(began), "one fails, the next succeeds, and the rest go")
	})
}

func TestAHoldEndsWhenTheSettingsChangeAndNeverBeginsUnderANumber(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		stalled(t, b, time.Minute)
		began, held := time.Now(), start(t.Context(), b, 1, takes(0, nil))
		s := circuit.DefaultSettings()
		s.FailureRate = 0.5
		require.NoError(t, b.Configure(s))
		require.NoError(t, <-held)
		stalled(t, b, time.Minute)
		require.NoError(t, call(t.Context(), b, takes(0, nil)))
		assert.Equal(t, 30*ms, time.Since(began))
	})
}

func TestObserveModeHoldsNobody(t *testing.T) {
	learned(t, func(s *circuit.Settings) { s.Mode = circuit.Observe }, func(t *testing.T, b *circuit.Breaker) {
		stalled(t, b, time.Minute)
		sent := 0
		for range 30 {
			start(t.Context(), b, 1, func() error { sent++; return takes(time.Minute, nil)() })
			time.Sleep(100 * ms)
		}
		assert.Equal(t, 30, sent)
		assert.Equal(t, circuit.Open, b.State())
	})
}

func TestProbesBackOffAndAnOutageIsToldOnce(t *testing.T) {
	for maxOpenFor, probes := range map[time.Duration]float64{0: 90, 100 * ms: 620} {
		synctest.Test(t, func(t *testing.T) {
			s := circuit.DefaultSettings()
			s.MaxOpenFor = maxOpenFor
			var changes []circuit.State
			b, err := circuit.New(s, circuit.Options{OnChange: func(s circuit.State) { changes = append(changes, s) }})
			require.NoError(t, err)
			failuresToOpen(t, b)
			sent, answer := 0, errDown
			for i := range 62000 {
				if i == 60000 {
					assert.InEpsilon(t, probes, sent, 0.1)
					answer = nil
				}
				time.Sleep(ms)
				repeat(t, b, 1, func() error { sent++; return answer })
			}
			assert.Equal(t, []circuit.State{circuit.Open, circuit.HalfOpen, circuit.Closed}, changes)
		})
	}
}

func TestABurstAfterAQuietTimeWaitsForTheProbe(t *testing.T) {
	for _, answer := range []error{nil, errDown} {
		learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
			failuresToOpen(t, b)
			time.Sleep(time.Minute)
			probe, rest := start(t.Context(), b, 1, takes(10*ms, answer)), start(t.Context(), b, 100, takes(10*ms, nil))
			assert.Equal(t, answer, <-probe)
			for range 100 {
				assert.Equal(t, answer == nil, <-rest == nil)
			}
		})
	}
}

func TestEachNumberStandsAlone(t *testing.T) {
	learned(t, func(s *circuit.Settings) { s.OpenFor = time.Second }, func(t *testing.T, b *circuit.Breaker) {
		assert.Equal(t, 17, failuresToOpen(t, b))
		time.Sleep(999 * ms)
		require.ErrorIs(t, call(t.Context(), b, takes(ms, nil)), circuit.ErrOpen)
		time.Sleep(ms)
		assert.NoError(t, call(t.Context(), b, takes(ms, nil)))
	})
	learned(t, func(s *circuit.Settings) { s.FailureRate = 0.5 }, func(t *testing.T, b *circuit.Breaker) {
		assert.Equal(t, 100, failuresToOpen(t, b))
		assert.Equal(t, "opened after 100 of 200 calls failed; circuit.failure_rate is 50%", b.Stats().Reason)
		time.Sleep(30 * ms)
		assert.NoError(t, call(t.Context(), b, takes(ms, nil)))
	})
}

func throttling(s *circuit.Settings) { s.Mode = circuit.Throttle }

func TestThrottleStopsSheddingThatDoesNotHelp(t *testing.T) {
	learned(t, throttling, func(t *testing.T, b *circuit.Breaker) {
		random, succeeded := rand.New(rand.NewPCG(1, 2)), 0
		for range 30000 {
			time.Sleep(10 * ms)
			if call(t.Context(), b, takes(0, []error{nil, nil, errDown, errDown, errDown}[random.IntN(5)])) == nil {
				succeeded++
			}
		}
		t.Logf("%.0f%% of the successes", float64(succeeded)/120)
		assert.Greater(t, succeeded, 12000*8/10)
	})
}

func TestThrottleShedsLowPriorityFirst(t *testing.T) {
	learned(t, throttling, func(t *testing.T, b *circuit.Breaker) {
		callers := [2]context.Context{t.Context(), bulkhead.WithPriority(t.Context(), bulkhead.Low)}
		var shed [2]int
		var busyUntil time.Time
		for i := range 60000 {
			time.Sleep(ms)
			err := call(callers[i%2], b, func() error {
				if time.Now().Before(busyUntil) {
					return errDown
				}
				busyUntil = time.Now().Add(3 * ms)
				return nil
			})
			if err == circuit.ErrThrottled { //nolint:errorlint // it is returned bare
				shed[i%2]++
			}
		}
		assert.Greater(t, shed[1], 5000)
		assert.Less(t, shed[0], shed[1]/10)
	})
}
