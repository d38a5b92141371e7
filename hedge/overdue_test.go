package hedge_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/route"
)

// A server says how long a run takes that comes at this time. It is called under a lock.
type server func(at time.Duration, random *rand.Rand) time.Duration

func hanging(share float64) server {
	return func(_ time.Duration, random *rand.Rand) time.Duration {
		if random.Float64() < share {
			return time.Hour
		}
		return 10 * ms
	}
}

func twoSpeeds(share float64, slow time.Duration) server {
	return func(_ time.Duration, random *rand.Rand) time.Duration {
		if random.Float64() < share {
			return slow
		}
		return 10 * ms
	}
}

func logNormal(median time.Duration, sigma float64) server {
	return func(_ time.Duration, random *rand.Rand) time.Duration {
		return time.Duration(float64(median) * math.Exp(sigma*random.NormFloat64()))
	}
}

// changing turns from one server into another after five seconds.
func changing(before, after server) server {
	return func(at time.Duration, random *rand.Rand) time.Duration {
		if at < 5*time.Second {
			return before(at, random)
		}
		return after(at, random)
	}
}

// pausing stops for two seconds in every ten.
func pausing(at time.Duration, random *rand.Rand) time.Duration {
	takes := logNormal(10*ms, 0.5)(at, random)
	if into := at % (10 * time.Second); into >= 8*time.Second {
		return 10*time.Second - into + takes
	}
	return takes
}

// queueing has two workers, and finishes work whose caller has gone.
func queueing(work server) server {
	free := make([]time.Duration, 2)
	return func(at time.Duration, random *rand.Rand) time.Duration {
		slices.Sort(free)
		free[0] = max(free[0], at) + work(at, random)
		return free[0] - at
	}
}

type traffic struct {
	workers int           // who wait for each answer
	every   time.Duration // or else the time between two calls
	lasts   time.Duration
}

type totals struct{ calls, successes, runs int }

func overdueHedger(t *testing.T) *hedge.Hedger {
	s := hedge.DefaultSettings()
	s.Overdue = hedge.All
	h, err := hedge.New(s)
	require.NoError(t, err)
	return h
}

// run makes calls with a deadline of 5s.
func (tr traffic) run(t *testing.T, s server) (got totals) {
	synctest.Test(t, func(t *testing.T) {
		h, random, start := overdueHedger(t), rand.New(rand.NewPCG(1, 2)), time.Now()
		var mu sync.Mutex
		call := func() {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			_, err := hedge.Do(ctx, h, hedge.Race[int]{Inline: true, Run: func(ctx context.Context, n int) (int, error) {
				mu.Lock()
				got.runs++
				takes := s(time.Since(start), random)
				mu.Unlock()
				return n, clock.Sleep(ctx, takes)
			}})
			mu.Lock()
			defer mu.Unlock()
			got.calls++
			if err == nil {
				got.successes++
			}
		}
		var wg sync.WaitGroup
		for range tr.workers {
			wg.Go(func() {
				for time.Since(start) < tr.lasts {
					call()
				}
			})
		}
		for ; tr.every > 0 && time.Since(start) < tr.lasts; time.Sleep(tr.every) {
			wg.Go(call)
		}
		wg.Wait()
	})
	return got
}

func TestRacingRescuesCallsThatHang(t *testing.T) {
	for _, c := range []struct {
		workers            int
		hang, rate, served float64
	}{{8, 0.01, 600, 0.999}, {8, 0.1, 210, 0.995}, {8, 0.3, 43, 0.98}, {1, 0.1, 210.0 / 8, 0.995}} {
		got := traffic{workers: c.workers, lasts: time.Minute}.run(t, hanging(c.hang))
		rate, served := float64(got.successes)/60, float64(got.successes)/float64(got.calls)
		t.Logf("%d workers, %v hang: %.0f a second, %.2f%% succeed", c.workers, c.hang, rate, 100*served)
		assert.GreaterOrEqual(t, rate, c.rate)
		assert.GreaterOrEqual(t, served, c.served)
	}
}

func TestRacingAddsLittleWhereNothingHangs(t *testing.T) {
	const s = time.Second
	eight, steady := traffic{workers: 8, lasts: 30 * s}, traffic{every: 5 * ms, lasts: 30 * s}
	for _, c := range []struct {
		name    string
		traffic traffic
		server  server
	}{
		{"a wide spread", eight, logNormal(50*ms, 1)},
		{"a heavy tail", steady, logNormal(20*ms, 1.5)},
		{"a lone worker", traffic{workers: 1, lasts: 300 * s}, logNormal(200*ms, 1)},
		{"calls of most of their time", traffic{workers: 50, lasts: 60 * s}, logNormal(3*s, 0.1)},
		{"1% are slow", eight, twoSpeeds(0.01, s)},
		{"3% are slow", eight, twoSpeeds(0.03, s)},
		{"10% become slow", eight, changing(hanging(0), twoSpeeds(0.1, 300*ms))},
		{"all become slow", steady, changing(hanging(0), logNormal(s, 0.5))},
		{"pauses", eight, pausing},
		{"pauses at a steady rate", steady, pausing},
		{"an overload", steady, queueing(changing(logNormal(5*ms, 0.5), logNormal(30*ms, 0.5)))},
		{"an overload by workers", traffic{workers: 100, lasts: 30 * s}, queueing(changing(logNormal(5*ms, 0.5), logNormal(80*ms, 0.5)))},
		{"all hang", steady, changing(hanging(0), hanging(1))},
	} {
		got := c.traffic.run(t, c.server)
		more := float64(got.runs-got.calls) / float64(got.calls)
		t.Logf("%s: %.2f%% more: %+v", c.name, 100*more, got)
		assert.LessOrEqual(t, more, 0.02, c.name)
	}
}

