package circuit

import "github.com/resilient/resilient/internal/rolling"

// counts are the counters of a tally's window.
type counts [3]int64

const (
	calls = iota
	failures
	slowCalls
)

// tally counts the outcomes of a closed circuit, and judges them by the numbers
// that the user gave. The breaker's lock guards it.
type tally struct {
	window rolling.Window[counts]
}

func (t *tally) add(failed, slow bool) {
	c := counts{calls: 1}
	if failed {
		c[failures] = 1
	}
	if slow {
		c[slowCalls] = 1
	}
	t.window.Add(c)
}

// reached reports which of the user's rates the window has reached, or would if
// successes filled it up to MinCalls.
func (t *tally) reached(r *rules) (failing, slow bool) {
	sum := t.window.Sum()
	all := float64(max(sum[calls], int64(r.MinCalls)))
	return r.FailureRate > 0 && float64(sum[failures])/all >= r.FailureRate,
		r.SlowCall > 0 && float64(sum[slowCalls])/all >= r.SlowRate
}

// verdict returns why the user's numbers open the circuit after a run of that
// many failures, or "".
func (t *tally) verdict(r *rules, run int) string {
	sum := t.window.Sum()
	failing, slow := t.reached(r)
	switch few := sum[calls] < int64(r.MinCalls); {
	case r.throttle:
	case few && r.FailureRate > 0 && run >= r.MinCalls:
		return streakReason(run)
	case !few && failing:
		return failuresReason(sum, r)
	case !few && slow:
		return slowReason(sum, r)
	}
	return ""
}
