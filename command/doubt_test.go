package command_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/retrypolicy"
)

var (
	errKey = errors.New("bad key")

	isDown     = fails(errDown)
	unsendable = fails(command.NotSent(errDown))
	refuses    = fails(command.Refused(errDown))
	denies     = fails(command.Classified(errKey, command.Denied))
)

// paced makes n calls, one every gap, and returns where their runs went and how many were lost.
func (r *rig) paced(n int, gap time.Duration, p places) (visited string, lost int) {
	var mu sync.Mutex
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			at, err := r.visit(p)
			mu.Lock()
			defer mu.Unlock()
			if visited += at; err != nil {
				lost++
			}
		})
		time.Sleep(gap)
	}
	calls.Wait()
	return visited, lost
}

var gaps = []time.Duration{ms, 100 * ms, 2 * time.Second, time.Minute}

func TestADeadRankLosesNoCallAtAnyRate(t *testing.T) {
	for _, gap := range gaps {
		for name, dead := range map[string]action{"errors": isDown, "no connection": unsendable, "hangs": hangs} {
			bubble(t, func(t *testing.T) {
				_, lost := newRig(t, ranked(spec{}, "abc d")).paced(300, gap, places{"a": dead, "b": dead, "c": dead})
				assert.Zero(t, lost, "%s, every %v", name, gap)
			})
		}
	}
}

func TestAtMostOneCallInTwentyIsLostAsAProbe(t *testing.T) {
	for _, gap := range gaps {
		for _, ranks := range []string{"a b", "ab"} {
			for _, s := range []spec{{AtMostOnce: true}, {KeepEndpoint: true}} {
				bubble(t, func(t *testing.T) {
					r := newRig(t, ranked(s, ranks), "retry.max_attempts", "1")
					_, lost := r.paced(300, gap, places{"a": isDown})
					assert.LessOrEqual(t, lost, 15, "%s, every %v", ranks, gap)
					time.Sleep(30 * time.Second)
					visited, _ := r.paced(40, gap, nil)
					assert.GreaterOrEqual(t, strings.Count(visited, "a"), 7, "calls return")
				})
			}
		}
	}
}

func TestCallsThatCanMoveAreTheProbesOfThoseThatCannot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		reads := newRig(t, ranked(spec{}, "a b"))
		s := ranked(spec{Name: "dep", AtMostOnce: true, Run: func(ctx context.Context, do action) (int, error) { return do(ctx) }}, "a b")
		writes := &rig{t: t, Command: command.Must(command.New(reads.reg, s))}
		reads.visits(3, places{"a": isDown})
		for range 10 {
			visited, _ := writes.paced(100, 100*ms, places{"a": isDown})
			require.NotContains(t, visited, "a")
			require.Equal(t, "ab", reads.visits(1, places{"a": isDown}))
		}
	})
}

func TestAProbeThatHangsCostsItsCallerLittle(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, usual := newRig(t, ranked(spec{}, "a b"), "retry.max_attempts", "1"), within(50*ms, returns(1))
		r.visits(5, places{"a": usual})
		_, lost := r.paced(3, ms, places{"a": hangs})
		require.Equal(t, 3, lost)
		for range 30 {
			time.Sleep(5 * time.Second)
			assert.Equal(t, 150*ms, took(func() { assert.Equal(t, "ab", r.visits(1, places{"a": hangs, "b": usual})) }))
		}
		assert.Equal(t, circuit.Open, r.Stats().Circuit)
		time.Sleep(5 * time.Second)
		require.NoError(t, r.doWithin(60*ms, func(ctx context.Context) (int, error) {
			return places{"a": hangs, "b": returns(1)}[command.EndpointOf(ctx)](ctx)
		}).Err, "it leaves half of a deadline")
	})
}

func TestCallsLeaveAnEndpointWhoseCallsAreOverdue(t *testing.T) {
	for _, gap := range []time.Duration{30 * ms, 2 * time.Second} {
		bubble(t, func(t *testing.T) {
			r := newRig(t, ranked(spec{AtMostOnce: true}, "a b"))
			r.visits(5, places{"a": within(10*ms, returns(1))})
			visited, _ := r.paced(20, gap, places{"a": hangs})
			assert.Equal(t, 3, strings.Count(visited, "a"))
			assert.True(t, r.Stats().Endpoints[0].Doubted)
		})
	}
}

func TestWithNoHealthyEndpointEachIsTriedInTurn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{AtMostOnce: true}, "a b"))
		visited, _ := r.paced(10, time.Second, places{"a": isDown, "b": isDown})
		require.Equal(t, "aaabbbabab", visited)
		visited, lost := r.paced(5, time.Second, places{"a": isDown})
		assert.Equal(t, "abbbb", visited)
		assert.Equal(t, 1, lost)
	})
}

func TestWhatSpendsAnAttempt(t *testing.T) {
	for _, c := range []struct {
		does     action
		settings []string
		want     string
	}{
		{isDown, nil, "abe"}, // the last goes to another rank
		{refuses, nil, "abe"},
		{unsendable, []string{"retry.max_attempts", "1"}, "abcde"},
		{fails(command.NotSent(retrypolicy.Permanent(errDown))), nil, "a"},
		{isDown, []string{"retry.enabled", "off"}, "a"},
		{refuses, []string{"retry.enabled", "off"}, "abe"},
		{unsendable, []string{"retry.enabled", "off"}, "abcde"},
	} {
		bubble(t, func(t *testing.T) {
			visited, err := newRig(t, ranked(spec{}, "abcd e"), c.settings...).visit(places{"a": c.does, "b": c.does, "c": c.does, "d": c.does, "e": c.does})
			assert.Equal(t, c.want, visited, c.settings)
			assert.ErrorIs(t, err, errDown)
		})
	}
}

