package bulkhead

import "math"

// dependency is what the answers show.
//
// Calls are numbered as they are sent. The front is the newest that has been
// answered, and those after it are ahead of the next caller. A call that hangs
// while later ones are answered is simply passed.
type dependency struct {
	front              mark
	pace               average // busy seconds for each answer
	usual              average // latency with no queue
	spread             average // a latency's distance from the usual, as a share of it
	heardAt            float64 // when something last came back, or too few calls were ahead to tell
	sentAt, answeredAt float64
	muteAt             float64
	mute               bool // there has been a silence since the latest answer
}

func (d *dependency) learn(x *sample, last gauges, budget float64, stage stage) {
	if x.taken > last.taken {
		d.sentAt = x.now
	}
	if x.answers > 0 {
		d.answered(x, budget, stage)
	}
	if x.answers > 0 || x.event.kind == failed || !d.mute && d.ahead(last) <= few {
		d.heardAt, d.mute = x.now, false
	}
	if d.mute = d.silent(x.gauges, budget); d.mute {
		d.muteAt = x.now
	}
}

func (d *dependency) answered(x *sample, budget float64, stage stage) {
	if x.newest.number > d.front.number {
		d.front = x.newest
	}
	// No more time than the calls took can have been spent on them.
	busy := min(x.now-d.answeredAt, x.sum)
	d.answeredAt = x.now
	keep := func(span float64) float64 { return math.Exp(-min(busy/span, x.answers/memoryCalls)) }
	if d.mute { // neither a pause nor the time before it says much of the speed after it
		d.pace = average{tickShare * budget, x.answers}
	} else {
		d.pace.add(busy, x.answers, keep(max(speedSpan*budget, d.front.took/2)))
	}

	usual := d.usual.value()
	if stage == shedding && usual > 0 {
		return
	}
	kept := keep(max(usualSpan*usual, leastSpan))
	if stage == holding && usual > 0 || d.delayed(x.gauges, budget) {
		d.usual.add(min(x.sum, creep*usual*x.answers), x.answers, kept)
		return
	}
	d.usual.add(x.sum, x.answers, kept)
	if e := x.event; e.kind == answered && usual > 0 {
		d.spread.add(min(math.Abs(e.took/usual-1), outlier), 1, 1-1.0/tailCalls)
	}
}

// ahead returns how many calls the dependency would serve before one sent now.
func (d *dependency) ahead(g gauges) float64 { return min(float64(g.taken-d.front.number), g.running) }

// wait returns how long the dependency takes to answer this many calls.
func (d *dependency) wait(calls float64) float64 { return calls * d.pace.value() }

// delayed reports whether the newest answer had to queue. Among many calls that
// vary it is one of the quickest, so only what delays all of them shows in it.
func (d *dependency) delayed(g gauges, budget float64) bool {
	usual := d.usual.value()
	return usual > 0 && d.ahead(g) > few && d.front.took > min(delayed*usual, usual+max(budget-usual, 0)/8)
}

// slower returns a latency that is clearly above this one, and still in time.
func slower(latency, budget float64) float64 {
	return min(delayed*latency, (latency+max(budget, latency))/2)
}

// silent reports whether the dependency has stopped answering. One that has never
// answered may only be slow, until its calls have had all of their time.
func (d *dependency) silent(g gauges, budget float64) bool {
	least := longSilent * budget
	switch {
	case d.mute:
		return true
	case d.ahead(g) <= few:
		return false
	case d.front.number == 0:
		least = budget
	case d.ahead(g) >= crowd:
		least = shortSilent * budget
	}
	return g.now-d.heardAt > max(least, min(overdue*max(d.front.took, d.usual.value()), budget))
}

// probeAt returns when one call is sent whatever the limit, if nothing is sent or
// heard until then. The calls that run may all hang, while a new one would not.
func (d *dependency) probeAt(latency float64) float64 {
	return max(d.sentAt, d.answeredAt) + max(overdue*latency, min(max((d.sentAt-d.heardAt)/2, d.front.took), probeEvery))
}

// quick reports whether a failure came too soon to have been through the queue.
func (d *dependency) quick(took float64) bool {
	return d.front.number == 0 || took < max(d.front.took, d.usual.value())/2
}

// steady reports whether the latest answers are of calls that were sent since the
// last silence. The others say how long that was, not how long a call takes.
func (d *dependency) steady(now, budget float64) bool {
	return d.muteAt == 0 || now-d.muteAt > 2*budget
}
