package collapser

import (
	"sync/atomic"
	"unsafe"

	"github.com/resilient/resilient/internal/attempt"
)

// earlyRuns is how many runs grow their stack at the start, after one that outgrew it.
const earlyRuns = 256

// stacks decides whether a run's fresh goroutine grows its stack before it begins. That costs
// as much as the rest of sharing the run, and three times as much once the stack is deep.
type stacks struct{ early atomic.Int32 }

// prepare returns where the stack is, or 0 if it has grown it.
func (s *stacks) prepare(local *bool) uintptr {
	if s.early.Load() <= 0 {
		return uintptr(unsafe.Pointer(local))
	}
	s.early.Add(-1)
	attempt.GrowStack()
	return 0
}

// learn is given the same local variable after the run. It has moved if the stack grew.
func (s *stacks) learn(local *bool, was uintptr) {
	if was != 0 && was != uintptr(unsafe.Pointer(local)) {
		s.early.Store(earlyRuns)
	}
}
