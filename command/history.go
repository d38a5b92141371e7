package command

import (
	"hash/maphash"
	"time"

	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/request"
	"github.com/resilient/resilient/timeout"
)

// This file has what a run takes from the history of its route, and gives back:
// a time limit of auto, and the time at which it is overdue.

var partitionSeed = maphash.MakeSeed()

// learns reports whether anything goes by the history of the call's route.
func (c *call[In, Out]) learns() bool {
	return c.cmd.spec.Hedge || c.settings.Timeout.Limit == timeout.AutoLimit
}

// findRoute gives the lease the history of calls like this one, at its partition.
func (c *call[In, Out]) findRoute(l *lease) {
	var key uint64
	if c.request != nil {
		key = c.request.Route()
	}
	if l.partition != "" {
		key ^= maphash.String(partitionSeed, l.partition)
	}
	l.route = l.entry.routes.Find(key)
}

// consultHistory may shorten the time of a read that has been admitted, or say after how
// long a write may be cut. If the run may be raced, it describes it in call and returns
// when it is overdue.
func (c *call[In, Out]) consultHistory(t *try, l *lease, call *hedge.Call) (overdue, cutAfter time.Duration) {
	traits := c.traits()
	read, lasting := traits.Has(request.Read), traits.Has(request.Lasting)
	if lasting && !c.settings.Hedge.Enabled {
		return clock.Never, 0
	}
	c.findRoute(l)
	if !lasting {
		limit, learned := c.settings.Timeout.LimitFor(c.ctx, timeout.Attempt{Route: l.route, Now: l.now, Read: read, Retried: !read && c.hasRetry(t)})
		switch deadline := clock.Add(l.now, limit); {
		case !learned || deadline >= l.deadline:
		case read:
			l.limit, l.deadline, l.learned = limit, deadline, true
		default:
			cutAfter = limit
		}
	}
	if !c.cmd.spec.Hedge {
		return clock.Never, cutAfter
	}
	*call = hedge.Call{Route: l.route, Host: &l.part.Races, Read: read, Began: l.now, Deadline: l.deadline}
	if deadline, ok := c.ctx.Deadline(); ok {
		call.Deadline = min(l.deadline, l.entry.reg.clock.Anchor(l.now).Reading(deadline))
	}
	return l.entry.hedger.Due(call), cutAfter
}

// runCuttable is runOnce for a write that history gives up on after a while. That is only
// a suspicion, so the run is cut only if its retry is sure, and tells the circuit and the
// limit nothing.
func (c *call[In, Out]) runCuttable(t *try, l *lease, o *outcome[Out], after time.Duration) {
	r := c.start(l, l.now+after)
	for r.Overdue() {
		now := c.now()
		if c.seemsHung(l, now) && c.securesRetry(t, l, now) {
			l.limit, l.learned, l.cut = now-l.now, true, true
			r.Expire()
		} else {
			r.Postpone(now, now+(now-l.now)/2) // ever more seldom, since there may be thousands
		}
	}
	c.await(l, r, o)
}

// seemsHung reports whether a write has outlasted what its route's history now allows. While
// no later call has been answered the route may only be slow, so few writes are cut.
func (c *call[In, Out]) seemsHung(l *lease, now time.Duration) bool {
	limit, learned := c.settings.Timeout.LimitFor(c.ctx, timeout.Attempt{Route: l.route, Now: l.now, Retried: true})
	switch {
	case !learned || now-l.now < limit:
		return false
	case l.stream != nil && now-l.stream.Sent() < limit/2: // its request is still being sent
		return false
	case l.route.Front() > l.now || l.endpoint != nil && l.endpoint.Doubted(now):
		return true
	}
	next := l.entry.nextBlindCut.Load()
	return int64(now) >= next && l.entry.nextBlindCut.CompareAndSwap(next, int64(now+limit))
}

// securesRetry reports whether a write can be cut now at no risk to its call, and if so
// takes its retry from the budget.
func (c *call[In, Out]) securesRetry(t *try, l *lease, now time.Duration) bool {
	// All cuts together leave three quarters of the call's time, in case it was only slow.
	const leftForEach = 3
	switch took := now - l.now; {
	case !c.hasRetry(t), min(clock.Left(c.ctx), t.until-now) < leftForEach*time.Duration(t.number)*took:
		return false
	case !c.cmd.spec.KeepEndpoint && c.canMove(t.avoid|1<<l.index, false):
		return true
	}
	t.paid = l.part.Circuit.Healthy() && t.home.Budget.Withdraw()
	return t.paid
}

// recordRoute adds a run that the dependency has answered in good health. The time
// that its request took to send is not the route's.
func (l *lease) recordRoute(began time.Duration) {
	if l.stream != nil {
		began = min(l.stream.Sent(), l.now)
	}
	l.route.Record(began, l.now-began)
}
