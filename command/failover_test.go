package command_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/retrypolicy"
)

// ranked gives s endpoints named by letters, with a rank for each word: "ab c".
func ranked(s spec, ranks string) spec {
	for rank, names := range strings.Fields(ranks) {
		for _, name := range names {
			s.Endpoints = append(s.Endpoints, command.Endpoint[action]{Name: string(name), Rank: rank})
		}
	}
	return s
}

// places is what each endpoint does, by name. One that is left out answers.
type places map[string]action

// visit makes one call, and returns the endpoints that it went to, in order.
func (r *rig) visit(p places) (string, error) {
	var mu sync.Mutex
	var visited string
	err := r.do(func(ctx context.Context) (int, error) {
		name := command.EndpointOf(ctx)
		mu.Lock()
		visited += name
		mu.Unlock()
		if do := p[name]; do != nil {
			return do(ctx)
		}
		return 1, nil
	}).Err
	mu.Lock()
	defer mu.Unlock()
	return visited, err
}

func (r *rig) visits(n int, p places) (all string) {
	for range n {
		all += command.Must(r.visit(p))
	}
	return all
}

func TestCallsTakeTurnsInTheBestRank(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{}, "ab c"))
		assert.Equal(t, "ababab", r.visits(6, nil))
		r.start(hangs)
		assert.Equal(t, "bbb", r.visits(3, nil), "the least loaded")
	})
}

func TestRetryGoesToAnotherEndpointAtOnceAndNeedsNoBudget(t *testing.T) {
	for name, failure := range map[string]action{
		"failure": fails(errDown), "long wait": fails(retrypolicy.After(errDown, time.Hour)), "throttled": throttles(16 * time.Second),
	} {
		bubble(t, func(t *testing.T) {
			r := newRig(t, ranked(spec{}, "a b"), "retry.budget_floor", "0")
			assert.Zero(t, took(func() { assert.Equal(t, "ab", r.visits(1, places{"a": failure}), name) }))
			assert.Equal(t, 1, r.count(events.FailedOver))
		})
	}
}

func TestRetryBacksOffOnceEveryEndpointHasBeenTried(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{}, "a b"), "retry.jitter", "0")
		assert.Equal(t, 200*ms, took(func() {
			visited, err := r.visit(places{"a": fails(errDown), "b": fails(errDown)})
			assert.Equal(t, "aba", visited)
			assert.ErrorIs(t, err, errDown)
		}))
	})
}

func TestThrottledEndpointIsPassedOverUntilItsWaitHasPassed(t *testing.T) {
	for _, quota := range []func(context.Context, action) string{nil, oneKey} {
		bubble(t, func(t *testing.T) {
			r := newRig(t, ranked(spec{Quota: quota}, "a b"))
			assert.Equal(t, "abbb", r.visits(3, places{"a": throttles(16 * time.Second)}))
			time.Sleep(16 * time.Second)
			assert.Equal(t, "a", r.visits(1, nil))
		})
	}
}

func TestWhatMustNotBeRepeatedMovesOnlyIfItWasNeverSent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := ranked(spec{AtMostOnce: true}, "a b")
		r := newRig(t, s, "bulkhead.limit", "1")
		visited, err := r.visit(places{"a": fails(errDown)})
		assert.Equal(t, "a", visited)
		assert.Equal(t, errDown, err)
		assert.Equal(t, "ab", r.visits(1, places{"a": fails(command.NotSent(errDown))}))
		r.start(hangs)
		assert.Zero(t, took(func() { assert.Equal(t, "b", r.visits(1, nil), "a is full") }))

		s.Endpoints[0].Prepare = func(context.Context, action) (action, error) { return nil, errors.New("no token") }
		assert.Equal(t, "b", newRig(t, s).visits(1, nil))
	})
}

func TestEachRunIsPreparedFromTheCallersInput(t *testing.T) {
	sign := func(key string) func(context.Context, string) (string, error) {
		return func(_ context.Context, in string) (string, error) { return in + key, nil }
	}
	var sent []string
	cmd := command.Must(command.New(command.NewRegistry(), command.Spec[string, int]{
		Name:      "dep",
		Endpoints: []command.Endpoint[string]{{Name: "a", Prepare: sign(" A")}, {Name: "b", Rank: 1, Prepare: sign(" B")}},
		Run: func(_ context.Context, in string) (int, error) {
			sent = append(sent, in)
			return 0, map[string]error{"hello A": errDown}[in]
		},
	}))
	require.NoError(t, errOf(cmd.Execute(t.Context(), "hello")))
	assert.Equal(t, []string{"hello A", "hello B"}, sent)
}

func TestTrafficReturnsByItself(t *testing.T) {
	for _, ranks := range []string{"a b", "ab"} {
		bubble(t, func(t *testing.T) {
			r := newRig(t, ranked(spec{}, ranks))
			assert.LessOrEqual(t, strings.Count(r.visits(100, places{"a": fails(errDown)}), "a"), 20)
			time.Sleep(30 * time.Second)
			assert.GreaterOrEqual(t, strings.Count(r.visits(10, nil), "a"), 5)
			assert.Equal(t, circuit.Closed, r.Stats().Circuit)
		})
	}
}

func TestDrainedEndpointGetsNoCalls(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{}, "Ab c"), "endpoints.drained", "a")
		assert.Equal(t, "bb", r.visits(2, nil))
		assert.Equal(t, []command.EndpointStats{{Name: "A", Drained: true}, {Name: "b", Runs: 2, Latency: 1}, {Name: "c", Rank: 1}}, r.Stats().Endpoints)
		r.set("endpoints.drained", "A, b c")
		err := r.do(returns(1)).Err
		assert.ErrorIs(t, err, command.ErrDrained)
		assert.True(t, command.NotRun(err))
		r.set("endpoints.drained", "none")
		assert.Equal(t, "A", r.visits(1, nil))
	})
}