func withCheck(s spec, ranks string, check func(context.Context) error) spec {
	s = ranked(s, ranks)
	s.Endpoints[0].HealthCheck = check
	return s
}

func TestWithAHealthCheckNoCallIsAProbe(t *testing.T) {
	for _, ranks := range []string{"a b", "ab"} {
		for _, settings := range [][]string{nil, fixed("circuit.min_calls", "2")} {
			bubble(t, func(t *testing.T) {
				var back atomic.Bool
				var checks atomic.Int64
				r := newRig(t, withCheck(spec{}, ranks, func(ctx context.Context) error {
					checks.Add(1)
					assert.Equal(t, "a", command.EndpointOf(ctx))
					if !back.Load() {
						return errOf(hangs(ctx))
					}
					return nil
				}), settings...)
				visited, lost := r.paced(300, 2*time.Second, places{"a": isDown})
				assert.LessOrEqual(t, strings.Count(visited, "a"), 3)
				assert.Zero(t, lost)
				assert.InDelta(t, 75, checks.Load(), 30, "one at a time, of 5 s")

				back.Store(true)
				visited, _ = r.paced(20, 2*time.Second, nil)
				assert.GreaterOrEqual(t, strings.Count(visited, "a"), 6)
				assert.Equal(t, circuit.Closed, r.Stats().Circuit)
				checks.Store(0)
				r.paced(50, 2*time.Second, nil)
				assert.Zero(t, checks.Load(), "a healthy endpoint is not checked")
			})
		}
	}
}

func TestAHealthCheckThatIsWrongOrPanicsLosesFewCalls(t *testing.T) {
	quiet.Capture(t)
	for most, check := range map[int]func(context.Context) error{
		16: func(context.Context) error { return nil },
		3:  func(context.Context) error { panic("boom") },
	} {
		bubble(t, func(t *testing.T) {
			_, lost := newRig(t, withCheck(spec{AtMostOnce: true}, "a b", check)).paced(300, 2*time.Second, places{"a": isDown})
			assert.LessOrEqual(t, lost, most)
		})
	}
}

func TestAQuickRefusalIsNotSpeed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		usual := within(500*ms, returns(1))
		r := newRig(t, ranked(spec{Classify: classify}, "abc"))
		visited, _ := r.paced(600, 20*ms, places{"a": within(10*ms, fails(errNotFound)), "b": usual, "c": usual})
		assert.InDelta(t, 200, strings.Count(visited, "a"), 30)
	})
}

func TestADeniedCallMovesOnceAndCountsOnlyIfAnotherServesIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{AtMostOnce: true, Fallback: spare}, "a b c"), "retry.enabled", "off")
		for range 30 {
			visited, err := r.visit(places{"a": denies, "b": denies, "c": denies})
			require.Equal(t, "ab", visited)
			require.Equal(t, errKey, err)
		}
		visited, lost := r.paced(20, ms, places{"a": denies})
		assert.Equal(t, "ababab"+strings.Repeat("b", 17), visited)
		assert.Zero(t, lost)

		assert.Equal(t, result{Err: errKey, Attempts: 1}, newRig(t, spec{}, "retry.enabled", "on").do(denies), "with no endpoints it is an answer")
	})
}

func TestAProbeOfASharedRunMovesToo(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{CollapseKey: oneKey}, "a b"), "collapser.enabled", "on")
		r.paced(3, time.Second, places{"a": isDown})
		r.set("retry.max_attempts", "1")
		time.Sleep(time.Second)
		together(10, func(int) {
			assert.NoError(t, errOf(r.visit(places{"a": within(ms, isDown), "b": within(ms, returns(1))})))
		})
		synctest.Wait()
		assert.EqualValues(t, 8, r.runs.Load())
	})
}

func TestSlowHealthyEndpointsAreNeverRefused(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, long := newRig(t, ranked(spec{}, "a b"), "timeout.limit", "10m"), within(4*time.Minute, returns(1))
		r.visits(30, places{"a": within(time.Second, returns(1))})
		_, lost := r.paced(120, time.Second, places{"a": long, "b": long})
		assert.Zero(t, lost)
	})
}

func TestAnEndpointThatIsPacedIsPassedOver(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{Quota: oneKey}, "a b"))
		var visited string
		assert.Equal(t, 2*time.Second, took(func() {
			visited, _ = r.paced(200, 10*ms, places{"a": fails(command.Classified(errDown, command.Throttled))})
		}), "nobody waits")
		assert.Equal(t, 200, strings.Count(visited, "b"))
		assert.Less(t, strings.Count(visited, "a"), 100)
	})
}

func BenchmarkEndpoints(b *testing.B) {
	for name, n := range map[string]int{"3": 3, "64": 64} {
		b.Run(name, func(b *testing.B) {
			s := command.Spec[int, int]{Name: "dep", Run: func(context.Context, int) (int, error) { return 0, nil }}
			for i := range n {
				s.Endpoints = append(s.Endpoints, command.Endpoint[int]{Name: strings.Repeat("e", i+1)})
			}
			cmd := command.Must(command.New(command.NewRegistry(), s))
			for b.Loop() {
				_, _ = cmd.Execute(b.Context(), 0)
			}
		})
	}
}
