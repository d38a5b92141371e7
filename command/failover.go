package command

import (
	"slices"
	"sync"

	"github.com/resilient/resilient/command/internal/partition"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/layers/balance"
)

// endpointSet has a bit for each of a command's endpoints, by index.
type endpointSet uint64

func (s endpointSet) has(i int) bool { return s&(1<<i) != 0 }

// endpoint is the state of one of Spec.Endpoints.
type endpoint struct {
	*balance.Endpoint
	part func() *partition.Partition // for the calls that name no partition
}

// addEndpoint makes the endpoint's own partition now, unless the calls may never need it.
func (g *group) addEndpoint(name string, rank int, partitioned bool) endpoint {
	e := endpoint{g.balancer.Add(name, rank), sync.OnceValue(func() *partition.Partition { return g.partitions.Pin(name) })}
	if !partitioned {
		e.part()
	}
	return e
}

// choices appends the endpoints that are neither drained nor in skip, best first.
func (c *call[In, Out]) choices(all []balance.Choice, skip endpointSet) []balance.Choice {
	all = slices.Grow(all, len(c.cmd.endpoints))
	for i, e := range c.cmd.endpoints {
		if !skip.has(i) && !isDrained(c.settings.Endpoints.Drained, e.Name) {
			all = append(all, balance.Choice{Endpoint: e.Endpoint, Index: i, Rank: c.cmd.spec.Endpoints[i].Rank})
		}
	}
	c.cmd.entry.group.balancer.Order(all, c.now())
	return all
}

// enter returns the call's place at an endpoint, whose partition the caller must
// leave. The call's partition and quota are kept apart for each endpoint.
func (c *call[In, Out]) enter(choice balance.Choice) place {
	at := place{partition: choice.Name, visit: visit{choice.Endpoint, uint8(choice.Index)}}
	if c.partition == "" {
		at.part = c.cmd.endpoints[choice.Index].part()
	} else {
		at.partition += "/" + c.partition
		at.part = c.cmd.entry.group.partitions.EnterAt(choice.Name, at.partition)
	}
	if c.quota != "" {
		at.quota = choice.Name + "/" + c.quota
	}
	return at
}

// admitAt lets go of what l holds, and takes it through the gates of an endpoint.
func (c *call[In, Out]) admitAt(l *lease, t *try, choice balance.Choice, how manner) error {
	l.release()
	l.holdings = holdings{}
	at := c.enter(choice)
	c.beginLease(l, t, at)
	at.part.Leave()
	return l.admit(c.ctx, c.settings, c.cost, how)
}

// admitToEndpoint admits l to the best endpoint, of those that t need not avoid,
// that can start a run at once. If none can, it waits at the best whose circuit
// admits it, as any other attempt does.
func (c *call[In, Out]) admitToEndpoint(l *lease, t *try) (err error) {
	var buffer [8]balance.Choice
	choices := c.choices(buffer[:0], t.avoid)
	if len(choices) == 0 {
		c.beginLease(l, t, c.directTo(t))
		l.gate = events.CircuitRejected
		return c.drained()
	}
	if !c.admitAtOnce(l, t, choices, mayProbe) {
		err = c.admitWaiting(l, t, choices)
	}
	if err == nil && (t.moves || c.cmd.spec.Endpoints[l.index].Rank > choices[0].Rank) {
		c.tellFailedOver(l)
	}
	return err
}

// drained returns the error for an attempt that has nowhere to go.
func (c *call[In, Out]) drained() error {
	if len(c.choices(nil, 0)) > 0 {
		return errKeptDrained
	}
	return ErrDrained
}

// admitElsewhere admits a further run of a race, if an endpoint that t need not avoid can start it at once.
func (c *call[In, Out]) admitElsewhere(l *lease, t *try) bool {
	return c.admitAtOnce(l, t, c.choices(nil, t.avoid), atOnce)
}

// admitAtOnce admits l to the first choice that need not wait, or leaves it vacant.
func (c *call[In, Out]) admitAtOnce(l *lease, t *try, choices []balance.Choice, how manner) bool {
	for _, choice := range choices {
		if c.isAvailable(choice) && c.admitAt(l, t, choice, how) == nil {
			return true
		}
	}
	l.release()
	l.holdings = holdings{}
	return false
}

func (c *call[In, Out]) admitWaiting(l *lease, t *try, choices []balance.Choice) (err error) {
	var willing, unwilling []balance.Choice
	for _, choice := range choices {
		if c.asksToWait(choice) {
			unwilling = append(unwilling, choice)
		} else {
			willing = append(willing, choice)
		}
	}
	for _, choice := range append(willing, unwilling...) {
		if err = c.admitAt(l, t, choice, waiting); err == nil || l.gate != events.CircuitRejected {
			break
		}
	}
	return err
}

// asksToWait reports whether the endpoint has asked for a wait that has not passed.
func (c *call[In, Out]) asksToWait(choice balance.Choice) bool {
	return choice.Avoided || c.quota != "" && c.cmd.entry.group.pauses.Left(choice.Name+"/"+c.quota, c.now()) > 0
}

// isAvailable reports whether an endpoint has asked for no wait, and its
// circuit would admit a call now. Probes of one that hangs are spaced out, since
// each keeps a caller from an endpoint that works.
func (c *call[In, Out]) isAvailable(choice balance.Choice) bool {
	p := c.enter(choice).part
	defer p.Leave()
	return !c.asksToWait(choice) && p.Circuit.Admits(c.now()) && (!choice.Awaited || p.Circuit.Healthy())
}

// canMove reports whether an endpoint that is not among tried is available.
func (c *call[In, Out]) canMove(tried endpointSet) bool {
	if c.cmd.endpoints == nil {
		return false
	}
	var buffer [8]balance.Choice
	return slices.ContainsFunc(c.choices(buffer[:0], tried), c.isAvailable)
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