// starts returns when each run of a call starts, if all hang for a minute.
func starts(ctx context.Context, h *hedge.Hedger, admit func() bool) (at []time.Duration) {
	began, started := time.Now(), make(chan time.Duration, 10)
	_, _ = hedge.Do(ctx, h, hedge.Race[int]{Admit: admit, Run: func(ctx context.Context, n int) (int, error) {
		started <- time.Since(began)
		return n, clock.Sleep(ctx, time.Minute)
	}})
	synctest.Wait()
	for len(started) > 0 {
		at = append(at, <-started)
	}
	return at
}

func warm(ctx context.Context, h *hedge.Hedger) *hedge.Hedger {
	for range 100 {
		_, _ = hedge.Do(ctx, h, hedge.Race[int]{Run: func(ctx context.Context, n int) (int, error) { return n, clock.Sleep(ctx, ms) }})
	}
	return h
}

func TestWhenFurtherRunsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		assert.Equal(t, []time.Duration{0, 100 * ms, 500 * ms, 2100 * ms}, starts(ctx, warm(ctx, overdueHedger(t)), nil))
		assert.Equal(t, []time.Duration{0, 10 * time.Second, 20 * time.Second, 30 * time.Second}, starts(ctx, overdueHedger(t), nil), "with no history")

		short, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		assert.Equal(t, []time.Duration{0, 2500 * ms}, starts(short, overdueHedger(t), nil))

		asked := 0
		late := starts(ctx, warm(ctx, overdueHedger(t)), func() bool { asked++; return asked == 2 })
		assert.Equal(t, []time.Duration{0, 200 * ms}, late, "a refusal is not final")
		assert.Less(t, asked, 20)

		h := warm(ctx, overdueHedger(t))
		time.AfterFunc(200*ms, func() { _ = h.Configure(hedge.Settings{Quantile: 1, Max: 1, Overdue: hedge.Off}) })
		assert.Equal(t, []time.Duration{0, 100 * ms}, starts(ctx, h, nil), "it stops for calls under way too")
	})
}

func TestOnlyReadsAreDueByDefaultAndAskingAllocatesNothing(t *testing.T) {
	var h hedge.Hedger
	require.NoError(t, h.Configure(hedge.DefaultSettings()))
	call := hedge.Call{Route: new(route.History), Host: new(hedge.Host), Began: time.Second, Deadline: 5 * time.Second}
	assert.Equal(t, clock.Never, h.Due(&call))
	call.Read = true
	assert.Equal(t, 3*time.Second, h.Due(&call))
	assert.Zero(t, testing.AllocsPerRun(100, func() { h.Due(&call); h.Record(ms) }))
}

func TestARunThatHasBegunIsRacedAndTheHostSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, c := overdueHedger(t), clock.New()
		call := hedge.Call{Route: new(route.History), Host: new(hedge.Host), Deadline: clock.Never}
		for range 100 {
			call.Route.Record(0, 80*ms)
		}
		time.Sleep(h.Due(&call))
		winner, err := hedge.Do(t.Context(), h, hedge.Race[int]{Inline: true, Call: &call, Now: c.Now, Run: func(ctx context.Context, n int) (int, error) {
			return n, clock.Sleep(ctx, []time.Duration{time.Hour, 0}[n])
		}})
		require.NoError(t, err)
		assert.Equal(t, 1, winner)
		assert.Equal(t, hedge.Stats{
			Reason:   "a call had no answer after 160 ms, and such calls had taken at most 80 ms, so it was sent once more",
			ReasonAt: time.Now(),
		}, call.Host.Stats())
	})
}

func TestARaceInWhichOneRunRanIsNotReportedAsNotRun(t *testing.T) {
	rejected := errs.MarkNotRun(errors.New("rejected"), true)
	for first, want := range map[error]bool{errors.New("lost"): false, rejected: true} {
		synctest.Test(t, func(t *testing.T) {
			_, err := hedge.Do(t.Context(), newHedger(t, 2*ms), hedge.Race[int]{Run: func(_ context.Context, n int) (int, error) {
				time.Sleep(3 * ms)
				return n, []error{first, rejected}[n]
			}})
			assert.ErrorIs(t, err, rejected)
			assert.Equal(t, want, errs.NotRun(err))
		})
	}
}
