package command

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/layers/balance"
	"github.com/resilient/resilient/internal/layers/breaker"
	"github.com/resilient/resilient/internal/layers/bucket"
	"github.com/resilient/resilient/internal/layers/fleetlimit"
	"github.com/resilient/resilient/internal/layers/permits"
	"github.com/resilient/resilient/internal/layers/retry"
)

// group is one dependency: the state that its commands share, by partition.
type group struct {
	reg        *Registry
	name       string
	partitions partitions
	buckets    *bucket.Buckets     // by partition, but apart from them: dropping one must not refill its bucket
	fleet      *fleetlimit.Limiter // nil unless the registry has a store
	pauses     bucket.Pauses       // of the quotas that calls have named
	balancer   balance.Balancer
	changes    [events.NumKinds]atomic.Uint64 // of its circuits and limits

	groupLevels // under the registry's lock
}

var stateKinds = [3]events.Kind{
	circuit.Closed: events.CircuitClosed, circuit.HalfOpen: events.CircuitHalfOpened, circuit.Open: events.CircuitOpened,
}

// configure gives valid settings to every partition, and reports whether they are new.
func (g *group) configure(s *config.Settings) bool {
	if g.buckets == nil {
		g.buckets = bucket.New(g.reg.clock, bucket.Settings(s.RateLimit))
	}
	g.buckets.Configure(bucket.Settings(s.RateLimit))
	g.configureFleet(s)
	return g.partitions.configure(g, s)
}

func (g *group) resetCircuits() {
	g.pauses.Clear()
	g.balancer.Reset()
	for _, p := range g.partitions.all() {
		p.circuit.Reset()
	}
}

// partition is the shared state for one host or tenant.
type partition struct {
	circuit  *breaker.Breaker
	bulkhead *permits.Bulkhead
	budget   *retry.Budget
	name     string
	usage
}

func (g *group) newPartition(name string, s *config.Settings) *partition {
	return &partition{
		name: name,
		bulkhead: permits.New(permits.Settings(s.Bulkhead), permits.Options{
			Epoch:    g.reg.clock.Epoch(),
			OnChange: func(c permits.Change) { g.limitChanged(name, c) },
		}),
		budget: retry.NewBudget(s.Retry.Budget, s.Retry.BudgetFloor),
		circuit: breaker.New(breaker.Settings(s.Circuit), breaker.Options{
			Epoch:    g.reg.clock.Epoch(),
			OnChange: func(c breaker.Change) { g.circuitChanged(name, c) },
		}),
	}
}

func (p *partition) configure(s *config.Settings) {
	p.circuit.Configure(breaker.Settings(s.Circuit))
	p.bulkhead.Configure(permits.Settings(s.Bulkhead))
	p.budget.Configure(s.Retry.Budget, s.Retry.BudgetFloor)
}

func (g *group) circuitChanged(partition string, c breaker.Change) {
	kind := stateKinds[c.State]
	if c.Holding {
		kind = events.CircuitHolding
	}
	g.tell(kind, partition, c.Reason)
}

func (g *group) limitChanged(partition string, c permits.Change) {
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
