package bulkhead

import "time"

// decideFixed is the verdict at a limit that the user gave. A caller waits for at
// most half of its time, and less if calls have lately needed more than the other half.
func decideFixed(c caller, now float64, free bool, latency float64) verdict {
	if c.priority == High {
		c.room *= 2
	}
	leaveAt := min(c.leaveAt, c.came+min(c.allowed/2, c.allowed-latency-latency/4))
	switch {
	case free && c.first:
		return verdict{action: send}
	case c.priority != Low && now < leaveAt && (c.queued || c.others < c.room):
		return verdict{wait, leaveAt}
	}
	return verdict{action: refuse}
}

// noteFixed takes the time of a success, if the limit is so nearly full that callers
// may wait.
func (b *Bulkhead) noteFixed(took, now time.Duration) {
	if !b.count.load().below(b.limit.Load()-1, b.total.Load()-1) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.recent.add(took, now)
	}
}

// recentTime is how long successes have lately taken.
type recentTime struct{ took, seenAt time.Duration }

const (
	recentCalls = 8                // about how many a recentTime follows
	recentFor   = 10 * time.Second // for which it is believed after its latest sample
)

func (r *recentTime) at(now time.Duration) time.Duration {
	if now-r.seenAt > recentFor {
		return 0
	}
	return r.took
}

func (r *recentTime) add(took, now time.Duration) {
	if r.at(now) == 0 {
		r.took = took
	}
	r.took += (took - r.took) / recentCalls
	r.seenAt = now
}
