package bulkhead

import "math"

// proof is the evidence, gathered while holding, that callers with no bulkhead would
// be failing. Calls that time out at the front are such evidence. So are calls that
// are late behind a hopeless backlog, but only if that is a queue.
//
// A dependency that has only become slower looks just the same, and then holding is
// what makes calls late. Holding tells the two apart, because it leaves fewer calls
// ahead: only behind a queue does the front then become quicker. One process among many
// cannot see that, so latency that climbs by degrees until calls are late counts as a queue too.
type proof struct {
	from float64 // when the holding began

	// Those who have waited long may have too little time left to show how long a call
	// takes. So now and then a caller is sent as it comes.
	sample    bool // the latest event is of such a caller
	sampledAt float64

	took    average // the front's latency
	slowest float64 // the most that it has been
	queue   bool    // it has moved as only a queue makes it
	witness int64   // the first call that should be much quicker; 0 until there is one
	since   float64 // when the front passed that call

	late, lateAt float64 // how many calls have been late, and when the first was
	lostUntil    float64 // a call that timed out keeps the count until then, though others are quick
}

// suspect reports whether callers are about to miss their deadlines.
func (s *state) suspect(g gauges) bool {
	d, budget := &s.dependency, s.callers.budget()
	ahead := d.ahead(g)
	if g.running-ahead > ahead+g.waiting {
		return false // most calls have been passed by later ones, so there is no one queue
	}
	return g.waiting > 0 && (g.full || s.stage == holding) || d.mute || d.delayed(g, budget) && d.wait(ahead) > margin*budget
}

// hold is a step while holding.
func (s *state) hold(x *sample) {
	d, p := &s.dependency, &s.proof
	s.lulls.learn(x, d.speed())
	p.follow(d, x, s.callers.budget())
	if p.sample = x.event.kind == arrived && x.now-p.sampledAt > max(sampleEvery*s.callers.budget(), d.wait(few)); p.sample {
		p.sampledAt = x.now
	}
	isOnlySlower := !p.queue && !d.mute && p.since > 0 && d.answeredAt-p.since > refuteFor*s.callers.budget()
	switch {
	case !s.suspect(x.gauges) && x.now >= p.lostUntil:
		s.stage = watching
	case isOnlySlower:
		s.stage, d.usual = watching, average{p.took.value() * memoryCalls, memoryCalls}
	default:
		s.countLate(x)
	}
}

// follow takes the latency of a new front.
func (p *proof) follow(d *dependency, x *sample, budget float64) {
	if x.answers == 0 || x.newest != d.front {
		return
	}
	p.took.add(d.front.took, 1, 1-1.0/leastCalls)
	p.slowest = max(p.slowest, p.took.value())
	fell := clearly*p.took.value() < p.slowest
	climbed := p.slowest > late*budget && (d.muteAt == 0 || p.from-d.muteAt > settleFor*budget)
	p.queue = p.queue || fell || climbed
	switch {
	case p.witness == 0 && surely*d.wait(d.ahead(x.gauges)) < p.slowest:
		p.witness = x.taken + 1
	case p.witness > 0 && p.since == 0 && d.front.number >= p.witness:
		p.since = x.now
	}
}

// hopeless reports whether the backlog is more than can be served in time, by more
// than the error in the speed.
func (s *state) hopeless(g gauges) bool {
	d := &s.dependency
	return d.wait(d.ahead(g)+g.waiting)*(1-1/math.Sqrt(d.pace.weight+1)) > s.callers.budget()
}

// countLate begins to shed once calls have been late for a while.
func (s *state) countLate(x *sample) {
	d, p, e, budget := &s.dependency, &s.proof, x.event, s.callers.budget()
	backlog := d.wait(d.ahead(x.gauges) + x.waiting)
	isLate := e.spent > late*budget && (e.number == 0 || e.number >= d.front.number)
	var (
		isLost        = e.kind >= timedOut && e.spent-e.took < tick // though it was not held
		isDoomed      = p.queue && s.hopeless(x.gauges)
		isOverflowing = e.kind == answered && x.waiting >= Ceiling-few
	)
	if isLate && isLost {
		p.lostUntil = x.now + budget
	}
	switch {
	case isLate && (d.mute || isLost || isDoomed) || isOverflowing:
		if p.late++; p.late == 1 {
			p.lateAt = x.now
		}
		if p.late > few && x.now-p.lateAt >= min(max(proofShare*budget, leastProof), mostProof) {
			s.beginShedding(x, max(budget, backlog))
		}
	case !d.mute && backlog < late*budget && x.waiting < Ceiling/2 && x.now >= p.lostUntil:
		p.late = 0
	}
}
