package bulkhead

import (
	"sync/atomic"
	"time"
)

const (
	// Of successes quicker than quick, one in quickStride stands for the rest. No
	// queue makes a call that quick, and counting it would be a share of its cost.
	quick       = 20 * time.Microsecond
	quickStride = 16
	// A word holds microseconds below a number. longestSample keeps their sum within it.
	timeBits      = 64 - numberBits
	longestSample = time.Hour
)

// meter adds up successes between two steps. It is all that a healthy call touches,
// and needs no lock. A success that races with another may fail to be the newest,
// or be split between two steps, which changes no decision.
type meter struct {
	successes atomic.Uint64 // how many, and the sum of their times
	newest    atomic.Uint64 // the number of the last to be sent, and its time; 0 if none
	dueAt     atomic.Int64  // the time for the next step
}

// add counts a success as weight calls, and returns how many there are.
func (m *meter) add(n number, took time.Duration, weight uint64) uint64 {
	micros := uint64(min(max(took, 0), longestSample)/time.Microsecond) | 1
	if newest := m.newest.Load(); newest == 0 || n.after(number(newest>>timeBits)) {
		m.newest.Store(uint64(n)<<timeBits | micros)
	}
	return m.successes.Add(weight*(1<<timeBits|micros)) >> timeBits
}

func (m *meter) due(now time.Duration) bool { return int64(now) >= m.dueAt.Load() }

// unpack returns the number in a word, and its time in seconds.
func unpack(word uint64) (number, float64) {
	return number(word >> timeBits), float64(word%(1<<timeBits)) / 1e6
}
