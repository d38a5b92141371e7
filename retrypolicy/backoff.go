package retrypolicy

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// Backoff is the way in which waits grow from one failure to the next.
type Backoff string

// The kinds of back-off, as multiples of the delay.
const (
	Constant    Backoff = "constant"    // 1, 1, 1, 1, 1
	Linear      Backoff = "linear"      // 1, 2, 3, 4, 5
	Exponential Backoff = "exponential" // 1, 2, 4, 8, 16
	Fibonacci   Backoff = "fibonacci"   // 1, 1, 2, 3, 5
)

// factor is the multiple of the delay after the nth failure. It saturates.
func (b Backoff) factor(n int) int64 {
	switch b {
	case Linear:
		return int64(n)
	case Exponential:
		if n > 63 {
			return math.MaxInt64
		}
		return 1 << (n - 1)
	case Fibonacci:
		if n > 92 { // the last Fibonacci number that fits
			return math.MaxInt64
		}
		previous, current := int64(0), int64(1)
		for range n - 1 {
			previous, current = current, previous+current
		}
		return current
	default:
		return 1
	}
}

// longest is the bound of every wait.
func (s *Settings) longest() time.Duration { return max(s.Delay, s.MaxDelay) }

// wait draws the wait after the nth failure from [Delay, longest].
func (s *Settings) wait(n int) time.Duration {
	if s.Delay == 0 {
		return 0
	}
	longest := s.longest()
	wait := longest
	if factor := time.Duration(s.Backoff.factor(max(n, 1))); factor <= longest/s.Delay {
		wait = s.Delay * factor
	}
	spread := wait
	if f := float64(wait) * s.Jitter; f < float64(wait) {
		spread = time.Duration(f)
	}
	low, high := max(wait-spread, s.Delay), min(clock.Add(wait, spread), longest)
	return low + rand.N(high-low+1)
}
