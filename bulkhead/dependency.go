package bulkhead

import "math"

// dependency is what the answers show.
//
// Calls are numbered as they are sent. The front is the newest that has been
// answered, and those after it are ahead of the next caller. A call that hangs
// while later ones are answered is simply passed.
type dependency struct {
	front  mark
	usual  average // latency with no queue
	spread average // a latency's distance from the usual, as a share of it
	pace   average // busy seconds for each answer

	// The answers to calls that were held come no faster than those were sent. So
	// they may show that the dependency is faster than it was, but not slower.
	heldFrom, heldTo int64
	unheldPace       float64

	sentAt, answeredAt float64
	heardAt            float64 // when something last came back, or too few calls were ahead to tell
	muteAt             float64 // when it was last mute
	timedOut           int32   // calls since something last came back
	mute               bool    // there has been a silence since the latest answer
}

func (d *dependency) learn(x *sample, last gauges, budget float64, stage stage) {
	if x.taken > last.taken {
		d.sentAt = x.now
	}
	if stage == holding && last.waiting > 0 {
		if d.front.number >= d.heldTo {
			d.heldFrom = last.taken
		}
		d.heldTo = x.taken + 1
	}
	if x.answers > 0 {
		d.answered(x, budget, stage)
	}
	if x.progress {
		d.front.number = x.taken // the time of calls that are under way is not spent in a queue
	}
	switch {
	case x.answers > 0 || x.progress || x.event.kind == failed:
		d.heardAt, d.timedOut, d.mute = x.now, 0, false
	case !d.mute && d.unanswered(last) <= few:
		d.heardAt = x.now
	}
	if !d.mute && x.event.kind == timedOut && x.event.number > d.front.number {
		d.timedOut++
	}
	if d.mute = d.mute || d.silent(x.gauges, budget); d.mute {
		d.muteAt = x.now
	}
}

func (d *dependency) answered(x *sample, budget float64, stage stage) {
	if x.newest.number > d.front.number {
		d.front = x.newest
	}
	busy := min(x.now-d.answeredAt, x.sum) // no more than the calls took was spent on them
	if x.now-d.answeredAt-busy > budget {
		d.pace = average{} // a speed from before so long a break may be far too high
	}
	d.answeredAt = x.now
	keep := func(span float64) float64 { return math.Exp(-min(busy/span, x.answers/memoryCalls)) }

	if d.mute { // neither a pause nor the time before it says much of the speed after it
		d.pace = average{tickShare * budget, x.answers}
	} else {
		d.pace.add(busy, x.answers, keep(max(speedSpan*budget, d.front.took/2)))
	}
	if d.mute || d.front.number <= d.heldFrom || d.front.number > d.heldTo {
		d.unheldPace = d.pace.value()
	}

	usual := d.usual.value()
	kept := keep(max(usualSpan*min(usual, x.sum/x.answers), leastSpan))
	switch {
	case usual > 0 && stage != watching:
	case d.delayed(x.gauges, budget):
		if growing := d.wait(d.ahead(x.gauges)) > alike*d.front.took; !growing {
			d.usual.add(min(x.sum, creep*usual*x.answers), x.answers, kept)
		}
	default:
		d.usual.add(x.sum, x.answers, kept)
		if x.event.kind == answered && usual > 0 {
			d.spread.add(min(math.Abs(x.event.took/usual-1), outlier), 1, 1-1.0/tailCalls)
		}
	}
}

// ahead returns how many calls the dependency would serve before one sent now.
func (d *dependency) ahead(g gauges) float64 { return min(float64(g.taken-d.front.number), g.running) }

// unanswered also counts the calls that have timed out, on which the dependency may still work.
func (d *dependency) unanswered(g gauges) float64 { return d.ahead(g) + float64(d.timedOut) }

// wait returns how long the dependency takes to answer this many calls.
func (d *dependency) wait(calls float64) float64 { return calls * min(d.pace.value(), d.unheldPace) }

// speed returns how many calls a second the dependency answers, or 0 if that is unknown.
func (d *dependency) speed() float64 {
	if d.wait(1) == 0 {
		return 0
	}
	return 1 / d.wait(1)
}

// variance returns roughly that of a latency, as a share of the usual one.
func (d *dependency) variance() float64 { return d.spread.value() * d.spread.value() }

// noise returns how many times more calls it takes to see something, because they vary.
func (d *dependency) noise() float64 { return 1 + noiseRoom*d.variance() }

// delayed reports whether the front had to queue. Among many calls that vary it is
// one of the quickest, so only what delays all of them shows in it.
func (d *dependency) delayed(g gauges, budget float64) bool {
	usual := d.usual.value()
	return usual > 0 && d.ahead(g) > few && d.front.took > min(clearly*usual, usual+delayShare*max(budget-usual, 0))
}

// slower returns a latency that is clearly above this one, and still in time.
func slower(latency, budget float64) float64 {
	return min(clearly*latency, (latency+max(budget, latency))/2)
}

// silent reports whether the dependency has stopped answering. One that has never
// answered may only be slow, until its calls have had all of their time.
func (d *dependency) silent(g gauges, budget float64) bool {
	least := longSilent * budget
	switch {
	case d.unanswered(g) <= few:
		return false
	case d.front.number == 0:
		least = budget
	case d.ahead(g) >= crowd:
		least = shortSilent * budget
	}
	return g.now-d.heardAt > max(least, min(surely*max(d.front.took, d.usual.value()), budget))
}

// probeAt returns when one call is sent whatever the limit, if none is sent or
// answered until then. The calls that run may all hang, while a new one would not.
func (d *dependency) probeAt(latency float64) float64 {
	backOff := max((d.sentAt-d.answeredAt)/2, d.front.took)
	return max(d.sentAt, d.answeredAt) + max(surely*latency, min(backOff, probeEvery))
}

// quick reports whether a failure came too soon to have been through the queue.
func (d *dependency) quick(took float64) bool {
	return d.front.number == 0 || took < max(d.front.took, d.usual.value())/2
}
