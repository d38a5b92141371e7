package hedge

import (
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// The numbers of the rule for overdue calls, which the package's comment states.
const (
	// maxRuns lets 99.99% of calls succeed where one run in ten hangs.
	maxRuns = 4
	// farSlower times the slowest recent success is overdue.
	farSlower = 2
	// coldWait is when a call with no history is overdue. It is divided by the number of
	// successes, since a few say little of how slow a healthy call may be.
	coldWait = 10 * time.Second
	// leastWait is above the pauses of a busy machine.
	leastWait = 100 * time.Millisecond
	// spacing is how much longer each wait is than the last, while no later call is answered,
	// up to coldWait. A silent connection may take two further runs to get past.
	spacing = 4
	// A run that loses is cancelled, so racing hides whether it was only slow. One overdue
	// call in trialEvery, and at most one in a trialGap, waits as if it had no history.
	trialEvery = 32
	trialGap   = 10 * time.Second
)

// overdueAfter returns how long a run of c takes to become overdue.
func (c *Call) overdueAfter() time.Duration {
	least := leastWait
	if n := c.Route.Successes(); n < int64(coldWait/leastWait) {
		least = coldWait / time.Duration(max(n, 1))
	}
	return max(farSlower*c.Route.Slowest(), min(least, (c.Deadline-c.Began)/2), 1)
}

// schedule says when the further runs of one race start. It belongs to one goroutine at a time.
type schedule struct {
	hedger *Hedger
	call   Call
	runs   int           // that have started
	latest time.Duration // when the last of them did
	asked  bool          // the host has heard that the call is overdue
	trial  bool          // the call waits as if it had no history
	alone  bool          // it is the host's one race with no later call answered
}

// step decides whether a further run starts now, for which admit has the last word. It
// also returns when to ask again.
func (s *schedule) step(now time.Duration, admit func() bool) (start bool, next time.Duration) {
	p := s.hedger.plan.Load()
	switch {
	case now >= s.call.Deadline:
		return false, clock.Never
	case p.Enabled:
		return s.stepSlow(p, now, admit)
	case p.due(&s.call) == clock.Never || s.runs >= maxRuns:
		return false, clock.Never
	}
	return s.stepOverdue(now, admit)
}

// stepSlow follows Settings.Enabled.
func (s *schedule) stepSlow(p *plan, now time.Duration, admit func() bool) (start bool, next time.Duration) {
	if s.runs > p.Max || !admit() {
		return false, clock.Never
	}
	s.runs, s.latest = s.runs+1, now
	return true, clock.Add(now, p.delay())
}

func (s *schedule) stepOverdue(now time.Duration, admit func() bool) (start bool, next time.Duration) {
	c := &s.call
	wait := c.overdueAfter() // history may have grown since the call began
	if due := clock.Add(s.latest, wait); now < due {
		return false, due
	}
	if !s.asked {
		s.asked, s.trial = true, c.Host.wantsTrial(now)
	}
	if due := c.Began + min(coldWait, (c.Deadline-c.Began)/2); s.trial && now < due {
		return false, due
	}
	// A call that must wait looks again ever more seldom, since there may be thousands of them.
	next = clock.Add(now, max(wait, (now-s.latest)/2))
	hadTurn := s.alone
	if c.Route.Front() <= s.latest { // the dependency may be overloaded or paused
		if due := s.spacedOut(wait); now < due {
			return false, min(next, due)
		}
		s.alone = s.alone || c.Host.takeTurn(now, c.Route.Front())
		if !s.alone {
			return false, next
		}
	}
	if !admit() {
		if !hadTurn {
			s.end(now, false)
		}
		return false, next
	}
	c.Host.noteRace(now-c.Began, c.Route)
	s.runs, s.latest = s.runs+1, now
	return true, clock.Add(now, wait)
}

// spacedOut returns when the next run is due while no later call has been answered. It
// leaves that run half of the remaining time.
func (s *schedule) spacedOut(wait time.Duration) time.Duration {
	longer := wait
	for range s.runs - 1 {
		longer *= spacing
	}
	return clock.Add(s.latest, max(wait, min(longer, coldWait, (s.call.Deadline-s.latest)/2)))
}

// end gives the host its turn back. inVain is for a race that no run won.
func (s *schedule) end(now time.Duration, inVain bool) {
	if s.alone {
		s.alone = false
		s.call.Host.returnTurn(now, inVain)
	}
}
