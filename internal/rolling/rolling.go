// Package rolling counts events in a window of time that moves in ten steps.
package rolling

import (
	"time"

	"github.com/resilient/resilient/internal/clock"
)

const steps = 10

// Counts is a set of counters, whose meanings are up to a window's owner.
type Counts [4]int64

func (c *Counts) add(d Counts, sign int64) {
	for i, n := range d {
		c[i] += sign * n
	}
}

// Window is a rolling sum. The zero value is empty. It is not safe for
// concurrent use.
type Window struct {
	buckets [steps]Counts
	head    int
	until   time.Duration // when the head bucket ends
	sum     Counts
}

// Advance moves the window to now. An event is forgotten when it is between
// nine tenths of span and span old.
func (w *Window) Advance(now, span time.Duration) {
	width := max(span/steps, 1)
	if now < w.until {
		w.until = min(w.until, clock.Add(now, width)) // the span may have shrunk
		return
	}
	passed := (now-w.until)/width + 1
	for range min(passed, steps) {
		w.head = (w.head + 1) % steps
		w.sum.add(w.buckets[w.head], -1)
		w.buckets[w.head] = Counts{}
	}
	w.until = clock.Add(w.until, passed*width)
}

// Add counts c at the time last given to Advance.
func (w *Window) Add(c Counts) {
	w.buckets[w.head].add(c, 1)
	w.sum.add(c, 1)
}

// Sum returns everything in the window.
func (w *Window) Sum() Counts { return w.sum }

// Until is the first time at which Advance may forget something.
func (w *Window) Until() time.Duration { return w.until }
