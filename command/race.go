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
	tried   endpointSet
	earlier status // a failure that a later run outlasted
}

// leg is one run of a race that has ended, and its lease, which has not.
type leg[Out any] struct {
	outcome[Out]
	lease lease
}

// race makes the attempt a hedged one, whose first run gets the lease l.
// Afterwards l is the lease of the run whose outcome is returned.
func (c *call[In, Out]) race(l *lease) outcome[Out] {
	r := &race[In, Out]{call: *c, first: *l, tried: 1 << l.index}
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
	o.tried = r.tried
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
	// The budget is that of the call's own partition, wherever the run goes. It is
	// asked first, because the tokens of a fleet's rate limit cannot be given back.
	own := r.call.cmd.entry.group.partitions.enter(r.call.partition)
	defer own.leave()
	if own.budget.Spent() {
		return false
	}
	l, ok := r.lease()
	l.deadline = r.first.deadline
	admitted := ok && l.now < l.deadline && own.budget.Withdraw()
	if !admitted {
		l.release()
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hedges, r.tried = append(r.hedges, l), r.tried|1<<l.index
	return true
}

// lease takes a whole lease from an endpoint that has no run of this race yet,
// or else from the partition of the first run.
func (r *race[In, Out]) lease() (l lease, ok bool) {
	c, t := &r.call, try{number: r.first.number, part: r.first.part, until: r.first.until, atOnce: true}
	if c.cmd.endpoints != nil {
		l, ok = c.admitAtOnce(t, c.choices(nil, r.tried, c.cmd.entry.reg.clock.Now()))
	}
	if ok || !t.part.circuit.Healthy() {
		return l, ok
	}
	l = lease{origin: r.first.origin, quota: r.first.quota, endpoint: r.first.endpoint, index: r.first.index}
	err := l.admit(c.ctx, &t, c.settings)
	ok = err == nil && l.tryAcquire(c.ctx, c.settings, c.cost)
	return l, ok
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
// outcome for the circuit, so this run is none, unless it speaks of an endpoint.
func (r *race[In, Out]) discard(lost leg[Out], _ error) {
	if lost.verdict > answered && lost.verdict < timedOut {
		r.mu.Lock()
		if !r.earlier.forbidsRetry() {
			r.earlier = lost.status
		}
		r.mu.Unlock()
	}
	defer r.call.cmd.discard(r.call.in, &lost.outcome)
	defer lost.lease.release()
	if lost.lease.endpoint != nil {
		lost.lease.finish(r.call.ctx, &lost.status)
	} else {
		lost.lease.rememberPause(&lost.status)
	}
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
