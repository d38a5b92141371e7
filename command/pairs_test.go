package command_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/timeout"
)

// The tests in this file each try two features together.

func TestDrainingIsARejection(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{}, "a"), "endpoints.drained", "a")
		assert.ErrorContains(t, r.do(returns(1)).Err, "dep: every endpoint is drained")
		assert.Equal(t, 1, r.count(events.CircuitRejected))
	})
}

func TestErrorOfPrepareIsNotTakenForAnAnswer(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := ranked(spec{Classify: classify}, "a b")
		s.Endpoints[0].Prepare = func(context.Context, action) (action, error) { return nil, errNotFound }
		visited, err := newRig(t, s).visit(nil)
		assert.NoError(t, err)
		assert.Equal(t, "b", visited)
	})
}

func TestCallThatWaitsAtAWorseRankHasFailedOver(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, ranked(spec{}, "a b"), "bulkhead.limit", "1")
		assert.Equal(t, "ab", r.visits(1, places{"a": throttles(time.Minute)}))
		r.start(within(10*ms, returns(1)))
		assert.Equal(t, "b", r.visits(1, nil))
		assert.Equal(t, 3, r.count(events.FailedOver))
	})
}

func TestSpentQuotaDoesNotCutOffThoseWhoJoinedItsRun(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, spec{Quota: quotaOf, CollapseKey: oneKey}, "collapser.enabled", "on")
		together(3, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			if i < 2 {
				assert.ErrorIs(t, r.doAs("spent", after(10*ms, throttles(time.Minute))).Err, errSlowDown)
			} else {
				assert.Equal(t, result{Value: 7, Attempts: 1}, r.doAs("fresh", returns(7)))
			}
		})
		assert.EqualValues(t, 2, r.runs.Load())
		assert.Zero(t, r.Stats().InFlight)
	})
}

func TestBatchesKeepQuotasApart(t *testing.T) {
	bubble(t, func(t *testing.T) {
		b := newBatch(batchSpec{
			Run:   records,
			Quota: func(ctx context.Context, _ []int) string { return strconv.Itoa(tenantOf(ctx)) },
		})
		together(4, func(i int) {
			value, err := b.Get(context.WithValue(t.Context(), tenantKey{}, i%2), i)
			assert.NoError(t, err)
			assert.Equal(t, 1000*(i%2)+i, value)
		})
		assert.EqualValues(t, 2, b.Stats().Calls)
	})
}

func TestBatchNeverDiscardsTheAnswerOfItsFallback(t *testing.T) {
	bubble(t, func(t *testing.T) {
		discarded := make(chan int, 9)
		b := newBatch(batchSpec{
			Discard: func(_ []int, rest results) { discarded <- rest[0].Value },
			Check:   func(results) error { return errDown },
			Fallback: func(_ context.Context, keys []int, _ error) (results, error) {
				return allOf(keys, func(int) int { return -1 }), nil
			},
			Run: func(_ context.Context, keys []int) (results, error) {
				time.Sleep(2 * time.Second)
				return allOf(keys, func(int) int { return 1 }), nil
			},
		})
		together(2, func(i int) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+i*5)*time.Second)
			defer cancel()
			assert.Equal(t, -1, command.Must(b.Get(ctx, i)))
		})
		synctest.Wait()
		assert.Equal(t, 1, <-discarded)
		assert.Empty(t, discarded)
	})
}

// countingStore is a fleet's bucket that is never empty, and gives no stock.
type countingStore struct{ taken atomic.Int64 }

func (s *countingStore) Take(_ context.Context, r ratelimit.Request) (ratelimit.Grant, error) {
	s.taken.Add(int64(r.Spent))
	for _, call := range r.Calls {
		s.taken.Add(int64(call.Tokens))
	}
	return ratelimit.Grant{Waits: make([]time.Duration, len(r.Calls)), Level: float64(r.Burst)}, nil
}

func (*countingStore) Pause(string, uint64, time.Duration) {}
func (*countingStore) Status() ratelimit.Status            { return ratelimit.Status{Processes: 1} }

func TestOnlyRunsSpendTheTokensOfAFleet(t *testing.T) {
	for name, s := range map[string]spec{
		"hedges that the budget denies":   {Hedge: true},
		"callers who join, and endpoints": ranked(spec{CollapseKey: oneKey}, "a"),
	} {
		bubble(t, func(t *testing.T) {
			var store countingStore
			var runs atomic.Int64
			reg := command.NewRegistry(command.WithRateLimitStore(&store))
			s.Name = "dep"
			s.Run = func(ctx context.Context, do action) (int, error) {
				runs.Add(1)
				return do(ctx)
			}
			cmd := command.Must(command.New(reg, s))
			require.NoError(t, reg.Set("dep", pairs("ratelimit.enabled", "on", "ratelimit.rate", "1000", "ratelimit.burst", "1000",
				"collapser.enabled", "on", "hedge.enabled", "on", "hedge.delay", "10ms", "retry.budget", "0.01", "retry.budget_floor", "0")))
			together(5, func(i int) {
				time.Sleep(time.Duration(i) * ms)
				assert.NoError(t, errOf(cmd.Execute(t.Context(), within(50*ms, returns(1)))), name)
			})
			time.Sleep(time.Second)
			assert.Equal(t, runs.Load(), store.taken.Load(), name)
		})
	}
}

