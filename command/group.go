package command

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command/internal/balance"
	"github.com/resilient/resilient/command/internal/partition"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/ratelimit"
)

// group is one dependency: the state that its commands share, by partition.
type group struct {
	reg        *Registry
	name       string
	partitions *partition.Set
	buckets    ratelimit.Limiter       // by partition, but apart from them: dropping one must not refill its bucket
	fleet      *ratelimit.FleetLimiter // nil unless the registry has a store
	quotas     ratelimit.Quotas        // the pauses and paces that throttling has asked for
	balancer   balance.Balancer
	changes    [events.NumKinds]atomic.Uint64 // of its circuits and limits
}

var stateKinds = [3]events.Kind{
	circuit.Closed: events.CircuitClosed, circuit.HalfOpen: events.CircuitHalfOpened, circuit.Open: events.CircuitOpened,
}

// configure gives valid settings to the rate limit and to every partition.
func (g *group) configure(s *config.Settings) {
	_ = g.buckets.Configure(s.RateLimit)
	g.configureFleet(s)
	if g.partitions == nil {
		g.partitions = partition.NewSet(g.reg.clock, s, g)
	} else {
		g.partitions.Configure(s)
	}
}

func (g *group) resetCircuits() {
	g.quotas.Clear()
	g.balancer.Reset()
	for _, p := range g.partitions.All() {
		p.Circuit.Reset()
	}
}

// CircuitChanged implements partition.Observer.
func (g *group) CircuitChanged(partition string, t circuit.Transition) {
	g.tell(stateKinds[t.State], partition, t.Reason)
}

// LimitChanged implements partition.Observer.
func (g *group) LimitChanged(partition string, c bulkhead.Change) {
	kind := events.LimitLifted
	if c.Lowered {
		kind = events.LimitLowered
	}
	g.tell(kind, partition, c.Reason)
}

func (g *group) tell(kind events.Kind, partition, reason string) {
	g.changes[kind].Add(1)
	if g.reg.bus.Wants(kind) {
		g.reg.bus.Publish(context.Background(), events.Event{Kind: kind, Command: g.name, Partition: partition, Time: time.Now(), Reason: reason})
	}
}
