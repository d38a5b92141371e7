package command

import (
	"math"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command/internal/balance"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/request"
)

// This file chooses the endpoint of an attempt. retry.go decides whether there is another.

// endpointSet has a bit for each of a command's endpoints, by index.
type endpointSet = balance.Mask

// routing is what the attempts before one say about where it should go.
type routing struct {
	avoid endpointSet // where it must not go
	last  endpointSet // where it should go only if no other is healthy
	moves bool        // it leaves an endpoint that has had the call
	free  int         // how many of them spent no attempt
}

// enter returns the call's place at an endpoint, whose partition the caller must
// leave. The call's partition and quota are kept apart for each endpoint.
func (c *call[In, Out]) enter(i int) place {
	e := c.cmd.endpoints.Members[i].Endpoint
	at := place{partition: e.Name, visit: visit{endpoint: e, index: uint8(i)}}
	if c.partition == "" {
		at.part = c.cmd.endpoints.parts[i]()
	} else {
		at.partition += "/" + c.partition
		at.part = c.cmd.entry.group.partitions.EnterAt(e.Name, at.partition)
	}
	if c.quota != "" {
		at.quota = e.Name + "/" + c.quota
	}
	return at
}

// beginAt lets go of what l holds, and begins it anew at an endpoint.
func (c *call[In, Out]) beginAt(l *lease, t *try, i int) {
	l.vacate()
	at := c.enter(i)
	c.beginLease(l, t, at)
	at.part.Leave()
}

func (l *lease) vacate() {
	if l.entry != nil {
		l.release()
		l.holdings = holdings{}
	}
}

// query asks for an endpoint that is not drained, and that r allows.
func (c *call[In, Out]) query(r *routing) balance.Query {
	return balance.Query{Now: c.now(), Among: c.cmd.endpoints.undrained(c.settings) &^ r.avoid, Last: r.last}
}

// isMovable reports whether a run of the call that failed or hung could be cut
// short, and followed by one on another endpoint.
func (c *call[In, Out]) isMovable() bool {
	return c.settings.Retry.Enabled && c.cmd.reach != final && !c.cmd.spec.KeepEndpoint && !c.traits().Has(request.Spent|request.Lasting)
}

// admitToEndpoint admits l to the best endpoint that can start a run at once. If
// none can, it waits at the best whose circuit admits it, as any other attempt does.
func (c *call[In, Out]) admitToEndpoint(l *lease, t *try) (err error) {
	q := c.query(&t.routing)
	if q.Among == 0 {
		c.beginLease(l, t, c.directTo(t))
		l.gate = events.CircuitRejected
		if c.cmd.endpoints.undrained(c.settings) != 0 {
			return errKeptDrained
		}
		return ErrDrained
	}
	first := q
	if t.number == 1 { // so a call is a probe once at most
		if first.Risk = balance.Lost; c.isMovable() {
			first.Risk = balance.Movable
		}
	}
	if !c.admitAtOnce(l, t, first) {
		err = c.admitWaiting(l, t, q)
	}
	if err == nil && (t.moves || c.cmd.endpoints.Outranked(int(l.index), q.Among)) {
		c.tellFailedOver(l)
	}
	return err
}

// admitElsewhere admits a further run of a race, if an endpoint that t need not avoid can start it at once.
func (c *call[In, Out]) admitElsewhere(l *lease, t *try) bool {
	return c.admitAtOnce(l, t, c.query(&t.routing))
}

// admitAtOnce admits l to the best endpoint that need not wait, or leaves it vacant.
func (c *call[In, Out]) admitAtOnce(l *lease, t *try, q balance.Query) bool {
	for rest := q; ; {
		i, doubted := c.cmd.endpoints.Best(rest)
		if i < 0 {
			l.vacate()
			return false
		}
		rest.Among &^= 1 << i
		if c.isSlowedAt(c.cmd.endpoints.Members[i].Name) {
			continue
		}
		c.beginAt(l, t, i)
		if !doubted {
			err := l.admit(c.ctx, c.settings, c.cost, atOnce)
			if err == nil {
				return true
			}
			_, doubted = err.(*circuit.OpenError) //nolint:errorlint // the circuit returns it bare
		}
		if doubted && c.admitProbe(l, t, q) {
			return true
		}
	}
}

// admitProbe admits l as the probe of its endpoint, if that is due and costs
// little enough. If the endpoint has a health check, it starts that instead.
func (c *call[In, Out]) admitProbe(l *lease, t *try, q balance.Query) bool {
	i := int(l.index)
	if !l.part.Circuit.Admits(l.now) {
		return false
	}
	limit, due := c.cmd.endpoints.Probe(i, q)
	switch {
	case !due:
		return false
	case c.cmd.endpoints.Members[i].HasCheck:
		go c.cmd.checkHealth(c.enter(i))
		return false
	case q.Risk == balance.Movable:
		l.probe = true
		c.shorten(l, min(limit, clock.Left(c.ctx)/2, (t.until-l.now)/2))
	}
	return l.admit(c.ctx, c.settings, c.cost, mayProbe) == nil
}

// shorten gives a probe a time limit that leaves its caller the time to go elsewhere.
func (c *call[In, Out]) shorten(l *lease, limit time.Duration) {
	if limit < min(l.limit, math.MaxInt64/4) { // half of no deadline is none
		l.limit = limit
		l.startTime()
	}
}

// admitWaiting goes through the endpoints until a circuit admits l: first the
// healthy ones whose circuits are closed, and then all, from the least bad.
func (c *call[In, Out]) admitWaiting(l *lease, t *try, q balance.Query) (err error) {
	decides := func(i int, how manner) bool {
		c.beginAt(l, t, i)
		err = l.admit(c.ctx, c.settings, c.cost, how)
		return err == nil || l.gate != events.CircuitRejected
	}
	for rest := q; ; {
		i, _ := c.cmd.endpoints.Best(rest)
		if i < 0 {
			break
		}
		if rest.Among &^= 1 << i; !c.isSlowedAt(c.cmd.endpoints.Members[i].Name) && decides(i, mayWait) {
			return err
		}
	}
	if t.moves { // to one that canMove found
		q.Among = c.available(q.Among)
	}
	for q.Among != 0 {
		i := c.cmd.endpoints.LastResort(q)
		if q.Among &^= 1 << i; decides(i, waiting) {
			break
		}
	}
	return err
}

// available returns those of the endpoints that can take the call, or all of them
// if none can.
func (c *call[In, Out]) available(among endpointSet) endpointSet {
	for i := range c.cmd.endpoints.Members {
		if among.Has(i) && among != 1<<i && !c.isAvailable(i) {
			among &^= 1 << i
		}
	}
	return among
}

// isAvailable reports whether an endpoint has asked for no wait, and its circuit
// would admit a call now.
func (c *call[In, Out]) isAvailable(i int) bool {
	at, now := c.enter(i), c.now()
	defer at.part.Leave()
	return !at.endpoint.Avoided(now) && !c.isSlowedAt(at.endpoint.Name) && at.part.Circuit.Admits(now)
}

// canMove reports whether an endpoint that is not to be avoided is available.
// One that is in doubt counts only if evenDoubted.
func (c *call[In, Out]) canMove(avoid endpointSet, evenDoubted bool) bool {
	if c.cmd.endpoints == nil {
		return false
	}
	q := c.query(&routing{avoid: avoid})
	for i, m := range c.cmd.endpoints.Members {
		if q.Among.Has(i) && (evenDoubted || !m.Doubted(q.Now)) && c.isAvailable(i) {
			return true
		}
	}
	return false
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
