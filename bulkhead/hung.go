package bulkhead

import "time"

// answers is what the latest samples under a limit were like.
//
// Calls that hang put no load on a dependency that answers the others quickly, but
// they would soon hold all of a low limit's permits. So they are counted, period
// by period, and the limit applies to the rest.
type answers struct {
	succeededAt, timedOutAt time.Duration // the latter is 0 if no call has
	quick                   bool          // the latest success met no long queue, and hung has not grown on that

	periodFrom time.Duration
	earlier    int64 // calls from before the period that have not been seen to end
	hung       int64
}

func (a *answers) add(s sample, c *calm) {
	if s.TimedOut {
		a.timedOutAt = s.Now
	} else {
		a.succeededAt, a.quick = s.Now, s.Took.Seconds() < 2*c.target()
	}
	if s.Now-s.Took < a.periodFrom {
		a.earlier--
	}
}

func (a *answers) timingOut() bool { return a.timedOutAt > a.succeededAt }

// late reports whether a call has timed out lately.
func (a *answers) late(c *calm, now time.Duration) bool {
	return a.timedOutAt > 0 && now-a.timedOutAt < seconds(2*c.budget)
}

// countHung ends the period if it is due. Calls that have run through all of it hang.
func (a *answers) countHung(c *calm, now time.Duration, running int64) {
	if now-a.periodFrom < seconds(3*c.target()) {
		return
	}
	old := min(max(a.earlier, 0), running)
	if old <= a.hung || a.quick && a.late(c, now) {
		a.hung, a.quick = old, a.quick && old <= a.hung
	}
	a.periodFrom, a.earlier = now, running
}
