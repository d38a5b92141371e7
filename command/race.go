package command

import (
	"context"
	"sync"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/retry"
)

// race is a hedged attempt. Each of its runs has a lease of its own.
type race[In, Out any] struct {
	call  call[In, Out]
	first lease // never changes: each run works on a copy

	mu      sync.Mutex
	hedges  []lease // in the order of their admission
	earlier status  // a failure that a later run outlasted
}

// leg is one run of a race that has ended, and its lease, which has not.
type leg[Out any] struct {
	outcome[Out]
	lease lease
}

// race makes the attempt a hedged one, whose first run gets the lease l.
// Afterwards l is the lease of the run whose outcome is returned.
func (c *call[In, Out]) race(l *lease) outcome[Out] {
	r := &race[In, Out]{call: *c, first: *l}
	r.call.background = true
	l.part = nil
	won, err := hedge.Do(c.ctx, c.cmd.entry.hedger, hedge.Race[leg[Out]]{
		Inline: true, // each run has a goroutine already, and is left behind once it has lost
		Admit:  r.admit, Run: r.run, Discard: r.discard,
	})
	o := won.outcome
	if o.verdict == pending { // an observer ended the run's goroutine
		o.verdict, o.err = panicked, err
	} else {
		*l = won.lease
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	o.runs, o.entered, o.took = int32(1+len(r.hedges)), true, max(l.now-r.first.now, 0)
	if r.earlier.err != nil && o.verdict > answered {
		o.final = o.final || r.earlier.forbidsRetry()
		if o.verdict >= timedOut {
			o.runErr, o.err = r.earlier.err, errs.After(o.err, r.earlier.err)
		}
	}
	return o
}

// admit takes a lease and a share of the retry budget for a further run, if all
// of that is to be had at once. If not, it takes nothing.
func (r *race[In, Out]) admit() bool {
	c, part := &r.call, r.first.part
	if !part.circuit.Healthy() {
		return false
	}
	l, err := admit(r.first.origin, try{part: part, until: r.first.until}, c.settings)
	l.deadline, l.quota = r.first.deadline, r.first.quota
	admitted := err == nil && l.now < l.deadline && l.tryAcquire(c.ctx, c.settings, c.cost) && part.budget.Withdraw()
	if !admitted {
		l.release()
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hedges = append(r.hedges, l)
	return true
}

// run makes run n, which is 0 for the first.
func (r *race[In, Out]) run(ctx context.Context, n int) (ran leg[Out], err error) {
	c, l := r.call, r.leaseOf(n)
	c.ctx = ctx
	defer func() {
		if ran.verdict == pending { // an observer ended the goroutine
			l.release()
		}
	}()
	if n > 0 {
		l.tell(r.call.ctx, events.Hedged, l.now-r.first.now, nil)
	}
	ran.outcome = c.runOnce(&l)
	ran.lease = l
	if ran.verdict == answered {
		return ran, nil
	}
	return ran, ran.err
}

func (r *race[In, Out]) leaseOf(n int) lease {
	if n == 0 {
		return r.first
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hedges[n-1]
}

// discard takes a run whose outcome is not the attempt's. The attempt is one
// outcome for the circuit, so this run is none.
func (r *race[In, Out]) discard(lost leg[Out], _ error) {
	if lost.verdict > answered && lost.verdict < timedOut {
		r.mu.Lock()
		if !r.earlier.forbidsRetry() {
			r.earlier = lost.status
		}
		r.mu.Unlock()
	}
	defer r.call.cmd.discard(r.call.in, &lost.outcome)
	lost.lease.rememberPause(&lost.status)
	lost.lease.release()
}

func (s *status) forbidsRetry() bool {
	return s.final || s.verdict == ignored || retry.IsPermanent(s.err)
}

// newHedger returns a hedger that has yet to get its command's settings.
func newHedger() *hedge.Hedger {
	s := hedge.DefaultSettings()
	s.Enabled = true
	return Must(hedge.New(s))
}
