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

// failuresToOpen fails calls one by one, each after a time, until the circuit opens.
func failuresToOpen(t *testing.T, b *circuit.Breaker, each time.Duration) (n int) {
	for ; b.State() == circuit.Closed && n < 10000; n++ {
		repeat(t, b, 1, takes(each, errDown))
	}
	return n
}

func TestARunMustBeLongInCallsAndInTime(t *testing.T) {
	for each, want := range map[time.Duration]int{ms: 1000, 10 * ms: 100, 500 * ms: 20} {
		learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
			assert.Equal(t, want, failuresToOpen(t, b, each))
		})
	}
	learned(t, func(s *circuit.Settings) { s.MinCalls = 3 }, func(t *testing.T, b *circuit.Breaker) {
		assert.Equal(t, 3, failuresToOpen(t, b, time.Second))
		st := b.Stats()
		assert.Equal(t, "opened after 3 failures in a row over 3 s", st.Reason)
		assert.Equal(t, time.Now(), st.ReasonAt)
	})
}

func TestARunIsWeighedAgainstWhatIsUsual(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		for range 2000 {
			repeat(t, b, 3, takes(100*ms, errDown))
			repeat(t, b, 1, takes(100*ms, nil))
		}
		st := b.Stats()
		assert.InDelta(t, 0.75, st.UsualFailureRate, 0.01)
		assert.Equal(t, 80, st.OpensAfter)
		assert.InDelta(t, 4*time.Second, st.OpensAfterTime, float64(ms))
		assert.Equal(t, 80, failuresToOpen(t, b, 100*ms))
	})
}

func TestMinCallsOpensACircuitWithNoHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, 20, failuresToOpen(t, newBreaker(t, defaults), 0))
		b := newBreaker(t, defaults)
		start(t.Context(), b, 20, takes(ms, errDown))
		time.Sleep(2 * ms)
		assert.Equal(t, circuit.Open, b.State())
	})
}

func TestQuickFailuresDoNotOutrunSlowSuccesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour)
		b := newBreaker(t, defaults)
		for range 2 { // with no history, and after an idle time
			for range 300 {
				start(t.Context(), b, 1, takes(5*time.Second, nil))
				repeat(t, b, 2, takes(10*ms, errDown))
				require.Equal(t, circuit.Closed, b.State())
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestAnIdleTimeIsNoPartOfARun(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		for range 2 {
			time.Sleep(time.Minute)
			start(t.Context(), b, 500, takes(5*ms, errDown))
		}
		time.Sleep(6 * ms)
		assert.Equal(t, circuit.Closed, b.State())
	})
}

func TestWhatWasLearnedIsForgotten(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		time.Sleep(6 * time.Minute)
		assert.Equal(t, 20, failuresToOpen(t, b, 0))
		time.Sleep(6 * time.Minute)
		assert.Equal(t, circuit.Stats{OpensAfter: 20, Reason: "closed: no call has come for 5 minutes", ReasonAt: time.Now()}, b.Stats())
	})
}

func TestOverdueCallsHoldNobody(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		start(t.Context(), b, 100, takes(time.Minute, nil))
		time.Sleep(30 * time.Second)
		began := time.Now()
		require.NoError(t, call(t.Context(), b, takes(0, nil)))
		assert.Zero(t, time.Since(began))
	})
}

func TestOnlyALateSuccessFromWithinTheRunCloses(t *testing.T) {
	learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
		before := start(t.Context(), b, 1, takes(2*time.Second, nil))
		repeat(t, b, 5, takes(10*ms, errDown))
		within := start(t.Context(), b, 1, takes(3*time.Second, nil))
		failuresToOpen(t, b, 10*ms)
		require.NoError(t, <-before)
		require.Equal(t, circuit.Open, b.State())
		require.NoError(t, <-within)
		assert.Equal(t, circuit.Closed, b.State())
	})
}

