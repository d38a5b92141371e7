package events

import (
	"context"
	"sync"
	"sync/atomic"
)

// A subscription buffers up to callBuffer events of any kind, and beyond that
// changeBuffer state changes.
const (
	callBuffer   = 1024
	changeBuffer = 256
)

// Subscription is a bounded stream of events.
type Subscription struct {
	// C delivers the events. Close closes it; what was queued stays readable.
	C <-chan Event

	stop    func()
	dropped atomic.Uint64

	mu sync.Mutex
	c  chan Event // nil once closed
}

// Subscribe returns a stream of the given kinds, or of all if none is given. It
// never slows a call: up to 1,024 events wait for the reader, with room for 256
// more state changes, and the rest are dropped and counted.
func (b *Bus) Subscribe(kinds ...Kind) *Subscription {
	c := make(chan Event, callBuffer+changeBuffer)
	s := &Subscription{C: c, c: c}
	s.stop = b.listen(kinds, s.send)
	return s
}

func (s *Subscription) send(_ context.Context, e Event) {
	limit := callBuffer
	if e.Kind.IsStateChange() {
		limit += changeBuffer
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.c == nil:
	case len(s.c) < limit:
		s.c <- e
	default:
		s.dropped.Add(1)
	}
}

// Dropped returns how many events did not fit.
func (s *Subscription) Dropped() uint64 { return s.dropped.Load() }

// Close ends the subscription. It may be called more than once.
func (s *Subscription) Close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
