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

// consultHistory may shorten the time of a run that has been admitted. If the run
// may be raced, it describes it in call and returns when it is overdue.
func (c *call[In, Out]) consultHistory(t *try, l *lease, call *hedge.Call) (overdue time.Duration) {
	traits := c.traits()
	read, lasting := traits.Has(request.Read), traits.Has(request.Lasting)
	if lasting && !c.settings.Hedge.Enabled {
		return clock.Never
	}
	c.findRoute(l)
	if !lasting {
		limit, learned := c.settings.Timeout.LimitFor(c.ctx, timeout.Attempt{Route: l.route, Now: l.now, Read: read, Retried: !read && c.hasRetry(t)})
		if deadline := clock.Add(l.now, limit); learned && deadline < l.deadline {
			l.limit, l.deadline, l.learned = limit, deadline, true
		}
	}
	if !c.cmd.spec.Hedge {
		return clock.Never
	}
	*call = hedge.Call{Route: l.route, Host: &l.part.Races, Read: read, Began: l.now, Deadline: l.deadline}
	if deadline, ok := c.ctx.Deadline(); ok {
		call.Deadline = min(l.deadline, l.entry.reg.clock.Anchor(l.now).Reading(deadline))
	}
	return l.entry.hedger.Due(call)
}

// recordRoute adds a run that the dependency has answered in good health. The time
// that its request took to send is not the route's.
func (l *lease) recordRoute(began time.Duration) {
	if l.stream != nil {
		began = min(l.stream.Sent(), l.now)
	}
	l.route.Record(began, l.now-began)
}
