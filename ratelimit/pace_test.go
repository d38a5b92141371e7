package ratelimit_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/ratelimit"
)

const ms = time.Millisecond

// A sink decides whether to accept a request that comes at this time. It is called under a lock.
type sink func(at time.Duration) bool

func tokenBucket(rate, burst float64) sink {
	tokens, last := burst, time.Duration(0)
	return func(at time.Duration) bool {
		tokens, last = min(tokens+(at-last).Seconds()*rate, burst), at
		if tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

func fixedWindow(calls int, window time.Duration) sink {
	counts := make(map[time.Duration]int)
	return func(at time.Duration) bool {
		counts[at/window]++
		return counts[at/window] <= calls
	}
}

func atRandom(share float64) sink {
	random := rand.New(rand.NewPCG(1, 2))
	return func(time.Duration) bool { return random.Float64() >= share }
}

func between(from, to time.Duration, during, otherwise sink) sink {
	return func(at time.Duration) bool {
		if at >= from && at < to {
			return during(at)
		}
		return otherwise(at)
	}
}

func always(time.Duration) bool { return true }
func never(time.Duration) bool  { return false }

// load is callers of a sink: workers who wait for each answer, or else calls at a steady rate.
type load struct {
	workers  int
	rate     float64
	lasts    time.Duration
	deadline time.Duration // of each call; 0 means none
	answer   time.Duration // how long throttling takes
	work     time.Duration // how much longer an accepted call takes
}

type tally struct {
	sent, accepted, refused int
	longestWait             time.Duration
}

// run puts the load on a sink, through quotas or bare.
func (l load) run(t *testing.T, s sink, paced bool) (got tally) {
	synctest.Test(t, func(t *testing.T) {
		var (
			q     ratelimit.Quotas
			mu    sync.Mutex
			wg    sync.WaitGroup
			start = time.Now()
		)
		random := rand.New(rand.NewPCG(3, 4))
		call := func() {
			began := time.Now()
			pass, err := q.Wait(t.Context(), "key", cmp.Or(l.deadline, clock.Never))
			mu.Lock()
			got.longestWait = max(got.longestWait, time.Since(began))
			if err != nil {
				assert.ErrorIs(t, err, ratelimit.ErrLimited)
				got.refused++
			}
			if err != nil || l.workers > 0 && time.Since(start) >= l.lasts {
				mu.Unlock()
				return
			}
			got.sent++
			accepted, takes := s(time.Since(start)), l.answer/2+time.Duration(random.Int64N(int64(l.answer)))
			if accepted {
				got.accepted++
				takes += l.work
			}
			mu.Unlock()
			time.Sleep(takes)
			if !accepted && paced {
				q.Throttled("key", pass)
			}
		}
		for range l.workers {
			wg.Go(func() {
				for time.Since(start) < l.lasts {
					call()
				}
			})
		}
		for ; l.rate > 0 && time.Since(start) < l.lasts; time.Sleep(time.Duration(float64(time.Second) / l.rate)) {
			wg.Go(call)
		}
		wg.Wait()
	})
	return got
}

func TestPaceUsesTheAcceptedRateWithFewThrottledCalls(t *testing.T) {
	twenty := load{workers: 20, lasts: time.Minute, answer: 20 * ms}
	with := func(change func(*load)) load {
		l := twenty
		change(&l)
		return l
	}
	for _, c := range []struct {
		name string
		rate float64
		sink sink
		load load
	}{
		{"10 a second", 10, tokenBucket(10, 10), twenty},
		{"quick answers", 10, tokenBucket(10, 10), with(func(l *load) { l.answer = ms })},
		{"slow answers", 10, tokenBucket(10, 10), with(func(l *load) { l.answer = 130 * ms })},
		{"slow work", 10, tokenBucket(10, 10), with(func(l *load) { l.work = time.Second })},
		{"a deadline", 10, tokenBucket(10, 10), with(func(l *load) { l.deadline = 5 * time.Second })},
		{"a small burst", 10, tokenBucket(10, 2), twenty},
		{"a large burst", 10, tokenBucket(10, 600), twenty},
		{"1 a second", 1, tokenBucket(1, 5), with(func(l *load) { l.lasts = 10 * time.Minute })},
		{"100 a second", 100, tokenBucket(100, 100), twenty},
		{"1000 a second", 1000, tokenBucket(1000, 100), with(func(l *load) { l.workers, l.lasts = 100, 20*time.Second })},
		{"counted by the second", 10, fixedWindow(10, time.Second), twenty},
		{"100 counted by the second", 100, fixedWindow(100, time.Second), twenty},
		{"more than can be served", 10, tokenBucket(10, 10), with(func(l *load) { l.workers, l.rate, l.deadline = 0, 50, 5*time.Second })},
		{"200 workers", 10, tokenBucket(10, 10), with(func(l *load) { l.workers, l.deadline, l.lasts = 200, 5*time.Second, 5*time.Minute })},
		{"a limit that rises", 55, between(0, time.Minute, tokenBucket(10, 10), tokenBucket(100, 100)), with(func(l *load) { l.lasts *= 2 })},
		{"a limit that falls", 55, between(0, time.Minute, tokenBucket(100, 100), tokenBucket(10, 10)), with(func(l *load) { l.lasts *= 2 })},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := c.load.run(t, c.sink, true)
			used, cost := float64(got.accepted)/(c.rate*c.load.lasts.Seconds()), float64(got.sent)/float64(got.accepted)
			t.Logf("%.0f%% of the rate used, %.2f sent for each accepted: %+v", 100*used, cost, got)
			assert.GreaterOrEqual(t, used, 0.9)
			assert.LessOrEqual(t, cost, 1.3)
		})
	}
}

