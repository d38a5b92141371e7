// Package rolling counts events in a window of time that moves in ten steps.
package rolling

import (
	"time"

	"github.com/resilient/resilient/internal/clock"
)

const steps = 10

// Counts is a set of counters, whose meanings are up to a window's owner.
type Counts interface{ ~[1]int64 | ~[3]int64 }

func add[C Counts](to *C, c C, sign int64) {
	for i := range len(c) {
		(*to)[i] += sign * c[i]
	}
}

// Window is a rolling sum. The zero value is empty. It is not safe for
// concurrent use.
type Window[C Counts] struct {
	buckets [steps]C
	head    int
	until   time.Duration // when the head bucket ends
	latest  time.Duration
	sum     C
}

// Advance moves the window to now. An event is forgotten when it is between
// nine tenths of span and span old.
func (w *Window[C]) Advance(now, span time.Duration) {
	now = max(now, w.latest) // a reading from before a wait must not turn the window back
	w.latest = now
	width := max(span/steps, 1)
	if now < w.until {
		w.until = min(w.until, clock.Add(now, width)) // the span may have shrunk
		return
	}
	passed := (now-w.until)/width + 1
	for range min(passed, steps) {
		w.head = (w.head + 1) % steps
		add(&w.sum, w.buckets[w.head], -1)
		w.buckets[w.head] = *new(C)
	}
	w.until = clock.Add(w.until, passed*width)
}

// Add counts c at the time last given to Advance.
func (w *Window[C]) Add(c C) {
	add(&w.buckets[w.head], c, 1)
	add(&w.sum, c, 1)
}

// Sum returns everything in the window.
func (w *Window[C]) Sum() C { return w.sum }

// Until is the first time at which Advance may forget something.
func (w *Window[C]) Until() time.Duration { return w.until }
