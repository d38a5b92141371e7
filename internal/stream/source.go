package stream

import (
	"sync/atomic"
	"time"
)

// Source is the goroutine that makes a stream's data. One that ignores its
// context can outlast the stream.
type Source struct {
	after atomic.Pointer[func()] // &returned once it has
	done  chan struct{}
}

var returned = func() {}

// NewSource returns a source that is running.
func NewSource() *Source { return &Source{done: make(chan struct{})} }

// Return says that the goroutine is at its end. Call it once.
func (s *Source) Return() {
	defer close(s.done)
	if after := s.after.Swap(&returned); after != nil {
		(*after)()
	}
}

// Running reports whether Return is yet to come. It is false of a nil source.
func (s *Source) Running() bool { return s != nil && s.after.Load() != &returned }

// After calls f at Return, or now if that has come. Call it at most once.
func (s *Source) After(f func()) {
	waits := s.after.CompareAndSwap(nil, &f)
	if !waits {
		f()
	}
}

// Wait waits for Return, for at most d.
func (s *Source) Wait(d time.Duration) {
	if !s.Running() {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-s.done:
	case <-timer.C:
	}
}
