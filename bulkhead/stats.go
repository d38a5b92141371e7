package bulkhead

import "time"

// Stats is a bulkhead at one moment.
type Stats struct {
	InFlight int // permits in use
	Streams  int // open streams, which count only against a limit that the user gave
	Queued   int // callers waiting
	// Limit is the limit in force, or in Observe mode the one that would be. It is
	// [Ceiling] while none applies, and 0 if the bulkhead is off.
	Limit int
	// Limited says that a limit applies: the user's number, or a learned one.
	Limited bool
	// Lowered says that Limit has been learned from an overload.
	Lowered bool
	// UsualLatency is the mean time of an answer with no queue before it. It is
	// zero unless the limit is learned.
	UsualLatency time.Duration
	// Reason says why a learned limit last came into force or was lifted, or why
	// callers are waiting now, such as "overloaded: calls that usually take 10 ms
	// were taking 4.2 s, and callers wait for only 5 s". It is empty if none of
	// that has happened.
	Reason string
	// ReasonAt is when that happened.
	ReasonAt time.Time
}

// Stats returns the current counts and what has been learned.
func (b *Bulkhead) Stats() Stats {
	b.mu.Lock()
	defer b.unlock()
	b.step(b.now(), event{}, nil)
	n := b.count.load()
	st := Stats{InFlight: int(n.running()), Streams: int(n.streams()), Queued: int(b.queued.Load())}
	if b.latest != nil {
		st.Reason, st.ReasonAt = b.latest.reason, b.latest.at
	}
	if b.settings.Enabled {
		st.Limit, st.Limited = int(b.ceiling()), b.settings.Limit != AutoLimit
	}
	if b.learned != nil {
		b.describe(&st)
	}
	return st
}

// describe adds what has been learned. The lock is held.
func (b *Bulkhead) describe(st *Stats) {
	s := b.learned
	st.UsualLatency = seconds(s.usualLatency()).Round(time.Microsecond)
	switch {
	case s.stage == shedding:
		st.Limit, st.Limited, st.Lowered = min(st.Limit, int(s.usualLimit()+s.control.hung.count)), true, true
	case s.stage == holding && st.Queued > 0 && st.InFlight < st.Limit:
		st.Limit, st.Limited = max(st.InFlight, 1), true
		st.Reason, st.ReasonAt = "falling behind: callers wait here, because more calls would not be answered in time", b.options.Epoch.Add(seconds(s.proof.from))
	}
}

// Load returns, without a lock, how many calls run, stream or wait, and whether
// another may get a permit at once. Under a learned limit, only [Bulkhead.TryAdmit]
// can tell for sure.
func (b *Bulkhead) Load() (calls int, free bool) {
	n, queued := b.count.load(), b.queued.Load()
	return int(n.running() + n.streams() + queued), queued == 0 && n.below(b.limit.Load(), b.total.Load())
}