func TestSequenceThatYieldsEOFHasFailed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newStreamRig(t, streamSpec{})
		assert.ErrorIs(t, errOf(r.read(script{fails(io.EOF)})), io.EOF)
		assert.ErrorIs(t, errOf(r.read(script{returns(1), fails(io.EOF)})), io.EOF)
		assert.EqualValues(t, 2, r.Stats().Failed)
	})
}

func TestStreamThatOpensLateUnderAtMostOnceHasTimedOut(t *testing.T) {
	bothModes(t, func(t *testing.T, inline string) {
		r := newStreamRig(t, streamSpec{AtMostOnce: true, Run: func(ctx context.Context, next func() script) (items, error) {
			time.Sleep(time.Second + ms)
			return play(ctx, next()), nil
		}}, "timeout.inline", inline, "timeout.limit", "1s")
		err := errOf(r.read(script{returns(1)}))
		assert.ErrorIs(t, err, timeout.ErrExceeded)
		assert.False(t, errors.Is(err, context.Canceled))
		st := r.Stats()
		assert.Equal(t, []int{1, 0, 0}, []int{int(st.Count(events.TimedOut)), st.Streams, st.InFlight})
	})
}

func TestWhatAStreamKeepsEndsWithIt(t *testing.T) {
	for _, endpoints := range [][]command.Endpoint[func() script]{{{Name: "a"}}, nil} {
		bubble(t, func(t *testing.T) {
			var kept []context.Context
			r := newStreamRig(t, streamSpec{Endpoints: endpoints, Run: func(ctx context.Context, next func() script) (items, error) {
				ctx, cancel := timeout.Keep(ctx)
				t.Cleanup(cancel)
				kept = append(kept, ctx)
				return play(ctx, next()), nil
			}}, "timeout.idle", "1s")
			read := func(ctx context.Context) error { return errOf(r.readUnder(ctx, script{returns(1), hangs})) }
			assert.ErrorIs(t, read(t.Context()), timeout.ErrExceeded)
			assert.ErrorIs(t, r.reg.Do(t.Context(), "outer", func(ctx context.Context) error {
				err := read(ctx)
				synctest.Wait()
				assert.False(t, slices.ContainsFunc(kept, func(ctx context.Context) bool { return ctx.Err() == nil }))
				return err
			}), timeout.ErrExceeded)
		})
	}
}

func TestStreamsWithHedgesAndEndpointsLeaveNothingBehind(t *testing.T) {
	const calls = 150
	for seed := range uint64(12) {
		bubble(t, func(t *testing.T) {
			var runs, opened, ranged, returned, discarded atomic.Int64
			s := streamSpec{
				Hedge: seed%4 != 3, AtMostOnce: seed%4 == 3,
				Quota:   func(context.Context, func() script) string { return "key" },
				Discard: func(func() script, items) { discarded.Add(1) },
			}
			if seed%3 != 0 {
				s.Endpoints = []command.Endpoint[func() script]{{Name: "a"}, {Name: "b"}, {Name: "c", Rank: 1}}
			}
			s.Run = func(ctx context.Context, _ func() script) (items, error) {
				dice := rand.New(rand.NewPCG(seed, uint64(runs.Add(1))))
				step := func() action {
					ends := []action{fails(errDown), throttles(20 * ms), returns(1), returns(1), returns(1), returns(1), returns(1)}
					waits := []func(time.Duration, action) action{within, after}
					return waits[dice.IntN(2)](time.Duration(dice.IntN(12))*10*ms, ends[dice.IntN(len(ends))])
				}
				_, err := step()(ctx)
				if err != nil {
					return nil, err
				}
				opened.Add(1)
				sequence := play(ctx, script{step(), step()})
				return func(yield func(int, error) bool) {
					ranged.Add(1)
					defer returned.Add(1)
					sequence(yield)
				}, nil
			}
			r := newStreamRig(t, s, "hedge.enabled", "on", "hedge.delay", "30ms", "hedge.max", "2", "retry.enabled", "on", "retry.budget", "0",
				"timeout.limit", "100ms", "timeout.idle", "100ms", "timeout.inline", strconv.FormatBool(seed%2 == 0), "bulkhead.limit", "4")
			together(calls, func(i int) {
				time.Sleep(time.Duration(i) * 40 * ms)
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+i%10)*50*ms)
				defer cancel()
				for _, err := range r.Execute(ctx, nil) {
					if err != nil || i%7 == 0 {
						break
					}
				}
			})
			time.Sleep(time.Minute)

			st := r.Stats()
			assert.EqualValues(t, calls, st.Calls, "seed %d", seed)
			assert.Positive(t, st.Succeeded, "seed %d", seed)
			assert.Equal(t, []int{0, 0, 0}, []int{st.InFlight, st.Streams, st.Abandoned}, "seed %d", seed)
			for _, e := range st.Endpoints {
				assert.Zero(t, e.InFlight, "seed %d", seed)
			}
			assert.Equal(t, opened.Load(), ranged.Load()+discarded.Load(), "seed %d", seed)
			assert.Equal(t, ranged.Load(), returned.Load(), "seed %d", seed)
		})
	}
}
