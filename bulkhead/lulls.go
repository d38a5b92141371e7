package bulkhead

import "math"

// lulls are the times in which callers want much less than the dependency can serve,
// between groups that are too large to be sent at once. Enough of a group must wait
// to keep the dependency busy. Lulls are measured in the calls that they lack.
type lulls struct {
	cameAt         float64
	lack           float64 // of the present lull
	deepest        float64 // since a caller last met the limit
	recent, before float64 // the deepest before a group, in this review and the one before
}

func (l *lulls) learn(x *sample, flow float64) {
	if x.event.kind == arrived {
		l.lack = max(l.lack+lullLevel*flow*(x.now-l.cameAt)-1, 0)
		l.deepest, l.cameAt = max(l.deepest, l.lack), x.now
	}
	if x.event.kind == refused || x.waiting > 0 {
		l.recent, l.deepest = max(l.recent, l.deepest), 0
	}
	if x.event.kind == refused {
		l.lack = 0 // the queue is full again
	}
}

// room returns how many callers may wait while shedding: enough to bridge a lull,
// and no more than can be served in time.
func (s *state) room() float64 {
	bridge := lullRoom * (max(s.lulls.recent, s.lulls.before) - few)
	inTime := (late*s.callers.budget() - s.target()) * s.control.flow()
	return math.Floor(max(min(bridge, inTime), 0))
}
