package circuit

import (
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/refusal"
)

// pulse is all that a healthy call writes. It needs no lock.
//
// Invariant: before quietUntil the window does not move, and no number of quick
// successes can open the circuit or end a run of failures. They are therefore
// only counted here, and collected under the lock before anything is decided. One
// that races with a collection is left for the next.
type pulse struct {
	quietUntil           atomic.Int64
	successes, firstData atomic.Int64 // since the last collection
	latest               atomic.Int64 // the time of the latest of either, to within grain
	delay                refusal.Delay
}

// add counts an answer in one of the two counters, unless it needs the lock.
func (p *pulse) add(counter *atomic.Int64, now time.Duration) bool {
	if int64(now) >= p.quietUntil.Load() {
		return false
	}
	if int64(now)-p.latest.Load() >= int64(grain) {
		p.latest.Store(int64(now))
	}
	counter.Add(1)
	return true
}

// collect empties the counters, and ends the quiet time.
func (p *pulse) collect() (successes, firstData int64, latest time.Duration) {
	p.quietUntil.Store(0)
	return p.successes.Swap(0), p.firstData.Swap(0), time.Duration(p.latest.Load())
}
