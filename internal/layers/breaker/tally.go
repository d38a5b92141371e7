package breaker

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/rolling"
)

// counts are the counters of a tally's window.
type counts [3]int64

const (
	calls = iota
	failures
	slowCalls
)

// tally counts the outcomes of a closed circuit. All but quiet need the
// breaker's lock.
//
// Invariant: before quietUntil the window does not move and no number of quick
// successes can open the circuit or end the streak. They are therefore only
// counted in the pulse, and collected before anything reads the window.
type tally struct {
	quietUntil atomic.Int64

	window    rolling.Window[counts]
	streak    int32  // failures in a row
	collected uint32 // of the pulse's successes
	successes int64  // ever
}

// quiet reports whether a quick success needs no lock.
func (t *tally) quiet(now time.Duration) bool { return int64(now) < t.quietUntil.Load() }

func (t *tally) advance(r *rules, p *pulse, now time.Duration) {
	t.quietUntil.Store(0)
	if n := int32(p.successes() - t.collected); n > 0 {
		t.collected += uint32(n)
		t.successes += int64(n)
		t.window.Add(counts{calls: int64(n)})
	}
	t.window.Advance(now, r.Window)
}

func (t *tally) add(failed, slow bool) {
	c := counts{calls: 1}
	if failed {
		c[failures] = 1
		t.streak = min(t.streak, math.MaxInt32-1) + 1
	} else {
		t.streak = 0
		t.successes++
	}
	if slow {
		c[slowCalls] = 1
	}
	t.window.Add(c)
}

// reached reports whether the counter has reached a share of the window that the
// user gave, or would if successes filled the window up to MinCalls.
func (t *tally) reached(r *rules, counter int, share float64) bool {
	sum := t.window.Sum()
	return share > 0 && float64(sum[counter])/float64(max(sum[calls], int64(r.MinCalls))) >= share
}

// verdict returns why the numbers that the user gave open the circuit, or "".
// It also says until when successes may be counted without the lock.
func (t *tally) verdict(r *rules) (reason string, quietUntil time.Duration) {
	sum := t.window.Sum()
	failing, slow := t.reached(r, failures, r.FailureRate), r.SlowCall > 0 && t.reached(r, slowCalls, r.SlowRate)
	if t.streak == 0 && !failing && !slow {
		return "", t.window.Until()
	}
	switch few := sum[calls] < int64(r.MinCalls); {
	case r.throttle:
	case few && r.FailureRate > 0 && int(t.streak) >= r.MinCalls:
		return streakReason(int(t.streak)), 0
	case !few && failing:
		return failuresReason(sum, r), 0
	case !few && slow:
		return slowReason(sum, r), 0
	}
	return "", 0
}

func (t *tally) reset(p *pulse) {
	t.quietUntil.Store(0)
	t.window, t.streak, t.collected = rolling.Window[counts]{}, 0, p.successes()
}
