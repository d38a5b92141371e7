package stream

import (
	"sync"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// youngFor is how long a stream may go without a timer of its own, and without
// watching its caller's context. Most bodies have been read by then, and those two
// would cost more than all the rest of their calls.
const youngFor = 20 * time.Millisecond

// longIdle is a limit to which youngFor makes no difference. Under it, a young stream's
// reads count from its first data, and need no clock.
const longIdle = 10 * time.Second

// Timers holds the alarms that one command's young streams take turns with. The
// zero value is ready.
type Timers struct{ pool sync.Pool }

// borrowAlarm has s promoted within youngFor. The lock is held.
func (s *Stream) borrowAlarm(from *Timers, now time.Duration) {
	a, _ := from.pool.Get().(*clock.Alarm[Stream])
	if a == nil {
		a = clock.NewAlarm(s.clock, (*Stream).promote)
	}
	s.young, s.timers = a, from
	a.Set(s, now, now+youngFor)
}

// returnAlarm ends the youth of s, and reports whether it was young. The lock is held.
func (s *Stream) returnAlarm() bool {
	if s.young == nil {
		return false
	}
	s.young.Release()
	s.timers.pool.Put(s.young)
	s.young = nil
	return true
}

// promote gives a young stream watches of its own.
func (s *Stream) promote(now time.Duration) (again time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if wasYoung := s.returnAlarm(); wasYoung {
		s.startWatching(now)
	}
	return clock.Never
}
