package route

import (
	"sync/atomic"
	"time"
)

const (
	// generation is how many successes are forgotten at once. Since one or two
	// generations are remembered, fewer than 0.4% of a steady route's calls are
	// slower than all that are.
	generation = 256
	// longGeneration is the least time that a generation of the long memory covers.
	longGeneration = 5 * time.Minute
)

// History is what is known of one route's successes. It takes no lock, and is safe
// for concurrent use. The zero History knows of none.
type History struct {
	successes   atomic.Int64
	front       maximum // when the newest success was sent
	short, long slowest
	longBegan   atomic.Int64
	key         uint64 // in its Table
}

// Record adds a run that began at that time, and that the dependency answered in good health.
func (h *History) Record(began, took time.Duration) {
	if h.successes.Add(1)%generation == 0 {
		h.age(began)
	}
	h.front.raise(began)
	h.short.current.raise(took)
	h.long.current.raise(took)
}

func (h *History) age(now time.Duration) {
	h.short.age()
	if now-time.Duration(h.longBegan.Load()) >= longGeneration {
		h.longBegan.Store(int64(now))
		h.long.age()
	}
}

// Successes returns how many runs have been recorded.
func (h *History) Successes() int64 { return h.successes.Load() }

// Front returns the latest time at which a run began that has succeeded.
func (h *History) Front() time.Duration { return h.front.get() }

// Slowest returns the longest time of the last 256 to 512 successes.
func (h *History) Slowest() time.Duration { return h.short.get() }

// SlowestInMinutes is Slowest, but also covers at least the last five minutes.
func (h *History) SlowestInMinutes() time.Duration { return h.long.get() }

// slowest is the maximum of two generations of times.
type slowest struct{ current, previous maximum }

func (s *slowest) get() time.Duration { return max(s.current.get(), s.previous.get()) }

// age begins a generation. A time moves to previous before it leaves current, which get
// reads first, so no reader misses it.
func (s *slowest) age() {
	ending := s.current.v.Load()
	s.previous.v.Store(ending)
	s.current.v.CompareAndSwap(ending, 0) // a slower one that came meanwhile stays
}

type maximum struct{ v atomic.Int64 }

func (m *maximum) get() time.Duration { return time.Duration(m.v.Load()) }

func (m *maximum) raise(d time.Duration) {
	for {
		old := m.v.Load()
		if int64(d) <= old || m.v.CompareAndSwap(old, int64(d)) {
			return
		}
	}
}
