package bulkhead

// review decides, period by period, whether overload is still proved. It is not if
// hardly anybody is refused.
type review struct {
	from                     float64
	arrived, served, refused float64
	shedAt                   float64 // when a caller above Low priority was last refused
}

// A trial finds out whether the refusals are what makes the calls. A worker that is
// refused comes back with its next item, where one that waits does not. So a trial
// puts refusals off, and ends as soon as the excess of callers is seen to go on. If
// it does not, the callers are a loop, and those who were put off are sent.
type trial struct {
	from, until float64 // it counts once all workers have come back; until is 0 unless it lasts
	rate        float64 // of the excess before it
	excess      float64 // since it began: callers who came, less calls that were sent
	bound       float64 // the excess at which it fails
	next        float64 // the earliest time for another
}

func (s *state) reviewPeriod() float64 {
	flow := s.control.flow()
	return max(leastReview, reviewSpan*s.target(), lullRoom*s.room()/flow, min(reviewCalls*s.dependency.noise()/flow, s.callers.budget()))
}

func (s *state) followReview(x *sample) {
	c, r := &s.control, &s.control.review
	switch x.event.kind {
	case arrived:
		r.arrived++
	case answered, failed:
		r.served++
	case refused:
		r.refused++
		if !x.event.low {
			r.shedAt = x.now
		}
	default:
	}
	switch {
	case c.trial.until > 0:
		s.followTrial(x)
	case x.now-r.from < s.reviewPeriod():
	case r.refused <= needless*r.arrived && r.served >= r.arrived/2 && !s.dependency.mute &&
		x.waiting+x.running <= s.usualLimit()+c.hung.count+few:
		s.stage, s.cause = watching, keepsUp
	default:
		s.beginTrial(x.now)
		*r = review{from: x.now, shedAt: r.shedAt}
		s.lulls.before, s.lulls.recent = s.lulls.recent, 0
	}
}

// beginTrial begins one if it is time, and if it could tell. It could not among
// callers who come in groups, or if the excess is small beside chance.
func (s *state) beginTrial(now float64) {
	c, r := &s.control, &s.control.review
	rate := r.arrived / (now - r.from)
	excess := rate - max(r.served/(now-r.from), c.speed)
	length := max(trialSigmas*trialSigmas*rate/(excess*excess), leastTrial)
	if now >= c.trial.next && excess > 0 && r.refused > 0 && s.room() == 0 && !s.dependency.mute && length < mostTarget*s.callers.budget() {
		from := now + s.target() // by then each worker has been answered or refused
		c.trial = trial{from: from, until: from + length, rate: excess, bound: min(trialDrop*excess*length, trialDrop*c.flow()*length+few)}
	}
}

func (s *state) followTrial(x *sample) {
	c, t := &s.control, &s.control.trial
	more := float64(s.last.taken - x.taken)
	if x.event.kind == arrived {
		more++
	}
	if t.excess += more; x.now < t.from {
		t.bound, c.review.arrived = t.bound+more, 0
	}
	if x.now < t.until && t.excess < t.bound {
		return
	}
	canBeServed := t.excess < late*s.callers.budget()*c.flow()
	stillCall := c.review.arrived > c.flow()*(x.now-t.from)/2
	if t.excess < t.bound && canBeServed && stillCall {
		s.stage, s.cause = watching, callersWait
	}
	t.until, t.next = 0, x.now+trialEvery*t.excess/t.rate
}
