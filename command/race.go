package command

import (
	"context"
	"sync/atomic"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/retrypolicy"
)

// race makes the attempt a hedged one. The call holds the first run's permit.
func (c *call[In, Out]) race() {
	model, began, runs := c.fork(), c.now, 1
	var earlier atomic.Pointer[outcome[Out]] // a failure that a later run outlasted
	c.permit, c.entered = false, true
	o, err := hedge.Do(c.ctx, c.entry.hedger, hedge.Race[outcome[Out]]{
		Inline: true, // each run has a goroutine already, which its leg leaves behind once it has lost
		Admit: func() bool {
			if !model.admitHedge() {
				return false
			}
			runs++
			return true
		},
		Run: func(ctx context.Context, n int) (outcome[Out], error) {
			leg := model.fork()
			leg.ctx, leg.racing, leg.permit = ctx, true, true
			defer func() {
				if leg.permit { // an observer called Goexit
					leg.part.release()
				}
			}()
			leg.now = model.entry.reg.clock.Now()
			if n > 0 {
				model.tell(events.Hedged, leg.now-began, nil)
			}
			if leg.run(); leg.verdict == answered {
				return leg.outcome, nil
			}
			return leg.outcome, leg.err
		},
		Discard: func(o outcome[Out], _ error) {
			model.cmd.discard(model.in, &o)
			if old := earlier.Load(); o.verdict > answered && o.verdict < timedOut && (old == nil || !old.forbidsRetry()) {
				earlier.Store(&o)
			}
		},
	})
	if c.outcome = o; o.verdict == pending { // an observer ended the run's goroutine
		c.verdict, c.err = panicked, err
	}
	c.runs += runs
	c.now = c.entry.reg.clock.Now()
	if c.took = c.now - began; c.verdict > succeeded && c.verdict != timedOut {
		c.runErr = c.err
	}
	if first := earlier.Load(); first != nil && c.verdict > answered {
		if c.final = c.final || first.forbidsRetry(); c.verdict >= timedOut {
			c.runErr, c.err = first.err, errs.After(c.err, first.err)
		}
	}
}

func (o *outcome[Out]) forbidsRetry() bool {
	return o.final || o.verdict == ignored || retrypolicy.IsPermanent(o.err)
}

// admitHedge takes what a further run needs, if that is to be had at once.
func (c *call[In, Out]) admitHedge() bool {
	p := c.part
	if c.entry.reg.clock.Now() >= c.deadline || !p.circuit.Healthy() || !p.bulkhead.TryAcquire() {
		return false
	}
	p.retain()
	if c.settings.RateLimit.Enabled && p.limiter.WaitWithin(c.ctx, 0) != nil || !p.budget.Withdraw() {
		p.release()
		return false
	}
	return true
}
