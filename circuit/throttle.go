package circuit

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/priority"
	"github.com/resilient/resilient/internal/rolling"
)

// throttle sheds calls in Throttle mode. The breaker's lock guards all but shedding.
type throttle struct {
	shedding atomic.Bool

	lowShare    float64 // of recent callers, those of Low priority
	*experiment         // nil until it first sheds
}

// An experiment counts what is shed, and finds out whether that helps.
type experiment struct {
	shedCalls rolling.Window[[1]int64]

	first, current reading // the first reading since shedding began, and the one under way
	restUntil      time.Duration
	restingAt      float64 // the share of calls that succeeded when the rest began
}

// A reading is what became of the calls in a stretch of time.
type reading struct {
	began                 time.Duration
	offered, sent, served float64
}

// share returns the share of calls to shed, so that the dependency is sent what
// it has lately served plus the margin.
func (t *throttle) share(r *rules, sum counts, now time.Duration) (share float64) {
	offered, served := sum[calls], float64(sum[calls]-sum[failures])
	if t.experiment != nil {
		t.shedCalls.Advance(now, r.Window)
		offered += t.shedCalls.Sum()[0]
	}
	resting := t.experiment != nil && now < t.restUntil && served >= muchWorse*t.restingAt*float64(sum[calls])
	if r.throttle && offered >= int64(r.MinCalls) && !resting {
		share = min(max(1-served*(1+r.ThrottleMargin)/float64(offered), 0), maxShed)
	}
	switch {
	case share == 0 && t.experiment != nil:
		t.first, t.current = reading{}, reading{}
	case share > 0 && t.experiment == nil:
		t.experiment = new(experiment)
		t.shedCalls.Advance(now, r.Window)
	}
	t.shedding.Store(share > 0)
	return share
}

func (t *throttle) reset() {
	t.shedding.Store(false)
	t.experiment = nil
}

// shed decides on one call. The share is taken from Low callers first.
func (t *throttle) shed(share float64, p priority.Priority) bool {
	t.current.offered++
	t.lowShare -= t.lowShare / priorityMemory
	if p == priority.Low {
		t.lowShare += 1.0 / priorityMemory
		return rand.Float64() < share/t.lowShare
	}
	return rand.Float64()*(1-t.lowShare) < share-t.lowShare
}

// count takes the outcome of a call. If sending a quarter less has not made
// calls succeed more often, the failures do not come from load. Shedding then
// only throws successes away, so it stops for a while, or until things get much worse.
func (t *throttle) count(r *rules, failed bool, now time.Duration) {
	if !t.shedding.Load() {
		return
	}
	if t.current.sent == 0 {
		t.current.began = now
	}
	t.current.sent++
	if !failed {
		t.current.served++
	}
	if t.current.served < readingSuccesses || now-t.current.began < r.Window/readingsInWindow {
		return
	}
	first, latest := t.first, t.current
	t.current = reading{}
	switch {
	case first.served == 0:
		t.first = latest
	case latest.sent/latest.offered < clearlyLess*first.sent/first.offered && latest.served/latest.sent < clearlyBetter*first.served/first.sent:
		t.restUntil, t.restingAt = clock.Add(now, restWindows*min(r.Window, time.Hour)), first.served/first.sent
	}
}
