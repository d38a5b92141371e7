package bulkhead

import (
	"fmt"
	"time"

	"github.com/resilient/resilient/internal/human"
)

// forgetAfter is how long a tuner that sees no call keeps what it has learned.
const forgetAfter = 5 * time.Minute

// tuner learns the limit. The bulkhead's lock guards it.
//
// It has two states. While watching (watch.go) it limits nothing, learns what
// calm looks like, and looks for a queue that grows. While steering (control.go)
// it holds the dependency at its capacity, until the overload is over.
//
// Latencies are in seconds, and rates in calls a second.
type tuner struct {
	calm    calm
	last    gauges   // at the end of the latest step or round
	episode *episode // nil until calls are first slower than in calm times
	control *control // while a limit is in force

	observing bool  // the limit is only reported
	proposed  int64 // that limit, or 0
	liftedAt  time.Duration
	reason    string
	news      *Change // for the bulkhead to announce
}

// gauges are the bulkhead's counters at one moment.
type gauges struct {
	now                       time.Duration
	count                     count
	waiting, refused, ceiling int64
	hung                      int64
}

// running returns the calls that count against a learned limit.
func (g gauges) running() int64 { return max(g.count.running()-g.hung, 0) }

// offeredSince returns how many callers have come, admitted or not.
func (g gauges) offeredSince(earlier gauges) float64 {
	return float64(max(g.count.takenSince(earlier.count)+g.refused-earlier.refused+g.waiting-earlier.waiting, 0))
}

func newTuner(g gauges) *tuner { return &tuner{last: g} }

// limit returns the learned limit, if there is one.
func (t *tuner) limit() (int64, bool) {
	if t.control != nil {
		return t.control.limit, true
	}
	return t.proposed, t.proposed > 0
}

// lower announces a limit.
func (t *tuner) lower(limit int64, cause string) {
	t.reason = fmt.Sprintf("limit %d: %s", limit, cause)
	if t.observing {
		t.reason += " (observed only)"
	}
	t.news = &Change{Lowered: true, Reason: t.reason}
}

// lift goes back to watching.
func (t *tuner) lift(reason string) {
	if _, lowered := t.limit(); lowered {
		t.reason = reason
		t.news = &Change{Reason: reason}
	}
	if t.control != nil && t.control.firm {
		t.liftedAt = t.last.now
	}
	if e := t.episode; e != nil {
		if c := t.control; c != nil && !c.firm && float64(c.trial.deepest) > t.usualBurst(t.last.now) {
			e.burst = burst{float64(c.trial.deepest), t.last.now}
		}
		*e = episode{burst: e.burst}
	}
	t.control, t.proposed = nil, 0
}

// age drops a limit that nobody has needed lately, or under which no call ends,
// and all that was learned if no call has ended for a long time.
func (t *tuner) age(g gauges) {
	if c := t.control; c != nil {
		c.answers.countHung(&t.calm, g.now, g.count.running())
	}
	quiet := seconds(max(2, 10*t.calm.target()))
	switch c := t.control; {
	case c != nil && g.waiting == 0 && g.now-c.pressedAt > quiet, t.proposed > 0 && g.now-t.last.now > quiet:
		t.last = g
		t.lift("limit lifted: no call has needed it for " + human.Duration(quiet))
	case c != nil && g.now-c.sampledAt > quiet+assumedBudget:
		// Runs that never return would otherwise hold its few permits for ever.
		t.last = g
		t.lift("limit lifted: no call has succeeded or timed out for " + human.Duration(quiet+assumedBudget))
	}
	if g.now-t.last.now > forgetAfter && t.control == nil {
		t.calm, t.episode, t.last, t.liftedAt = calm{}, nil, g, 0
	}
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }
