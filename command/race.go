package command

import (
	"context"
	"sync"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/request"
	"github.com/resilient/resilient/internal/stream"
	"github.com/resilient/resilient/retrypolicy"
)

// race is an attempt whose first run has become overdue.
type race[In, Out any] struct {
	call                call[In, Out]
	try                 try
	first               started[In, Out]
	place               place          // of the first run
	time                allowance      // which all the runs share
	stream              *stream.Stream // of the first run, if the command streams
	began, overdueAfter time.Duration

	mu      sync.Mutex
	legs    []*leg[Out] // in the order of their admission
	tried   endpointSet
	earlier status // a failure that a later run outlasted
}

// leg is one run of a race.
type leg[Out any] struct {
	lease lease
	outcome[Out]
}

// race lets further runs join the one that is under way under l. Afterwards l is
// the lease of the run whose outcome o is.
func (c *call[In, Out]) race(t *try, l *lease, first started[In, Out], call hedge.Call, o *outcome[Out]) {
	r := &race[In, Out]{
		call: *c, try: *t, first: first, time: l.allowance, stream: l.stream, began: l.now, overdueAfter: c.now() - l.now,
		tried: 1 << l.index, legs: []*leg[Out]{{}},
		place: place{part: l.part, partition: l.partition, quota: l.quota, visit: l.visit},
	}
	r.place.part.Retain()
	defer r.place.part.Leave()
	l.moveTo(&r.legs[0].lease)
	won, err := hedge.Do(c.ctx, &c.cmd.entry.hedger, hedge.Race[*leg[Out]]{
		Inline: true, // each run has a goroutine already, and is left behind once it has lost
		Admit:  r.admit, Run: r.run, Discard: r.discard, Call: new(call), Now: c.cmd.entry.reg.clock.Now,
	})
	if won == nil { // an observer ended the run's goroutine
		o.status = crashed(err)
	} else {
		*o = won.outcome
		won.lease.moveTo(l)
	}
	r.sumUp(o, l.now)
}

// sumUp makes the outcome of the last run that of the whole attempt.
func (r *race[In, Out]) sumUp(o *outcome[Out], now time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o.tried, o.runs, o.took = r.tried, int32(len(r.legs)), max(now-r.began, 0)
	if len(r.legs) > 1 {
		o.reach = max(o.reach, sent, r.earlier.reach)
	}
	if r.earlier.err != nil && o.verdict >= timedOut {
		o.runErr, o.err = r.earlier.err, errs.After(o.err, r.earlier.err)
	}
}

// admit takes a lease and a share of the retry budget for a further run, if all
// of that is to be had at once. If not, it takes nothing.
func (r *race[In, Out]) admit() bool {
	// The budget is asked first, because a fleet's tokens cannot be given back.
	budget := &r.try.home.Budget
	if r.isSending() || r.call.traits().Has(request.Spent) || budget.Spent() {
		return false
	}
	next := new(leg[Out])
	l := &next.lease
	admitted := r.lease(l) && l.now < r.time.deadline && budget.Withdraw()
	if !admitted {
		l.release()
		return false
	}
	l.allowance = r.time
	r.call.findRoute(l)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.legs, r.tried = append(r.legs, next), r.tried|1<<l.index
	return true
}

// isSending reports whether the first run has lately sent part of its request, and so is not overdue.
func (r *race[In, Out]) isSending() bool {
	return r.stream != nil && !r.call.settings.Hedge.Enabled && r.call.now()-r.stream.Sent() < r.overdueAfter/2
}

// lease admits l to an endpoint that has no run of this race yet, or else to the
// place of the first run.
func (r *race[In, Out]) lease(l *lease) bool {
	c, t := &r.call, r.try
	t.avoid = r.tried
	if c.cmd.endpoints != nil && c.admitElsewhere(l, &t) {
		return true
	}
	c.beginLease(l, &t, r.place)
	return l.part.Circuit.Healthy() && l.admit(c.ctx, c.settings, c.cost, atOnce) == nil
}

// run makes run n, which is 0 for the first, and stops it once another has won.
func (r *race[In, Out]) run(race context.Context, n int) (*leg[Out], error) {
	r.mu.Lock()
	c, ran, run := &r.call, r.legs[n], r.first
	r.mu.Unlock()
	returned := false
	defer func() {
		if !returned { // an observer ended the goroutine
			r.discard(ran, nil)
		}
	}()
	if n > 0 {
		ran.lease.tell(c.ctx, events.Hedged, ran.lease.now-r.began, nil)
		run = c.start(&ran.lease, clock.Never)
	}
	defer run.LoseWith(race)()
	c.await(&ran.lease, run, &ran.outcome)
	returned = true
	if ran.verdict == answered {
		return ran, nil
	}
	return ran, ran.err
}

// discard takes a run whose outcome is not the attempt's. The attempt is one
// outcome for the circuit, so this run is none, unless it speaks of an endpoint.
func (r *race[In, Out]) discard(lost *leg[Out], _ error) {
	if lost == nil {
		return
	}
	if lost.verdict == failed || lost.verdict == throttled {
		r.remember(lost.status)
	}
	defer r.call.cmd.discard(r.call.in, &lost.outcome)
	defer lost.lease.release()
	if lost.lease.endpoint != nil {
		lost.lease.finish(r.call.ctx, &lost.status)
	} else {
		lost.lease.rememberThrottle(&lost.status)
	}
}

// remember keeps the latest failure, or the first that forbids a retry.
func (r *race[In, Out]) remember(s status) {
	if retrypolicy.IsPermanent(s.err) {
		s.reach = final
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.earlier.reach != final {
		r.earlier = s
	}
}
