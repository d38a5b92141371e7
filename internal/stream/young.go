package stream

import (
	"sync"
	"sync/atomic"
	"time"
)

// youngFor is how long a stream may go without a timer of its own, and without
// watching its caller's context. Most bodies have been read by then, and those two
// would cost more than all the rest of their calls.
const youngFor = 20 * time.Millisecond

// Timers holds the timers that one command's young streams take turns with. The
// zero value is ready.
type Timers struct{ pool sync.Pool }

// sharedTimer serves one young stream after another, and stays set in between.
//
// Invariant: lend stores the stream before it looks at set, and ring clears set
// before it looks at the stream, so every stream is seen within youngFor.
type sharedTimer struct {
	home   *Timers
	timer  *time.Timer
	stream atomic.Pointer[Stream]
	set    atomic.Bool
}

// lend returns a timer that calls s.promote within youngFor.
func (ts *Timers) lend(s *Stream) *sharedTimer {
	t, _ := ts.pool.Get().(*sharedTimer)
	if t == nil {
		t = &sharedTimer{home: ts}
	}
	t.stream.Store(s)
	if t.set.Load() {
		return t
	}
	t.set.Store(true)
	if t.timer == nil {
		t.timer = time.AfterFunc(youngFor, t.ring)
	} else {
		t.timer.Reset(youngFor)
	}
	return t
}

func (t *sharedTimer) ring() {
	t.set.Store(false)
	if s := t.stream.Load(); s != nil {
		s.promote()
	}
}

func (t *sharedTimer) giveBack() {
	t.stream.Store(nil)
	t.home.pool.Put(t)
}

// promote gives a young stream watches of its own.
func (s *Stream) promote() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.young != nil {
		s.young.giveBack()
		s.young = nil
		s.startWatching(s.clock.Now())
	}
}
