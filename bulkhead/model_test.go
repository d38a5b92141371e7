package bulkhead

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/testutil/seeded"
)

// line is the plain model of a dependency: workers who serve calls in order.
type line struct {
	freeAt []time.Duration // of each worker
	work   time.Duration
}

// serve returns how long a call takes that is sent now.
func (l *line) serve(now time.Duration) time.Duration {
	next := &l.freeAt[slices.Index(l.freeAt, slices.Min(l.freeAt))]
	*next = max(*next, now) + l.work
	return *next - now
}

// A fate is what became of one caller.
type fate struct {
	came, waited, took time.Duration
	sent, succeeded    bool
}

// callThrough makes a call at each time, under the default settings.
func callThrough(l line, times []time.Duration, budget time.Duration) (fates []fate, changes []Change, last Stats) {
	var (
		mu      sync.Mutex
		callers sync.WaitGroup
		began   = time.Now()
	)
	b, _ := NewWith(DefaultSettings(), Options{OnChange: func(c Change) { changes = append(changes, c) }})
	fates = make([]fate, len(times))
	for i, at := range times {
		time.Sleep(at - time.Since(began))
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), budget)
			defer cancel()
			f := &fates[i]
			_, err := Do(ctx, b, func(ctx context.Context) (int, error) {
				mu.Lock()
				f.sent, f.waited = true, time.Since(began)-at
				took := l.serve(time.Since(began))
				mu.Unlock()
				select {
				case <-time.After(took):
					return 0, nil
				case <-ctx.Done():
					return 0, ctx.Err()
				}
			})
			f.came, f.took, f.succeeded = at, time.Since(began)-at, err == nil
		})
	}
	callers.Wait()
	time.Sleep(time.Hour)
	last = b.Stats()
	return fates, changes, last
}

// Whatever the load does, a caller notices nothing while bare callers have time to
// spare, and is refused only after one of them has nearly failed.
func TestTheLimitActsOnlyWhenABareCallerWouldBeLate(t *testing.T) {
	seeded.Check(t, func(rt *rapid.T) {
		budget := time.Duration(rapid.IntRange(1, 600).Draw(rt, "budget")) * 500 * time.Millisecond
		workers := rapid.IntRange(1, 4).Draw(rt, "workers")
		work := budget / time.Duration(rapid.IntRange(10, 30).Draw(rt, "calls in a budget"))
		var times []time.Duration
		at := time.Duration(0)
		for _, load := range append([]float64{0.5}, rapid.SliceOfN(rapid.Float64Range(0.2, 4), 1, 4).Draw(rt, "loads")...) {
			for end := at + budget; at < end; at += time.Duration(float64(work) / float64(workers) / load) {
				times = append(times, at)
			}
		}

		var (
			fates   []fate
			changes []Change
			last    Stats
		)
		synctest.Test(t, func(*testing.T) {
			fates, changes, last = callThrough(line{make([]time.Duration, workers), work}, times, budget)
		})

		bare := line{make([]time.Duration, workers), work}
		slowestBy := make([]time.Duration, len(times)) // of the bare callers up to each
		for i, at := range times {
			slowestBy[i] = max(bare.serve(at), slowestBy[max(i-1, 0)])
		}
		for i, f := range fates {
			ended, _ := slices.BinarySearch(times, f.came+f.took)
			require.LessOrEqual(rt, f.took, budget, "call %d", i)
			if slowestBy[i] < budget/3 {
				require.Zero(rt, f.waited, "call %d", i)
			}
			if slowestBy[min(ended, len(times)-1)] < budget*3/4 {
				require.True(rt, f.succeeded, "call %d: %+v", i, f)
			}
		}
		for i, c := range changes {
			require.Equal(rt, i%2 == 0, c.Lowered, "changes alternate")
		}
		require.Zero(rt, last.InFlight+last.Queued)
		require.False(rt, last.Limited)
	})
}

// A walk gives a state, and its twin, any events.
type walk struct {
	s, twin state
	g       gauges
	running []sample // as each call was sent
}

func (w *walk) step(k kind, gap float64) {
	w.g.now += gap
	x := sample{gauges: w.g, wall: 1e9 + w.g.now, event: event{kind: k, budget: 5}}
	if k >= answered && len(w.running) > 0 {
		sent := w.running[0]
		x.event.mark, x.event.limit = mark{sent.taken, w.g.now - sent.now}, sent.event.limit
		x.event.spent, w.running = x.event.took, w.running[1:]
		if k == answered {
			x.answers, x.sum, x.newest = 1, x.event.took+instant, x.event.mark
		}
	}
	w.s.step(x)
	w.twin.step(x)
	w.g.running = float64(len(w.running))
}

func (w *walk) send() {
	w.g.taken, w.g.running = w.g.taken+1, w.g.running+1
	sent := sample{gauges: w.g}
	if w.s.stage == shedding {
		sent.event.limit = w.s.limit()
	}
	w.running = append(w.running, sent)
}

// ask returns the verdict on a new caller, and checks it and the limit.
func (w *walk) ask(t *rapid.T) verdict {
	s, now := &w.s, w.g.now
	v := s.decide(caller{came: now, allowed: 5, leaveAt: endless, first: true, room: Ceiling}, w.g, true)
	inTime := v.until > now && v.until <= now+5
	if s.stage == watching && v.action != send || v.action == wait && !inTime {
		t.Fatalf("in stage %d at %v, the verdict is %+v", s.stage, now, v)
	}
	if inRange := s.stage != shedding || s.limit() >= 1 && s.limit() <= Ceiling; !inRange {
		t.Fatalf("the limit is %v", s.limit())
	}
	return v
}

// Calls end in any order and at any time, and no figure may leave its range.
func TestAnyEventsKeepTheLimitInRange(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var w walk
		for range 40 {
			kind, gap := kind(rapid.IntRange(0, int(gaveUp)).Draw(t, "kind")), rapid.SampledFrom([]float64{0, 0.001, 0.05, 0.5}).Draw(t, "gap")
			for range rapid.IntRange(1, 40).Draw(t, "times") {
				w.step(kind, gap)
				if v := w.ask(t); kind == arrived && v.action == send {
					w.send()
				}
			}
		}
		require.Equal(t, w.s, w.twin, "a step depends on the state and the sample alone")
	})
}

func TestAHealthyCallTakesNoLockAndNoAllocation(t *testing.T) {
	b, err := New(DefaultSettings())
	require.NoError(t, err)
	var now time.Duration
	call := func() {
		p, _ := b.Admit(t.Context(), now, now+5*time.Second)
		now += 10 * time.Millisecond
		p.Report(t.Context(), Succeeded, now)
		p.Release()
	}
	assert.Zero(t, testing.AllocsPerRun(1000, call))

	b.mu.Lock()
	defer b.mu.Unlock()
	for range 1000 {
		call() // it would wait here for good
	}
}
