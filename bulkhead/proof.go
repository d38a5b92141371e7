package bulkhead

import "math"

// proof is the evidence, gathered while holding, that callers who had no bulkhead
// would be failing. Calls that time out at the front are such evidence. So are
// calls that are late behind a hopeless backlog, but only if it is a queue.
//
// A dependency that has only become slower looks just the same, and holding its
// callers is what makes them late. The two differ when fewer calls are ahead: only
// behind a queue is a call then quicker.
type proof struct {
	from    float64 // when the holding began
	backlog float64 // the least since then
	workers bool    // the callers are a loop, which keeps a backlog by itself

	scout            bool
	scoutAt, heardAt float64
	took             average
	ahead, slowest   float64 // the most that have been ahead, and the slowest answer at the front
	witness          int64   // the first call that was sent with far fewer ahead; 0 until then
	queue            bool    // it was quicker

	late, lateAt float64 // how many calls have been late, and when the first was
}

// hold is a step while holding.
func (s *state) hold(x *sample) {
	d, p, budget := &s.dependency, &s.proof, s.callers.budget()
	if p.scout = x.event.kind == arrived && x.now-p.scoutAt > shortSilent*budget; p.scout {
		p.scoutAt = x.now
	}
	s.callers.lulls.learn(x, 1/max(d.wait(1), 1e-6))
	switch {
	case !s.suspect(x.gauges):
		s.stage = watching
	case p.onlySlower(d, x, budget):
		s.stage, d.usual, d.muteAt = watching, average{p.slowest * memoryCalls, memoryCalls}, x.now
	default:
		s.countLate(x)
	}
}

// onlySlower reports whether calls that had far fewer ahead have gone on taking as
// long. That must last, because other processes may be slower to hold theirs.
func (p *proof) onlySlower(d *dependency, x *sample, budget float64) bool {
	ahead := d.ahead(x.gauges)
	p.ahead = max(p.ahead, ahead)
	if p.witness == 0 && ahead < farFewer*p.ahead {
		p.witness = x.taken + 1
	}
	if x.answers == 0 || x.newest != d.front {
		return false
	}
	p.took.add(d.front.took, 1, 1-1.0/checkCalls)
	p.slowest = max(p.slowest, p.took.value())
	p.queue = p.queue || delayed*p.took.value() < p.slowest || p.slowest > late*budget && d.steady(p.from, budget)
	if p.witness == 0 || d.front.number < p.witness {
		p.heardAt = x.now
	}
	return !p.queue && x.now-p.heardAt > witnessFor*budget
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
	backlog := d.ahead(x.gauges) + x.waiting
	if p.backlog == 0 || backlog < p.backlog {
		p.backlog = backlog
	}
	isLate := e.spent > late*budget && (e.number == 0 || e.number >= d.front.number)
	lost := isLate && e.kind >= timedOut && e.spent-e.took < tick && !p.workers
	doomed := isLate && (d.mute || p.queue && s.hopeless(x.gauges) && backlog > growth*p.backlog+few)
	switch {
	case lost || doomed || e.kind == answered && x.waiting >= Ceiling-few:
		if p.late++; p.late == 1 {
			p.lateAt = x.now
		}
		if p.late > few && x.now-p.lateAt >= min(max(proofShare*budget, leastProof), mostProof) {
			s.beginShedding(x, max(budget, d.wait(backlog)))
		}
	case !d.mute && d.wait(backlog) < late*budget && x.waiting < Ceiling/2:
		p.late = 0
	}
}