func TestARefusalTakesAsLongAsACallWould(t *testing.T) {
	refusal := func(ctx context.Context, t *testing.T, b *circuit.Breaker) time.Duration {
		began := time.Now()
		require.ErrorIs(t, call(ctx, b, takes(0, nil)), circuit.ErrOpen)
		return time.Since(began)
	}
	for failure, want := range map[time.Duration]time.Duration{2 * ms: 2 * ms, time.Second: 10 * ms} {
		learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
			failuresToOpen(t, b, failure)
			assert.Equal(t, want, refusal(t.Context(), t, b))
			ctx, cancel := context.WithTimeout(t.Context(), ms)
			defer cancel()
			assert.Equal(t, ms, refusal(ctx, t, b))
		})
	}
	for _, instant := range []func(*circuit.Settings){
		func(s *circuit.Settings) { s.FailureRate = 0.5 },
		func(s *circuit.Settings) { s.OpenFor = time.Second },
		func(s *circuit.Settings) { s.Mode = circuit.ForceOpen },
	} {
		learned(t, instant, func(t *testing.T, b *circuit.Breaker) {
			failuresToOpen(t, b, 10*ms)
			assert.Zero(t, refusal(t.Context(), t, b))
		})
	}
}

func TestARefusalNamesTheTimeLimit(t *testing.T) {
	b := newBreaker(t, func(s *circuit.Settings) { s.MinCalls, s.OpenFor = 1, time.Hour })
	ticket, err := b.Allow()
	require.NoError(t, err)
	ticket.Done(circuit.TimedOut, 5*time.Second)
	_, err = b.Allow()
	assert.ErrorContains(t, err, "had run for 5 s when its time was up, so raise timeout.limit")
}

func TestProbesBackOffAndAnOutageIsToldOnce(t *testing.T) {
	for maxOpenFor, rounds := range map[time.Duration]float64{0: 74, 100 * ms: 500} {
		synctest.Test(t, func(t *testing.T) {
			s := circuit.DefaultSettings()
			s.MaxOpenFor = maxOpenFor
			var changes []circuit.State
			b, err := circuit.New(s, circuit.Options{OnChange: func(s circuit.State) { changes = append(changes, s) }})
			require.NoError(t, err)
			repeat(t, b, 100, takes(10*ms, nil))
			failuresToOpen(t, b, 10*ms)
			sent, answer := 0, errDown
			for i := range 6200 {
				if i == 6000 {
					assert.InEpsilon(t, 3*rounds, sent, 0.1)
					answer = nil
				}
				repeat(t, b, 1, func() error { sent++; return takes(10*ms, answer)() })
			}
			assert.Equal(t, []circuit.State{circuit.Open, circuit.HalfOpen, circuit.Closed}, changes)
		})
	}
}

func TestABurstAfterAQuietTimeIsSentUnlessACallFails(t *testing.T) {
	for _, answer := range []error{nil, errDown} {
		learned(t, defaults, func(t *testing.T, b *circuit.Breaker) {
			failuresToOpen(t, b, 10*ms)
			time.Sleep(time.Minute)
			require.Equal(t, circuit.HalfOpen, b.State())
			start(t.Context(), b, 1, takes(200*ms, answer))
			time.Sleep(100 * ms)
			rest := start(t.Context(), b, 100, takes(time.Second, nil))
			time.Sleep(150 * ms)
			_, err := b.Allow()
			assert.Equal(t, answer == nil, err == nil)
			for range 100 {
				assert.NoError(t, <-rest)
			}
		})
	}
}

func TestATicketSaysWhetherItIsAProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		epoch, b := time.Now(), newBreaker(t, defaults)
		ticket, err := b.AdmitNoProbe(t.Context(), 0)
		require.NoError(t, err)
		require.False(t, ticket.Probe())
		ticket.Done(circuit.Ignored, 0)
		failuresToOpen(t, b, 0)
		require.False(t, b.Admits(time.Since(epoch)))
		time.Sleep(30 * ms)

		for range 3 { // one that is not used is another's
			require.True(t, b.Admits(time.Since(epoch)))
			_, err = b.AdmitNoProbe(t.Context(), time.Since(epoch))
			require.ErrorIs(t, err, circuit.ErrOpen)
			ticket, err = b.Admit(t.Context(), time.Since(epoch))
			require.NoError(t, err)
			require.True(t, ticket.Probe())
			time.Sleep(10 * ms)
			ticket.Done(circuit.Ignored, 0)
		}
	})
}

func TestEachNumberStandsAlone(t *testing.T) {
	learned(t, func(s *circuit.Settings) { s.OpenFor = time.Second }, func(t *testing.T, b *circuit.Breaker) {
		assert.Equal(t, 1000, failuresToOpen(t, b, ms))
		time.Sleep(999 * ms)
		require.ErrorIs(t, call(t.Context(), b, takes(ms, nil)), circuit.ErrOpen)
		time.Sleep(ms)
		assert.NoError(t, call(t.Context(), b, takes(ms, nil)))
	})
	learned(t, func(s *circuit.Settings) { s.FailureRate = 0.5 }, func(t *testing.T, b *circuit.Breaker) {
		assert.Equal(t, 100, failuresToOpen(t, b, ms))
		assert.Equal(t, "opened after 100 of 200 calls failed; circuit.failure_rate is 50%", b.Stats().Reason)
		time.Sleep(30 * ms)
		assert.NoError(t, call(t.Context(), b, takes(ms, nil)))
	})
	learned(t, func(s *circuit.Settings) { s.Probes = 2 }, func(t *testing.T, b *circuit.Breaker) {
		failuresToOpen(t, b, ms)
		for _, answer := range []error{errDown, nil} {
			time.Sleep(time.Second)
			require.NoError(t, call(t.Context(), b, takes(ms, nil)))
			require.Equal(t, circuit.HalfOpen, b.State())
			repeat(t, b, 1, takes(ms, answer))
			assert.Equal(t, answer == nil, b.State() == circuit.Closed)
		}
	})
}

// stream opens a stream, and returns its ticket after the first data.
func stream(t *testing.T, b *circuit.Breaker, epoch time.Time) circuit.Ticket {
	ticket, err := b.Allow()
	require.NoError(t, err)
	time.Sleep(10 * ms)
	return ticket.FirstData(10*ms, time.Since(epoch))
}

func TestStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		epoch, b := time.Now(), newBreaker(t, defaults)
		for range 3 { // those that break together are no outage, however often
			var open []circuit.Ticket
			for range 50 {
				open = append(open, stream(t, b, epoch))
			}
			time.Sleep(2 * time.Second)
			for _, ticket := range open {
				ticket.Done(circuit.Failure, time.Hour)
			}
			require.Equal(t, circuit.Closed, b.State())
		}
		for i := 0; b.State() == circuit.Closed; i++ { // those that keep breaking are
			require.Less(t, i, 2000)
			stream(t, b, epoch).Done(circuit.Failure, time.Hour)
		}
		time.Sleep(time.Second)
		probe := stream(t, b, epoch)
		assert.Equal(t, circuit.Closed, b.State(), "the first data decides a probe")
		probe.Done(circuit.Failure, time.Hour)
		assert.Equal(t, 1, b.Stats().Failures)
	})
}

func TestStreamsThatAllBreakOpenANewCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		epoch, b := time.Now(), newBreaker(t, defaults)
		for b.State() == circuit.Closed {
			require.Less(t, time.Since(epoch), 1100*ms)
			stream(t, b, epoch).Done(circuit.Failure, 0)
		}
	})
}

func TestAHealthyCallAllocatesNothing(t *testing.T) {
	b := newBreaker(t, defaults)
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		ticket, _ := b.Allow()
		ticket.Done(circuit.Success, ms)
	}))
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
