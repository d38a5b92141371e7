package bulkhead

import "time"

const (
	// A burst that is over within shortestTrial is never taken for an overload,
	// unless it is more than the dependency could serve in time.
	shortestTrial = time.Second
	// longestTrial is how long a backlog may grow before a founded trial ends.
	longestTrial = 4 * time.Second
	// usualBursts is how many of the usual groups or bursts may come close together by chance.
	usualBursts = 10
)

// A learned limit begins on trial. Callers beyond it wait, and are sent if they
// can wait no longer, so a burst or a false alarm fails nobody. It becomes firm if
// the backlog goes on growing.
type trial struct {
	began     time.Duration // when the backlog began to grow
	latency   float64       // when the limit came into force
	crowded   bool          // more callers began it, not a slower dependency
	confirmed bool          // the limit has brought latency down, and cost no throughput
	slow      int           // very slow calls in a row; once they are enough, it stays

	high            gauges  // at the backlog's latest rise
	offered, served float64 // from the beginning until then
	successes       float64 // since then

	groups           groups
	longest, deepest int64 // the most that have waited here, and here or at the dependency
}

// founded reports whether there is more than a growing backlog to go by. A
// dependency that is only becoming slower shows one too, and looks just like an
// overloaded one until it stops, or until fewer calls have been tried. Only a
// founded limit is ever firm.
func (tr *trial) founded() bool { return tr.crowded || tr.confirmed || tr.slow >= silence }

func (tr *trial) add(s sample, c *calm) {
	if !s.TimedOut {
		tr.successes++
	}
	if s.TimedOut || s.Took.Seconds() > min(0.6*s.budget(), 20*c.latency) {
		tr.slow++
	} else if tr.slow < silence {
		tr.slow = 0
	}
}

// judge takes a sample, and ends the trial if the backlog has gone on growing or
// has long stopped.
func (t *tuner) judge(s sample, g gauges) {
	c, tr := t.control, &t.control.trial
	tr.add(s, &t.calm)
	age, longer, backlog := g.now-tr.began, g.waiting > tr.longest, g.running()+g.waiting
	tr.longest, tr.deepest = max(tr.longest, g.waiting), max(tr.deepest, backlog-c.limit)
	behind := tr.offered*c.share - tr.served
	unusual := behind >= usualBursts*(max(tr.groups.size(), t.usualBurst(g.now))-1)
	// If the limit has worked and a long queue grows behind it, nothing is in doubt.
	if tr.confirmed && unusual && longer && age >= shortestTrial && float64(g.waiting) > 20*(1+2*t.calm.variation()) {
		c.harden(t)
		return
	}

	offered := g.offeredSince(tr.high)
	if shortfall(offered, tr.successes, c.share) <= notable {
		if g.now-tr.high.now > seconds(max(5, 10*t.calm.target())) {
			t.lift("limit lifted: the backlog has stopped growing")
		}
		return
	}
	// With no more callers than usual, a short silence may be a pause.
	silent := tr.successes == 0 && (tr.crowded || age.Seconds() > min(2, t.calm.budget/2))
	tr.offered, tr.served = tr.offered+offered, tr.served+tr.successes
	tr.high, tr.successes = g, 0
	if !unusual || !tr.founded() || shortfall(tr.offered, tr.served, c.share) < significant {
		return
	}
	wait := c.wait(backlog)
	// If those who are sent beyond the limit do not pile up, the dependency is shedding them.
	shedding := g.running() > c.limit && g.waiting > 4*c.limit && behind > 1.25*float64(backlog)
	explained := (tr.crowded || tr.confirmed) && (age >= shortestTrial || shedding || wait > t.calm.budget/2)
	if explained || silent || age >= longestTrial || wait > t.calm.budget {
		c.harden(t)
	}
}

// harden makes the limit firm. If lowering it had been useless, other replicas may
// only have been slower to act. They are acting by now, so it is lowered again.
func (c *control) harden(t *tuner) {
	c.firm = true
	if c.frozen {
		c.frozen, c.before = false, c.latest
		c.set(c.latest.flow*t.calm.target() + fairShare)
		c.round.unsettle()
	}
}
