// Package sim runs real commands against a simulated dependency in virtual time.
// Its tests hold the default settings to what they promise in an incident.
//
// Everything random is drawn from the scenario's seed and the call's number, so
// runs with and without protection meet the same calls.
//
// The tests make millions of calls, so they are left out under the race detector.
package sim

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

// NoLimit is the [Scenario.Limit] that switches the time limit off.
const NoLimit time.Duration = -1

// Spec is that of a scenario's commands.
type Spec = command.Spec[*Call, struct{}]

// Scenario is an incident. Its times count from the onset, so those of the
// healthy time before it are negative.
type Scenario struct {
	Seed           uint64
	Before, Length time.Duration

	// These four describe the usual callers, whose kind is "". See [Callers].
	Rate     func(t time.Duration) float64
	Bursts   map[time.Duration]int
	Deadline time.Duration
	LowShare float64
	// Others are further kinds of caller, who use the same command.
	Others []Callers

	// Server is the dependency, unless there are Endpoints.
	Server    Server
	Endpoints []Endpoint

	Processes int           // that share the server; 0 means 1
	JoinEvery time.Duration // process i makes no call before i times this
	// Stalls are the times at which the callers' machine has no CPU for them, in
	// order. Calls begin, and answers are seen, only at the end of one.
	Stalls []Stall

	// Limit is timeout.limit; 0 leaves the default.
	Limit time.Duration
	// Settings changes the defaults, and Spec the command. Each may be nil.
	Settings func(*config.Settings)
	Spec     func(*Spec)
}

// Endpoint is one of several servers behind a command.
type Endpoint struct {
	Name   string
	Rank   int
	Server Server
}

// Stall is a stretch of time.
type Stall struct{ From, Until time.Duration }

// awake returns the first time from t at which the callers can run.
func (s *Scenario) awake(t time.Duration) time.Duration {
	i := sort.Search(len(s.Stalls), func(i int) bool { return s.Stalls[i].Until > t })
	if i < len(s.Stalls) && s.Stalls[i].From <= t {
		return s.Stalls[i].Until
	}
	return t
}

// Unprotected returns the scenario for a bare caller, who has only the time limit
// and any retries.
func (s Scenario) Unprotected() Scenario {
	others := s.Settings
	s.Settings = func(c *config.Settings) {
		if others != nil {
			others(c)
		}
		c.Circuit.Enabled, c.Bulkhead.Enabled = false, false
	}
	return s
}

// A play is a scenario under way.
type play struct {
	*Scenario
	onset    time.Time
	kinds    []Callers
	servers  map[string]*server // by endpoint; "" if there is none
	routes   map[string]*server // by kind of caller, for those that have their own
	commands []*command.Command[*Call, struct{}]

	mu     sync.Mutex
	result Result
}

// Run plays the scenario in a bubble of its own.
func (s Scenario) Run(t *testing.T) Result {
	p := &play{Scenario: &s, servers: map[string]*server{}, routes: map[string]*server{}}
	p.kinds = append([]Callers{{Rate: s.Rate, Bursts: s.Bursts, Deadline: s.Deadline, LowShare: s.LowShare}}, s.Others...)
	arrivals := p.arrivals()
	synctest.Test(t, func(t *testing.T) {
		// Seeds differ in where they begin on the wall clock, too.
		time.Sleep(time.Duration(rand.New(rand.NewPCG(s.Seed, 0)).Int64N(int64(time.Hour))))
		p.start()
		var callers sync.WaitGroup
		for kind := range p.kinds {
			p.startWorkers(t.Context(), kind, &callers)
		}
		for i := range arrivals {
			c := &arrivals[i]
			time.Sleep(s.awake(c.At) - p.now())
			callers.Go(func() { p.call(t.Context(), c) })
		}
		p.result.Stats = p.commands[0].Stats()
		callers.Wait()
		p.stop()
	})
	p.result.Calls = append(arrivals, p.result.Calls...)
	slices.SortStableFunc(p.result.Calls, func(a, b Call) int { return cmp.Compare(a.At, b.At) })
	return p.result
}

func (p *play) now() time.Duration { return time.Since(p.onset) }

func (p *play) start() {
	p.onset = time.Now().Add(p.Before)
	p.servers[""] = p.Server.start(p.onset, p.Length, p.Seed)
	for _, e := range p.Endpoints {
		p.servers[e.Name] = e.Server.start(p.onset, p.Length, p.Seed)
	}
	for _, k := range p.kinds {
		if k.Route != nil {
			p.routes[k.Kind] = k.Route.start(p.onset, p.Length, p.Seed)
		}
	}
	for process := range max(p.Processes, 1) {
		p.commands = append(p.commands, p.newCommand(process))
	}
}

func (p *play) stop() {
	for _, servers := range []map[string]*server{p.servers, p.routes} {
		for _, s := range servers {
			s.stop()
		}
	}
	p.result.Served = p.servers[""].served()
}

func (p *play) newCommand(process int) *command.Command[*Call, struct{}] {
	reg := command.NewRegistry()
	reg.Events().Observe(func(_ context.Context, e events.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.result.Changes = append(p.result.Changes, Change{At: p.now(), Process: process, Partition: e.Partition, Kind: e.Kind, Reason: e.Reason})
	}, events.CircuitOpened, events.CircuitClosed, events.LimitLowered, events.LimitLifted)
	spec := Spec{Name: "sim", Run: p.run, Settings: p.settings}
	for _, e := range p.Endpoints {
		spec.Endpoints = append(spec.Endpoints, command.Endpoint[*Call]{Name: e.Name, Rank: e.Rank})
	}
	if p.Spec != nil {
		p.Spec(&spec)
	}
	return command.Must(command.New(reg, spec))
}

func (p *play) settings(c *config.Settings) {
	switch {
	case p.Limit == NoLimit:
		c.Timeout.Enabled = false
	case p.Limit > 0:
		c.Timeout.Limit = p.Limit
	}
	if p.Settings != nil {
		p.Settings(c)
	}
}

// run is the Run of the commands.
func (p *play) run(ctx context.Context, c *Call) (struct{}, error) {
	c.Sent++
	if len(p.Endpoints) > 0 {
		c.Endpoint = command.EndpointOf(ctx)
	}
	err := cmp.Or(p.routes[c.Kind], p.servers[c.Endpoint]).serve(ctx, c)
	if len(p.Stalls) > 0 {
		time.Sleep(p.awake(p.now()) - p.now())
	}
	return struct{}{}, err
}
