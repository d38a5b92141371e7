package bulkhead

import (
	"time"
)

// This file decides on the callers who meet a learned limit.

// open returns the part of the limit that Low callers may use while others are
// being refused.
func (c *control) open() int64 { return max(c.limit-(c.limit+3)/4, 1) }

// admit returns the limit for a caller, and how many callers may wait before it.
func (c *control) admit(p Priority, room int64, g gauges) (int64, int64) {
	switch {
	case p == Low && g.now-c.shedAt < time.Second:
		return c.open(), 0
	case !c.trial.founded() && c.trial.latency > shortestTrial.Seconds()/2:
		return c.limit, 0 // so short a wait would show nothing, and only use up their time
	case !c.firm:
		return c.limit, room
	case p == High:
		return c.limit, min(room, max(c.limit/4, 1)+c.slack)
	}
	return c.limit, min(room, c.slack-max(g.running()-c.limit, 0))
}

// press notes a caller that found no permit.
func (t *tuner) press(p Priority, g gauges) {
	c := t.control
	c.pressedAt = g.now
	if p != Low {
		c.shedAt = g.now
	}
	t.countArrivals(g)
}

// spares reports whether a caller with this much time left is sent in spite of the limit.
func (t *tuner) spares(p Priority, left time.Duration, g gauges) bool {
	c := t.control
	switch {
	case !c.trial.founded():
		return true
	case c.firm && (p == Low || g.running()+g.waiting >= c.limit+c.slack):
		return false
	}
	wait := c.wait(g.running())
	if p == Low {
		wait *= 2
	}
	if c.firm || c.answers.late(&t.calm, g.now) { // a margin for the error in the capacity
		wait *= 1.4
	}
	return wait < min(left.Seconds(), t.calm.patience())
}

// wait returns how long the dependency takes to serve this many calls.
func (c *control) wait(calls int64) float64 { return float64(calls) * c.share / c.capacity }
