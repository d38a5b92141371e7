package breaker

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/rolling"
)

// counts are the counters of a tally's window.
type counts [4]int64

const (
	calls = iota
	failures
	slowCalls
	shedCalls
)

// maxShed leaves enough calls to notice a recovery.
const maxShed = 0.95

// tally counts the outcomes of a closed circuit. All but addQuietly need the
// breaker's lock.
//
// Invariant: before quietUntil the window does not move and no number of quick
// successes can open the circuit or end a run of failures, so they are only
// counted, in pending, which is added to the window before anything reads it.
type tally struct {
	quietUntil atomic.Int64
	pending    atomic.Int64
	shedding   atomic.Bool

	window rolling.Window[counts]
	streak int // failures in a row
}

// addQuietly counts a quick success if that needs no lock.
func (t *tally) addQuietly(now time.Duration) bool {
	if int64(now) >= t.quietUntil.Load() {
		return false
	}
	t.pending.Add(1)
	return true
}

func (t *tally) advance(r *rules, now time.Duration) {
	t.quietUntil.Store(0)
	t.window.Add(counts{calls: t.pending.Swap(0)})
	t.window.Advance(now, r.Window)
}

// add counts an outcome and reports whether the circuit should open.
func (t *tally) add(r *rules, failed, slow bool, now time.Duration) bool {
	t.advance(r, now)
	c := counts{calls: 1}
	if failed {
		c[failures] = 1
		t.streak++
	} else {
		t.streak = 0
	}
	if slow {
		c[slowCalls] = 1
	}
	t.window.Add(c)

	sum := t.window.Sum()
	judged := float64(max(sum[calls], int64(r.MinCalls)))
	bad := float64(sum[failures])/judged >= r.FailureRate || r.SlowCall > 0 && float64(sum[slowCalls])/judged >= r.SlowRate
	if t.share(r) == 0 && t.streak == 0 && !bad {
		t.quietUntil.Store(int64(t.window.Until()))
	}
	switch {
	case r.throttle:
		return false
	case sum[calls] < int64(r.MinCalls):
		return t.streak >= r.MinCalls
	}
	return bad
}

// share returns the share of calls to shed, so that the dependency is sent what
// it has lately served plus the margin.
func (t *tally) share(r *rules) (share float64) {
	sum := t.window.Sum()
	if offered := sum[calls] + sum[shedCalls]; r.throttle && offered >= int64(r.MinCalls) {
		served := float64(sum[calls] - sum[failures])
		share = min(max(1-served*(1+r.ThrottleMargin)/float64(offered), 0), maxShed)
	}
	t.shedding.Store(share > 0)
	return share
}

// shed decides on one call, and counts it if it is shed.
func (t *tally) shed(r *rules, now time.Duration) bool {
	t.advance(r, now)
	if rand.Float64() >= t.share(r) {
		return false
	}
	t.window.Add(counts{shedCalls: 1})
	return true
}

func (t *tally) stats(r *rules, now time.Duration) Stats {
	t.advance(r, now)
	sum := t.window.Sum()
	return Stats{Calls: int(sum[calls]), Failures: int(sum[failures]), Slow: int(sum[slowCalls]), Shedding: t.share(r)}
}

func (t *tally) reset() {
	t.quietUntil.Store(0)
	t.pending.Store(0)
	t.shedding.Store(false)
	t.window, t.streak = rolling.Window[counts]{}, 0
}
