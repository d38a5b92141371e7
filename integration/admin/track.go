package admin

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// counts keeps the low bits of a command's totals: only differences are used,
// and those are right across an overflow.
type counts [events.NumKinds]uint32

func countsSince(st *command.Stats, earlier *counts) (c counts) {
	for kind, n := range st.Counts() {
		c[kind] = uint32(n) - earlier[kind]
	}
	return c
}

// reading is a command's totals at one moment. It is immutable.
type reading struct {
	counts  counts
	latency command.Histogram
}

// zeroReading is the reading of every command that has not been called.
var zeroReading reading

func read(st *command.Stats) reading {
	return reading{countsSince(st, &zeroReading.counts), st.Latency}
}

type baseline struct {
	at time.Time
	*reading
}

// point is what happened in one step.
type point struct {
	succeeded, degraded, failed uint32
	p99                         float32 // in milliseconds
}

// ring has step n at n%steps.
type ring struct {
	points   [steps]point
	circuits [steps]circuit.State
}

// track is the history of one command. An idle one has no ring, and its two
// baselines share a reading.
type track struct {
	lastError atomic.Pointer[adminapi.LastError]

	mu           sync.Mutex
	older, newer baseline // the last two samples
	ring         *ring
	// The latest step, the latest that is not blank, and the latest with errors.
	step, active, erred int64
	// The latest trouble: when it began, and the last sample that saw it.
	troubleBegan, troubleSeen byImpact
}

// byImpact has a time for the trouble of each [adminapi.Impact.Rank], or any worse.
type byImpact [3]time.Time

// calm is how long a command must be free of trouble for that trouble to be over.
const calm = 30 * time.Second

// noteTrouble records that the sample at now found the trouble that began then.
func (t *track) noteTrouble(callers adminapi.Impact, began byImpact, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for rank := callers.Rank(); rank < len(began); rank++ {
		t.troubleBegan[rank], t.troubleSeen[rank] = began[rank], now
	}
}

// advance ends step n with st, and returns what happened in it.
func (t *track) advance(n int64, now time.Time, st *command.Stats) (p point) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.older, t.newer.at = t.newer, now
	if r := read(st); r != *t.older.reading {
		t.newer.reading = new(r)
		c, runs := countsSince(st, &t.older.counts), st.Latency.Since(&t.older.latency)
		o := outcomes(&c, &runs)
		p = point{uint32(o.Succeeded), uint32(o.Covered), uint32(o.Failed + o.GaveUp), float32(adminapi.Milliseconds(runs.Quantile(0.99)))}
	}
	t.record(n, p, st.Circuit)
	return p
}

// record stores step n. The lock is held.
func (t *track) record(n int64, p point, state circuit.State) {
	if p.degraded > 0 || p.failed > 0 {
		t.erred = n
	}
	if p != (point{}) || state != circuit.Closed {
		t.active = n
		if t.ring == nil {
			t.ring = new(ring)
		}
	} else if n-t.active >= steps {
		t.ring = nil
	}
	if t.ring != nil {
		for missed := max(t.step+1, n-steps); missed < n; missed++ {
			t.ring.points[missed%steps], t.ring.circuits[missed%steps] = point{}, circuit.Closed
		}
		t.ring.points[n%steps], t.ring.circuits[n%steps] = p, state
	}
	t.step = n
}

// past is what a track knew at one moment.
type past struct {
	since     baseline // the sample at which "recent" begins
	step      int64    // the one that followed it
	hadErrors bool
	// began is the start of the command's trouble, should it have any.
	began byImpact
}

// past must be called before reading the statistics that it is compared with, or
// a sample taken in between would make the differences negative.
func (t *track) past() past {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := past{since: t.older, step: t.step, hadErrors: t.erred > 0 && t.step-t.erred < steps}
	for rank, seen := range t.troubleSeen {
		p.began[rank] = t.newer.at
		if t.newer.at.Sub(seen) < calm {
			p.began[rank] = t.troubleBegan[rank]
		}
	}
	return p
}

// callsBefore adds up the last steps before step n until they have enough calls,
// and returns the first and last of them that had any.
func (t *track) callsBefore(n int64, enough uint64) (sum adminapi.Outcomes, first, last int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for n--; t.ring != nil && n > max(t.step-steps, 0) && sum.Calls() < enough; n-- {
		p := t.ring.points[n%steps]
		if o := (adminapi.Outcomes{Succeeded: uint64(p.succeeded), Covered: uint64(p.degraded), Failed: uint64(p.failed)}); o.Calls() > 0 {
			sum, first, last = sum.Add(o), n, max(last, n)
		}
	}
	return sum, first, last
}

// series returns t's ring; if detailed, with latency and the circuit. It leaves
// out the steps that ended before since, but never the last.
func (h *history) series(t *track, since time.Time, detailed bool) *adminapi.History {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := min(t.step, steps, 1+max(int64((h.end(t.step).Sub(since.Add(-step/2)))/step), 0))
	if t.ring == nil {
		n = 0
	}
	all := make([]uint32, 3*n)
	s := &adminapi.History{
		End: h.end(t.step), StepSeconds: step.Seconds(), Steps: steps,
		Succeeded: all[:n], Degraded: all[n : 2*n], Failed: all[2*n:],
	}
	for i := range n {
		at := (t.step - n + 1 + i) % steps
		p := t.ring.points[at]
		s.Succeeded[i], s.Degraded[i], s.Failed[i] = p.succeeded, p.degraded, p.failed
		if detailed {
			s.P99MS = append(s.P99MS, adminapi.Round(float64(p.p99), 1e3))
			s.Circuit = append(s.Circuit, t.ring.circuits[at].String())
		}
	}
	return s
}
