package resilienthttp

import (
	"sync/atomic"
	"time"
)

const (
	// routePlaces is how many routes are remembered. One takes the place of another.
	routePlaces = 1024
	// throttledFor is how long a route keeps to its caller's pace once it was throttled.
	// It is long, since a pace leaves each of many routes only a rare refusal.
	throttledFor = 5 * time.Minute
)

// sparedRoutes knows the routes that succeed and are not throttled. A provider may limit
// its search and nothing else, and the pace for that must not hold up the rest. It is safe
// for concurrent use.
//
// The upper half of a place is that of a route's hash. The lower half is the second
// until which the route counts as throttled.
type sparedRoutes struct {
	epoch  time.Time
	places [routePlaces]atomic.Uint64
}

const lowerHalf = 1<<32 - 1

func (s *sparedRoutes) succeeded(route uint64) {
	if place := &s.places[route%routePlaces]; place.Load()^route > lowerHalf {
		place.Store(route &^ lowerHalf)
	}
}

func (s *sparedRoutes) throttled(route uint64) {
	s.places[route%routePlaces].Store(route&^lowerHalf | uint64((time.Since(s.epoch)+throttledFor)/time.Second))
}

// has is false for a route that is new, so that paths which never come back share a pace.
func (s *sparedRoutes) has(route uint64) bool {
	known := s.places[route%routePlaces].Load()
	return known^route <= lowerHalf && known&lowerHalf <= uint64(time.Since(s.epoch)/time.Second)
}
