package resilientgrpc

import (
	"sync"
	"time"
)

// loserGrace bounds the wait for the cancelled runs of a race. Only an interceptor
// that ignores its context takes that long.
const loserGrace = 100 * time.Millisecond

// runs follows the runs that read one request. Callers change a request once they
// have the reply, as for the next page, so a race ends only when its losers have
// let go. That spares each call which might be raced a copy of its request.
type runs struct {
	mu          sync.Mutex
	running     int
	raced, over bool
	gone        chan struct{} // closed by the last to leave, if the call waits
}

// enter reports whether a run may start, and how many others are under way. One
// that starts must leave.
func (r *runs) enter() (others int, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over {
		return 0, false
	}
	r.running++
	r.raced = r.raced || r.running > 1
	return r.running - 1, true
}

func (r *runs) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running--
	if r.running == 0 && r.gone != nil {
		close(r.gone)
	}
}

// end lets no further run start, and waits for the losers of a race.
func (r *runs) end() {
	r.mu.Lock()
	r.over = true
	if r.raced && r.running > 0 {
		r.gone = make(chan struct{})
	}
	r.mu.Unlock()
	if r.gone == nil {
		return
	}
	select {
	case <-r.gone:
	case <-time.After(loserGrace):
	}
}
