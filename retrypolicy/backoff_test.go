package retrypolicy

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWaitsStayWithinTheirBounds(t *testing.T) {
	spans := []time.Duration{0, 1, time.Millisecond, 5 * time.Hour, math.MaxInt64}
	for _, kind := range []Backoff{Constant, Linear, Exponential, Fibonacci} {
		for _, delay := range spans {
			for _, maxDelay := range spans {
				for _, jitter := range []float64{0, 0.5, 1} {
					s, last := Settings{Backoff: kind, Delay: delay, MaxDelay: maxDelay, Jitter: jitter}, time.Duration(0)
					for n := 1; n <= 10000; n++ {
						wait := s.wait(n)
						if wait < delay || wait > max(delay, maxDelay) || jitter == 0 && wait < last {
							t.Fatalf("%+v: wait %d is %v", s, n, wait)
						}
						last = wait
					}
				}
			}
		}
	}
}

func TestWaitsGrowByKindAndSpreadAtTheCap(t *testing.T) {
	for kind, want := range map[Backoff][]time.Duration{
		Constant: {1, 1, 1, 1, 1, 1}, Linear: {1, 2, 3, 4, 5, 6}, Exponential: {1, 2, 4, 8, 16, 20}, Fibonacci: {1, 1, 2, 3, 5, 8},
	} {
		s := Settings{Backoff: kind, Delay: 1, MaxDelay: 20}
		for i, wait := range want {
			assert.Equal(t, wait, s.wait(i+1), kind)
		}
	}
	s, seen := Settings{Backoff: Exponential, Delay: 100 * time.Millisecond, MaxDelay: 10 * time.Second, Jitter: 0.5}, map[time.Duration]bool{}
	for range 1000 {
		seen[s.wait(50)/time.Second] = true
	}
	assert.Subset(t, seen, map[time.Duration]bool{5: true, 7: true, 9: true})
}