func TestHedgeGoesToAnotherEndpoint(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := hedging(t, ranked(spec{}, "a b"))
		assert.Equal(t, 10*ms, took(func() { assert.Equal(t, "ab", r.visits(1, places{"a": hangs})) }))
		assert.Equal(t, "ab", r.visits(1, places{"a": within(20*ms, fails(errDown)), "b": within(time.Second, returns(1))}))
		st := r.Stats()
		assert.Equal(t, []int{1, 0, 0}, []int{st.Partitions[0].Circuit.Failures, st.Partitions[1].Circuit.Failures, st.InFlight})
		assert.Zero(t, st.Endpoints[0].InFlight+st.Endpoints[1].InFlight)
	})
}

func TestEndpointsKeepPartitionsApart(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r, call := byHost(t, ranked(spec{}, "a b"))
		require.NoError(t, call(7, inTurn(fails(errDown), returns(1))))
		assert.Equal(t, []string{"7", "a/7", "b/7"}, r.partitions())
	})
}

func TestSharedRunAndStreamFailOver(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{CollapseKey: oneKey}, "a b"), "collapser.enabled", "on")
		together(10, func(int) {
			assert.NoError(t, errOf(r.visit(places{"a": within(ms, fails(errDown)), "b": within(ms, returns(1))})))
		})
		assert.EqualValues(t, 2, r.runs.Load())

		s := newStreamRig(t, streamSpec{Endpoints: []command.Endpoint[func() script]{{Name: "a"}, {Name: "bb", Rank: 1}}}, "timeout.first_data", "1s")
		where := func(ctx context.Context) (int, error) { return len(command.EndpointOf(ctx)), nil }
		assert.Equal(t, time.Second, took(func() { assert.Equal(t, []int{2}, command.Must(s.read(script{hangs}, script{where}))) }))
	})
}

func TestBadEndpoints(t *testing.T) {
	for want, endpoints := range map[string][]command.Endpoint[action]{
		"Endpoints[0].Name": {{}}, "no commas": {{Name: "a,b"}}, "a name of its own": {{Name: "a"}, {Name: "A"}},
		"at most 64": make([]command.Endpoint[action], 65),
	} {
		s := spec{Name: "dep", Endpoints: endpoints, Run: func(context.Context, action) (int, error) { return 0, nil }}
		assert.ErrorContains(t, errOf(command.New(command.NewRegistry(), s)), want)
	}
}

func TestOneOfThreeEndpointsGoingBadLosesNothing(t *testing.T) {
	const usual, rate = 20 * ms, 300
	for name, trouble := range map[string]action{"dies": fails(errDown), "hangs": hangs, "slow": within(10*usual, returns(1))} {
		bubble(t, func(t *testing.T) {
			r := command.Must(command.New(command.NewRegistry(), ranked(spec{
				Name: "dep", Run: func(ctx context.Context, do action) (int, error) { return do(ctx) },
			}, "abc")))
			var troubled atomic.Bool
			random, began := rand.New(rand.NewPCG(1, 2)), time.Now()
			var mu sync.Mutex
			var later []time.Duration
			var calls sync.WaitGroup
			for time.Since(began) < 15*time.Second {
				time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second) / rate))
				at, healthy := time.Since(began), within(time.Duration((0.9+random.Float64()/5)*float64(usual)), returns(1))
				troubled.Store(at > 3*time.Second)
				calls.Go(func() {
					d := took(func() {
						assert.NoError(t, errOf(r.Execute(t.Context(), func(ctx context.Context) (int, error) {
							if command.EndpointOf(ctx) == "a" && troubled.Load() {
								return trouble(ctx)
							}
							return healthy(ctx)
						})), name)
					})
					mu.Lock()
					defer mu.Unlock()
					if at > 5*time.Second {
						later = append(later, d)
					}
				})
			}
			calls.Wait()
			slices.Sort(later)
			assert.Less(t, later[len(later)*99/100], 2*usual, name)
		})
	}
}

func TestKeepEndpointMovesOnlyWhatHadNoEffect(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{KeepEndpoint: true}, "a b c"))
		visited, err := r.visit(places{"a": fails(errDown)})
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, "aaa", visited)

		r.ResetCircuit()
		visited, err = r.visit(places{"a": fails(command.NotSent(errDown)), "b": hangs})
		require.Error(t, err)
		assert.Equal(t, "abbb", visited, "what was never sent spends no attempt")
	})
}

func TestProbesOfABestEndpointThatHangsStayOutOfThe99thPercentile(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var hanging atomic.Bool
		var caught atomic.Int64
		cmd := command.Must(command.New(command.NewRegistry(), command.Spec[int, int]{
			Name:      "rates",
			Endpoints: []command.Endpoint[int]{{Name: "a"}, {Name: "b", Rank: 1}},
			Run: func(ctx context.Context, _ int) (int, error) {
				if hanging.Load() && command.EndpointOf(ctx) == "a" {
					caught.Add(1)
					return hangs(ctx)
				}
				time.Sleep(20 * time.Millisecond)
				return 1, nil
			},
		}))
		var calls sync.WaitGroup
		defer calls.Wait()
		second := func() int64 {
			for range 250 {
				time.Sleep(4 * time.Millisecond)
				calls.Go(func() { assert.NoError(t, cmd.ExecuteResult(t.Context(), 0).Err) })
			}
			return caught.Swap(0)
		}
		second()
		second()
		hanging.Store(true)
		second()
		for range 8 {
			assert.LessOrEqual(t, second(), int64(2))
		}
	})
}
