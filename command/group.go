package command

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/layers/breaker"
	"github.com/resilient/resilient/internal/layers/permits"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
)

// OverflowPartition is the name, in statistics and circuit events, of the
// partition that new ones share while partitions.max others are all busy.
const OverflowPartition = "(overflow)"

// group is one dependency: the state that its commands share, by partition.
type group struct {
	reg     *Registry
	name    string
	main    *partition // for calls with no partition
	changes [3]atomic.Uint64

	groupLevels // under the registry's lock

	mu       sync.Mutex
	settings *config.Settings
	parts    map[string]*partition
	overflow *partition
	// Idle partitions, longest idle first. The unhealthy are dropped last.
	idle, idleUnhealthy partitionList
}

var stateKinds = [3]events.Kind{
	circuit.Closed: events.CircuitClosed, circuit.HalfOpen: events.CircuitHalfOpened, circuit.Open: events.CircuitOpened,
}

func (g *group) newPartition(name string) *partition {
	s := g.settings // valid, so the layers accept it
	return &partition{
		name:     name,
		bulkhead: permits.New(permits.Settings(s.Bulkhead)),
		limiter:  Must(ratelimit.New(s.RateLimit)),
		budget:   Must(retrypolicy.NewBudget(s.Retry)),
		circuit: breaker.New(breaker.Settings(s.Circuit), breaker.Options{
			Epoch: g.reg.clock.Epoch(),
			OnChange: func(state circuit.State) {
				g.changes[state].Add(1)
				if kind := stateKinds[state]; g.reg.bus.Wants(kind) {
					g.reg.bus.Publish(context.Background(), events.Event{Kind: kind, Command: g.name, Partition: name, Time: time.Now()})
				}
			},
		}),
	}
}

// configure gives valid settings to every partition, and reports whether they are new.
func (g *group) configure(s *config.Settings) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.settings != nil && *g.settings == *s {
		return false
	}
	if g.settings = s; g.main == nil {
		g.main = g.newPartition("")
		return true
	}
	g.shrink(s.Partitions.Max)
	for _, p := range g.all() {
		p.circuit.Configure(breaker.Settings(s.Circuit))
		p.bulkhead.Configure(permits.Settings(s.Bulkhead))
		_ = p.limiter.Configure(s.RateLimit)
		_ = p.budget.Configure(s.Retry)
	}
	return true
}

// all returns every partition, main first. The lock is held.
func (g *group) all() []*partition {
	all := slices.AppendSeq(append(make([]*partition, 0, len(g.parts)+2), g.main), maps.Values(g.parts))
	if g.overflow != nil {
		all = append(all, g.overflow)
	}
	return all
}

func (g *group) partitions() []*partition {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.all()
}

func (g *group) resetCircuits() {
	for _, p := range g.partitions() {
		p.circuit.Reset()
		if p.owner != nil {
			g.file(p)
		}
	}
}

// enter returns the named partition, which stays until leave is called.
func (g *group) enter(name string) *partition {
	if name == "" {
		return g.main
	}
	return g.enterNamed(name)
}

func (g *group) enterNamed(name string) *partition {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.parts[name]
	if p == nil {
		if !g.shrink(g.settings.Partitions.Max - 1) {
			if g.overflow == nil {
				g.overflow = g.newPartition(OverflowPartition)
			}
			return g.overflow
		}
		if g.parts == nil {
			g.parts = make(map[string]*partition)
		}
		p = g.newPartition(name)
		p.owner, g.parts[name] = g, p
	}
	p.users.Add(1)
	p.unlist()
	return p
}

// shrink drops idle partitions until at most n are left, and reports whether it could.
func (g *group) shrink(n int) bool {
	for len(g.parts) > n {
		p := g.idle.first
		if p == nil {
			if p = g.idleUnhealthy.first; p == nil {
				return false
			}
		}
		p.unlist()
		delete(g.parts, p.name)
	}
	return true
}

// file puts p on the right idle list, if it is idle and has not been dropped.
func (g *group) file(p *partition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.users.Load() > 0 || g.parts[p.name] != p {
		return
	}
	if p.unlist(); p.circuit.Healthy() {
		g.idle.push(p)
	} else {
		g.idleUnhealthy.push(p)
	}
}
