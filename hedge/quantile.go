package hedge

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

const (
	remembered = 512 // latencies that the quantile is taken from
	refresh    = 32  // new ones before the first taking, and between two until the ring is full
	surprises  = 64  // latencies above the quantile after which it is taken ahead of time
)

// quantile follows a quantile of the latest latencies, and takes no lock. It sorts them
// seldom, because that is expensive.
type quantile struct {
	value  atomic.Int64 // 0 until there are enough latencies
	seen   atomic.Int64
	above  atomic.Int64 // latencies above value since it was taken
	recent [remembered]atomic.Int64
}

func (q *quantile) get() time.Duration { return cmp.Or(time.Duration(q.value.Load()), clock.Never) }

func (q *quantile) add(took time.Duration, share float64) {
	n := q.seen.Add(1)
	q.recent[(n-1)%remembered].Store(int64(took))
	if n%remembered == 0 || n < remembered && n%refresh == 0 || took >= q.get() && q.above.Add(1) == surprises {
		q.take(share)
	}
}

func (q *quantile) take(share float64) {
	var buffer [remembered]int64
	sorted := buffer[:min(q.seen.Load(), remembered)]
	if len(sorted) < refresh {
		return
	}
	for i := range sorted {
		sorted[i] = q.recent[i].Load()
	}
	slices.Sort(sorted)
	q.above.Store(0)
	// One more nanosecond, so that a run that takes exactly this long is not hedged.
	q.value.Store(sorted[min(int(share*float64(len(sorted))), len(sorted)-1)] + 1)
}
