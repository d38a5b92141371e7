// Package refusal says how long a learned layer's refusal takes.
//
// A worker that is refused in no time takes its next item at once, and so burns
// through work that it would have finished a moment later. A refusal therefore
// takes as long as the call would have: as a usual success or a recent failure,
// whichever is shorter, and at most a second.
package refusal

import (
	"cmp"
	"sync/atomic"
	"time"
)

const (
	// longest keeps a refusal quick beside a dependency whose calls take minutes.
	longest = time.Second
	// memory is about how many calls an average follows.
	memory = 8
	// A success that would move the average by no more than a part in precision,
	// plus noise, is not stored. Healthy calls then only read the shared word.
	precision = 64
	noise     = time.Microsecond
)

// Delay follows how long calls take. The zero value knows of none. It is safe for
// concurrent use and takes no lock: of two calls that race, one may be missed.
type Delay struct {
	success, failure atomic.Int64 // averages, which are 0 only until there is a call
}

// Succeeded takes the time of a call that succeeded.
func (d *Delay) Succeeded(took time.Duration) {
	usual := d.Usual()
	if next := average(usual, took); usual == 0 || (next-usual).Abs() > usual/precision+noise {
		d.success.Store(int64(next))
	}
}

// Failed takes the time of a call that failed or timed out.
func (d *Delay) Failed(took time.Duration) {
	d.failure.Store(int64(average(time.Duration(d.failure.Load()), took)))
}

func average(old, took time.Duration) time.Duration {
	took = max(took, 1)
	if old == 0 {
		return took
	}
	return old + (took-old)/memory
}

// Usual returns the time of a usual success, or 0 if there has been none.
func (d *Delay) Usual() time.Duration { return time.Duration(d.success.Load()) }

// Get returns how long a refusal takes now. That is 0 if no call is known, or if
// calls take no time worth a timer.
func (d *Delay) Get() time.Duration {
	success, failure := d.Usual(), time.Duration(d.failure.Load())
	delay := min(cmp.Or(success, failure), cmp.Or(failure, success), longest)
	if delay < memory*noise {
		return 0
	}
	return delay
}

// Reset forgets all calls.
func (d *Delay) Reset() {
	d.success.Store(0)
	d.failure.Store(0)
}
