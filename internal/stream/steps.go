package stream

import (
	"math/bits"
	"time"
)

// Step is something that has happened to a stream.
type Step struct {
	Err    error         // why it ended; nil if that is no failure
	Waited time.Duration // how long reads had to wait for the first data, or have waited in vain
	At     time.Duration // when the first data came
	Kind   StepKind
	Silent bool // it ended with no data, though silence was not normal for it
}

// StepKind says which step. Each happens at most once, and in this order.
type StepKind uint8

// The kinds.
const (
	Unread StepKind = iota
	FirstData
	Ended
)

// Owner holds a stream's lease. It gets the steps one at a time and in order.
type Owner interface{ Step(Step) }

// tell queues a step for the owner. The lock is held.
func (s *Stream) tell(step Step) {
	switch {
	case s.toldEnd:
		return
	case step.Kind == FirstData:
		s.told.At = step.At
	case step.Kind == Ended:
		s.toldEnd, s.told.Err, s.told.Silent = true, step.Err, step.Silent
	}
	s.told.Waited = step.Waited
	s.queued |= 1 << step.Kind
}

// unlock releases the lock, and delivers the queued steps without it. If another
// goroutine is delivering, that one takes these too.
func (s *Stream) unlock() {
	for s.queued != 0 && s.owner != nil && !s.delivering {
		step := s.told
		step.Kind = StepKind(bits.TrailingZeros8(s.queued))
		s.queued &^= 1 << step.Kind
		s.deliver(step)
	}
	s.mu.Unlock()
}

// deliver is called with the lock held, and holds it again only if it returns.
func (s *Stream) deliver(step Step) {
	s.delivering = true
	s.mu.Unlock()
	returned := false
	defer func() {
		s.mu.Lock()
		s.delivering = false
		if !returned {
			s.mu.Unlock()
		}
	}()
	s.owner.Step(step)
	returned = true
}
