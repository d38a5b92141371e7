package command

import (
	"slices"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/layers/balance"
)

// endpointSet has a bit for each of a command's endpoints, by index.
type endpointSet uint64

func (s endpointSet) has(i int) bool { return s&(1<<i) != 0 }

// route is one way that an attempt could go.
type route struct {
	balance.Choice
	partition, quota string
}

// choices appends the endpoints that are neither drained nor in skip, best first.
func (c *call[In, Out]) choices(all []balance.Choice, skip endpointSet, now time.Duration) []balance.Choice {
	all = slices.Grow(all, len(c.cmd.endpoints))
	for i, e := range c.cmd.endpoints {
		if !skip.has(i) && !isDrained(c.settings.Endpoints.Drained, e.Name) {
			all = append(all, balance.Choice{Endpoint: e, Index: i, Rank: c.cmd.spec.Endpoints[i].Rank})
		}
	}
	c.cmd.entry.group.balancer.Order(all, now)
	return all
}

// routeTo keeps the call's partition and quota apart for each endpoint.
func (c *call[In, Out]) routeTo(choice balance.Choice) route {
	r := route{Choice: choice, partition: choice.Name}
	if c.partition != "" {
		r.partition += "/" + c.partition
	}
	if c.quota != "" {
		r.quota = choice.Name + "/" + c.quota
	}
	return r
}

// admitToEndpoint takes a lease from the best endpoint, of those that t has not
// tried, that can start a run at once. If none can, it takes one from the best
// whose circuit admits the attempt, which then waits as any other does.
func (c *call[In, Out]) admitToEndpoint(t try) (l lease, err error) {
	var buffer [8]balance.Choice
	choices := c.choices(buffer[:0], t.tried|t.barred, c.cmd.entry.reg.clock.Now())
	t.joins = c.collapseKey != "" && c.cmd.flights.CanJoin(c.collapseKey)
	l, ok := c.admitAtOnce(t, choices)
	if ok {
		return l, nil
	}
	l, err = lease{origin: c.origin(t.number)}, ErrDrained
	for _, asksToWait := range [...]bool{false, true} {
		for _, choice := range choices {
			r := c.routeTo(choice)
			if c.asksToWait(r) != asksToWait {
				continue
			}
			l, err = c.admitTo(t, r)
			l.failedOver = t.failsOver(choice, choices)
			if err == nil {
				return l, nil
			}
		}
	}
	return l, err
}

// failsOver reports whether choice is a step away from an endpoint that has had
// the call, or from the best rank of the choices.
func (t *try) failsOver(choice balance.Choice, choices []balance.Choice) bool {
	return t.tried != 0 || choice.Rank > choices[0].Rank
}

// asksToWait reports whether the endpoint has asked for a wait that has not passed.
func (c *call[In, Out]) asksToWait(r route) bool {
	e := c.cmd.entry
	return r.Avoided || r.quota != "" && e.group.pauses.Left(r.quota, e.reg.clock.Now()) > 0
}

// admitAtOnce returns a whole lease, with its turn and its permit, from the first
// choice that has one to give.
func (c *call[In, Out]) admitAtOnce(t try, choices []balance.Choice) (lease, bool) {
	t.atOnce = true
	for _, choice := range choices {
		r := c.routeTo(choice)
		if !c.isAvailable(r) {
			continue
		}
		l, err := c.admitTo(t, r)
		acquired := err == nil && (t.joins || l.tryAcquire(c.ctx, c.settings, c.cost))
		if acquired {
			l.failedOver = t.failsOver(choice, choices)
			return l, true
		}
		l.release()
	}
	return lease{}, false
}

// isAvailable reports whether an endpoint has asked for no wait, and its
// circuit would admit a call now. Probes of one that hangs are spaced out, since
// each keeps a caller from an endpoint that works.
func (c *call[In, Out]) isAvailable(r route) bool {
	p := c.cmd.entry.group.partitions.enter(r.partition)
	defer p.leave()
	if r.Awaited && p.circuit.Probing() {
		return false
	}
	return !c.asksToWait(r) && p.circuit.Admits(c.cmd.entry.reg.clock.Now())
}

func (c *call[In, Out]) admitTo(t try, r route) (lease, error) {
	t.part = c.cmd.entry.group.partitions.enter(r.partition)
	defer t.part.leave()
	l := lease{origin: c.origin(t.number), quota: r.quota, endpoint: r.Endpoint, index: uint8(r.Index)}
	l.partition = r.partition
	err := l.admit(c.ctx, &t, c.settings)
	return l, err
}

// canMove reports whether an endpoint that is not among tried is available.
func (c *call[In, Out]) canMove(tried endpointSet) bool {
	if c.cmd.endpoints == nil {
		return false
	}
	var buffer [8]balance.Choice
	return slices.ContainsFunc(c.choices(buffer[:0], tried, c.cmd.entry.reg.clock.Now()), func(choice balance.Choice) bool {
		return c.isAvailable(c.routeTo(choice))
	})
}

// tellFailedOver says why a run is about to go where it does.
func (c *call[In, Out]) tellFailedOver(l *lease) {
	wanted := l.entry.count(events.FailedOver)
	if !wanted {
		return
	}
	e := l.event(events.FailedOver, 0, nil)
	e.Reason = "no endpoint of a better rank could take the call"
	if l.number > 1 {
		e.Reason = "the attempt before failed on another endpoint"
	}
	l.entry.reg.bus.Publish(c.ctx, e)
}
