package bulkhead

import "math"

// review decides, period by period, whether overload is still proved.
//
// It is not if hardly anybody is refused. Nor is it if the refusals are what makes
// the calls: a worker that is refused comes back with its next item, where one that
// waits does not. So when the load has changed, a short trial puts refusals off,
// and counts the calls that still come.
type review struct {
	from                     float64
	arrived, served, refused float64
	shedAt                   float64 // when a caller above Low priority was last refused

	tried     float64 // the load at the latest trial, as a multiple of the flow
	trialFrom float64 // from when the calls of a trial are counted
	trialEnd  float64 // 0 unless there is a trial
}

func (s *state) reviewCallers(x *sample) {
	r := &s.control.review
	switch {
	case x.now < r.trialFrom:
	case x.event.kind == arrived:
		r.arrived++
	case x.event.kind == answered || x.event.kind == failed:
		r.served++
	case x.event.kind == refused:
		r.refused++
		if !x.event.low {
			r.shedAt = x.now
		}
	}
	switch {
	case r.trialEnd > 0:
		if x.now >= r.trialEnd {
			s.endTrial(x)
		}
	case x.now-r.from >= s.reviewPeriod():
		s.endReview(x)
	}
}

func (s *state) reviewPeriod() float64 {
	return max(leastReview, reviewSpan*s.target(), lullRoom*s.room()/s.control.flow())
}

// idleAfter returns the time with no caller after which the proof is out of date.
func (s *state) idleAfter() float64 {
	return max(min(s.callers.budget(), longestIdle), s.reviewPeriod())
}

func (s *state) endReview(x *sample) {
	c, r, l := &s.control, &s.control.review, &s.callers.lulls
	if r.refused <= needless*r.arrived && r.served >= r.arrived/2 && !s.dependency.mute && x.waiting+x.running <= s.usualLimit()+c.hung.count+few {
		s.stage, s.cause = watching, keepsUp
		return
	}
	lasted := x.now - r.from
	rate, span := r.arrived/lasted, max(trialSpan*min(c.base, probeEvery), leastTrial)
	if math.Abs(rate-r.tried) > max(c.flow()/2, sure*math.Sqrt(2*r.arrived)/lasted) && s.room() == 0 {
		if r.tried >= 0 {
			r.trialFrom, r.trialEnd = x.now+span/trialSpan, x.now+span
		}
		r.tried = rate
	}
	r.from, r.arrived, r.served, r.refused = x.now, 0, 0, 0
	l.before, l.recent = l.recent, 0
}

// endTrial goes back to holding if the calls have dropped, to what one that is
// answered and one that is new would make.
func (s *state) endTrial(x *sample) {
	r := &s.control.review
	expected := r.tried * (x.now - r.trialFrom)
	drop := (expected - r.arrived) / math.Sqrt(expected+1)
	if drop > sure/2 && r.arrived < 2*r.served {
		r.tried = 0 // try again
	}
	if drop > sure && r.arrived < 2*r.served {
		s.stage, s.cause, s.proof = holding, callersWait, proof{from: x.now, workers: true}
	}
	r.from, r.arrived, r.served, r.refused, r.trialEnd = x.now, 0, 0, 0, 0
}

// room returns how many callers may wait while shedding: enough to bridge a lull.
func (s *state) room() float64 {
	inTime := (late*s.callers.budget() - s.target()) * s.control.flow()
	return math.Floor(max(min(s.callers.lulls.calls(), inTime), 0))
}
