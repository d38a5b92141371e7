package circuit_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
)

var errDown = errors.New("down")

func newBreaker(t *testing.T, change func(*circuit.Settings)) *circuit.Breaker {
	s := circuit.DefaultSettings()
	change(&s)
	b, err := circuit.New(s, circuit.Options{})
	require.NoError(t, err)
	return b
}

func call(ctx context.Context, b *circuit.Breaker, fn func() error) error {
	_, err := circuit.Do(ctx, b, func(context.Context) (int, error) { return 0, fn() })
	return err
}

func TestDoCountsPanicsButNotCancellations(t *testing.T) {
	b := newBreaker(t, func(s *circuit.Settings) { s.MinCalls = 1 })
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, call(ctx, b, func() error { cancel(); return ctx.Err() }), context.Canceled)
	require.Equal(t, circuit.Closed, b.State())
	assert.Panics(t, func() { _ = call(t.Context(), b, func() error { panic("boom") }) })
	assert.Equal(t, circuit.Open, b.State())
}

func TestRefusedSettingsChangeNothing(t *testing.T) {
	b := newBreaker(t, func(*circuit.Settings) {})
	s := circuit.DefaultSettings()
	s.Mode, s.FailureRate = circuit.ForceOpen, math.NaN()
	require.ErrorContains(t, b.Configure(s), "circuit.failure_rate")
	assert.Equal(t, circuit.Closed, b.State())
}

func TestConcurrentSuccessesAreAllCounted(t *testing.T) {
	b := newBreaker(t, func(s *circuit.Settings) { s.Window = time.Hour })
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 1000 {
				_ = call(t.Context(), b, func() error { return []error{errDown, nil}[min((i+1)%10, 1)] })
			}
		})
	}
	callers.Wait()
	st := b.Stats()
	assert.Equal(t, [2]int{8000, 800}, [2]int{st.Calls, st.Failures})
	assert.InDelta(t, 0.1, st.UsualFailureRate, 0.01)
}

func TestTransitionsAlternateUnderConcurrentUse(t *testing.T) {
	for _, probes := range []int{1, 3} {
		s := circuit.DefaultSettings()
		s.FailureRate, s.MinCalls, s.MaxOpenFor, s.Probes = 0.5, 2, time.Millisecond, probes
		last, openings := circuit.Closed, 0
		b, err := circuit.New(s, circuit.Options{OnTransition: func(to circuit.Transition) {
			assert.NotEqual(t, last, to.State)
			assert.NotEmpty(t, to.Reason)
			if last = to.State; last == circuit.Open {
				openings++
			}
		}})
		require.NoError(t, err)
		var callers sync.WaitGroup
		for caller := range 8 {
			callers.Go(func() {
				for i := range 5000 {
					ticket, _ := b.Allow()
					ticket.Done(circuit.Outcome(i%4), time.Microsecond)
					if i%500 == caller {
						b.Reset()
						assert.NoError(t, b.Configure(s))
					}
				}
			})
		}
		callers.Wait()
		assert.Equal(t, b.State(), last)
		assert.NotZero(t, openings)
	}
}

func TestTheLargestSettingsDoNotOverflow(t *testing.T) {
	b := newBreaker(t, func(s *circuit.Settings) {
		s.MinCalls, s.Probes = 1, math.MaxInt
		s.Window, s.OpenFor, s.MaxOpenFor = math.MaxInt64, math.MaxInt64, math.MaxInt64
	})
	require.ErrorIs(t, call(t.Context(), b, func() error { return errDown }), errDown)
	_, err := b.Allow()
	var refusal *circuit.OpenError
	require.ErrorAs(t, err, &refusal)
	assert.Greater(t, refusal.RetryAfter(), 100*365*24*time.Hour)
}

func TestThrottleSendsWhatTheDependencyServesPlusTheMargin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, func(s *circuit.Settings) { s.Mode = circuit.Throttle })
		// second offers 1,000 calls to a dependency that serves capacity of them.
		second := func(capacity int) (sent int) {
			for range 1000 {
				time.Sleep(time.Millisecond)
				err := call(t.Context(), b, func() error {
					if sent++; sent > capacity {
						return errDown
					}
					return nil
				})
				require.Equal(t, errors.Is(err, circuit.ErrThrottled), errors.Is(err, circuit.ErrOpen))
			}
			return sent
		}
		settle := func(capacity int) int {
			for range 60 {
				second(capacity)
			}
			return second(capacity)
		}
		assert.Equal(t, 1000, settle(900))
		assert.InDelta(t, 400, settle(200), 90)
		assert.InDelta(t, 50, settle(0), 45)
		assert.Equal(t, 1000, settle(1000))
		assert.Equal(t, circuit.Closed, b.State())
	})
}

// Shedding cannot mend failures that do not come from load, such as those of two
// dead hosts among five.
func TestThrottleShedsNothingWhereTheCircuitWouldStayClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(t, func(s *circuit.Settings) { s.Mode = circuit.Throttle })
		hosts := []error{nil, nil, errDown, nil, errDown}
		for i := range 6000 {
			time.Sleep(10 * time.Millisecond)
			require.NotErrorIs(t, call(t.Context(), b, func() error { return hosts[i%len(hosts)] }), circuit.ErrThrottled)
		}
	})
}

func TestNewRefusesSettingsThatWouldDoNothing(t *testing.T) {
	s := circuit.DefaultSettings()
	s.Enabled, s.MinCalls = false, 5
	_, err := circuit.New(s, circuit.Options{})
	require.ErrorContains(t, err, "set Enabled to true")
	assert.True(t, newBreaker(t, func(s *circuit.Settings) { s.Enabled = false }).Healthy())
}

func TestForcedOpenIsNotHealthy(t *testing.T) {
	for _, enabled := range []bool{true, false} {
		assert.False(t, newBreaker(t, func(s *circuit.Settings) { s.Enabled, s.Mode = enabled, circuit.ForceOpen }).Healthy())
	}
}
