package bulkhead

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// stepSamples is the fewest samples in a step.
	stepSamples = 4
	// longestSample keeps the sum of a step within its bits.
	longestSample = time.Hour
	// Of successes quicker than quick, one in quickStride stands for the rest. No
	// queue makes a call that quick, and counting it would be a share of its cost.
	quick       = 20 * time.Microsecond
	quickStride = 16
	sumBits     = 44
)

// meter gathers the samples of one step while no learned limit is in force. It
// is all that a healthy call touches, and needs no lock. A sample that races with
// collect may be split between two steps, which changes no decision.
type meter struct {
	successes atomic.Uint64 // their number, above their sum in microseconds
	timeouts  atomic.Int64
	fastest   atomic.Int64 // of either kind, plus one; 0 if there is none
	dueAt     atomic.Int64
}

// A batch is what a meter gathered.
type batch struct {
	successes, timeouts int64
	sum, fastest        time.Duration
}

func (b batch) mean() time.Duration { return b.sum / time.Duration(max(b.successes, 1)) }

// weight returns for how many calls a sample stands. The clock's reading, well
// stirred, picks the quick ones that count.
func (s sample) weight() uint64 {
	switch {
	case s.Took >= quick || s.TimedOut:
		return 1
	case uint64(s.Now)*0x9e3779b97f4a7c15 < math.MaxUint64/quickStride:
		return quickStride
	}
	return 0
}

// add counts a sample, and reports whether the step is due to end.
func (m *meter) add(s sample) bool {
	if fastest := m.fastest.Load(); fastest == 0 || int64(s.Took) < fastest-1 {
		m.fastest.Store(int64(s.Took) + 1)
	}
	if s.TimedOut {
		m.timeouts.Add(1)
	} else {
		m.successes.Add(s.weight() * (1<<sumBits | uint64(min(max(s.Took, 0), longestSample)/time.Microsecond)))
	}
	return m.due(s.Now)
}

func (m *meter) due(now time.Duration) bool {
	return int64(now) >= m.dueAt.Load() && int64(m.successes.Load()>>sumBits)+m.timeouts.Load() >= stepSamples
}

func (m *meter) schedule(at time.Duration) { m.dueAt.Store(int64(at)) }

// collect returns the samples and starts anew.
func (m *meter) collect() batch {
	w := m.successes.Swap(0)
	return batch{
		successes: int64(w >> sumBits), sum: time.Duration(w&(1<<sumBits-1)) * time.Microsecond,
		timeouts: m.timeouts.Swap(0), fastest: time.Duration(max(m.fastest.Swap(0)-1, 0)),
	}
}