// The manual names these two as falling short of the others.
func TestPaceUnderLimitsWithNoBurstOrALongWindow(t *testing.T) {
	l := load{workers: 20, lasts: time.Minute, answer: 20 * ms}
	got := l.run(t, tokenBucket(10, 1), true)
	t.Logf("no burst: %+v", got)
	assert.Greater(t, got.accepted, 480)
	assert.Less(t, got.sent, got.accepted*13/10)

	bare, got := l.run(t, fixedWindow(100, 10*time.Second), false), l.run(t, fixedWindow(100, 10*time.Second), true)
	t.Logf("a long window: %+v, bare %+v", got, bare)
	assert.Equal(t, bare.accepted, got.accepted)
	assert.LessOrEqual(t, got.sent, bare.sent)
}

func TestPaceLosesNothingWhereSlowingDownDoesNotHelp(t *testing.T) {
	sinks := map[string]func() sink{
		"1% at random":  func() sink { return atRandom(0.01) },
		"10% at random": func() sink { return atRandom(0.1) },
		"20% at random": func() sink { return atRandom(0.2) },
		"30% at random": func() sink { return atRandom(0.3) },
		"50% at random": func() sink { return atRandom(0.5) },
		"90% at random": func() sink { return atRandom(0.9) },
		"all for 100ms": func() sink { return between(time.Second, 1100*ms, never, always) },
		"all for 3s":    func() sink { return between(time.Second, 4*time.Second, never, always) },
		"all for 8s":    func() sink { return between(time.Second, 9*time.Second, never, always) },
		"all for 20s":   func() sink { return between(time.Second, 21*time.Second, never, always) },
	}
	loads := map[string]load{
		"10 a second":  {rate: 10, lasts: 10 * time.Minute, deadline: 5 * time.Second, answer: 20 * ms},
		"200 a second": {rate: 200, lasts: time.Minute, deadline: 5 * time.Second, answer: 20 * ms},
		"8 workers":    {workers: 8, lasts: time.Minute, deadline: 5 * time.Second, answer: 40 * ms},
	}
	for name, sink := range sinks {
		for callers, l := range loads {
			t.Run(name+", "+callers, func(t *testing.T) {
				bare, got := l.run(t, sink(), false), l.run(t, sink(), true)
				t.Logf("%.1f%% of bare: %+v", 100*float64(got.accepted)/float64(bare.accepted), got)
				least := 0.99
				if l.workers > 0 { // they lose no call, but the time of one trial
					least = 1 - 8/l.lasts.Seconds()
				}
				assert.GreaterOrEqual(t, float64(got.accepted), least*float64(bare.accepted))
			})
		}
	}
}

func TestLastingThrottlingStaysAnError(t *testing.T) {
	for _, workers := range []int{1, 20, 200} {
		l := load{workers: workers, lasts: time.Minute, answer: 100 * ms}
		bare, got := l.run(t, never, false), l.run(t, never, true)
		t.Logf("%+v, bare %+v", got, bare)
		assert.Zero(t, got.refused)
		assert.Less(t, got.longestWait, 15*time.Second)
		assert.Greater(t, got.sent, bare.sent*3/4)
	}
}

// throttleUntilPaced has every call on a quota throttled until it is paced.
func throttleUntilPaced(t *testing.T, q *ratelimit.Quotas, name string) {
	for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(ms) {
		pass, err := q.Wait(t.Context(), name, time.Minute)
		require.NoError(t, err)
		q.Throttled(name, pass)
	}
	require.Positive(t, q.Left(name))
}

func TestOneQuotaNeverSlowsAnotherAndAPaceEndsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q ratelimit.Quotas
		require.True(t, q.Idle())
		began := time.Now()
		throttleUntilPaced(t, &q, "sk-secret")
		for range 1000 {
			_, err := q.Wait(t.Context(), "other", 0)
			require.NoError(t, err)
		}
		_, err := q.Wait(t.Context(), "sk-secret", 0)
		assert.ErrorIs(t, err, ratelimit.ErrLimited)

		st := q.Stats()
		assert.Equal(t, 1, st.Paced)
		assert.InDelta(t, 2, st.Pace, 1)
		assert.Contains(t, st.Reason, "throttled 100% of the calls")
		assert.WithinDuration(t, began, st.ReasonAt, 100*ms)

		time.Sleep(30 * time.Second)
		assert.Zero(t, q.Stats())
		assert.Zero(t, q.Left("other"))
		assert.True(t, q.Idle())
	})
}

func TestWaitForATurnEndsWithItsContextOrAClear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q ratelimit.Quotas
		throttleUntilPaced(t, &q, "key")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(ms, cancel)
		_, err := q.Wait(ctx, "key", time.Minute)
		assert.ErrorIs(t, err, context.Canceled)

		began := time.Now()
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				_, err := q.Wait(t.Context(), "key", time.Minute)
				assert.NoError(t, err)
			})
		}
		synctest.Wait()
		q.Clear()
		wg.Wait()
		assert.LessOrEqual(t, time.Since(began), 100*ms)
	})
}

func TestQuotasAreBoundedWhateverTheNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q ratelimit.Quotas
		for i := range 15_000 {
			q.Pause(strconv.Itoa(i), time.Hour)
		}
		assert.Equal(t, 10_000, q.Stats().Paused)
		assert.Equal(t, 5*time.Minute, q.Left("14999"))
	})
}
