package command

import (
	"cmp"
	"slices"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command/internal/partition"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/ratelimit"
)

// Stats is a command at one moment. Reading it blocks no call for long and uses
// no probe. Its counters are read one by one, not all at one instant.
type Stats struct {
	Name, Group string

	// These belong to the group, and span its partitions.
	Circuit      circuit.State // the worst state
	Shedding     float64       // the greatest share being shed in throttle mode
	InFlight     int           // runs that hold a permit
	Queued       int           // callers waiting for one
	Limit        int           // the greatest limit in force; 0 if the bulkhead is off
	PausedQuotas int           // quotas whose remembered wait has not passed
	// Quotas says how throttling slows the group's calls down, and why.
	Quotas ratelimit.QuotaStats
	// Endpoints has those of Spec.Endpoints, in the order in which they were added.
	Endpoints []EndpointStats
	// Partitions has those that Spec.Partition named, and those of endpoints, sorted.
	Partitions []PartitionStats
	// Unpartitioned is the circuit and bulkhead of the calls that name no
	// partition, which without Spec.Partition is all of them.
	Unpartitioned PartitionStats

	// FleetLimit reports whether the rate limit is on and shared with other processes.
	FleetLimit bool
	// FallbackShare is the fraction of that limit which the process keeps to while
	// its store fails, and otherwise 0.
	FallbackShare float64

	// Abandoned counts runs that were left behind and have not returned.
	Abandoned int
	// Streams counts calls whose stream is still open.
	Streams int
	// HedgeDelay is the delay in force; 0 if nothing would be hedged.
	HedgeDelay time.Duration

	// Totals of ended calls since the command was made. Calls is the sum of the rest.
	Calls, Succeeded, Degraded, Failed, Canceled uint64
	// PutOff counts the calls of jobs that were rejected, and so only put off. They
	// are among Calls, and are no failures.
	PutOff uint64
	// Latency has the time of every run, until it returned or was left behind.
	// Calls that ran nothing, such as cache hits, do not hide a slow dependency.
	Latency Histogram

	counts    [events.NumKinds]uint64
	abilities abilities
}

// Lacks returns what the program must do before switching f on has any effect,
// such as "set Spec.CacheKey"; or "" if some command of this name is ready for it.
func (s Stats) Lacks(f config.Feature) string { return s.abilities.lacks(f) }

// Count returns how often kind has happened, whether or not anybody listened.
// Changes of the circuit and the limit are the group's.
func (s Stats) Count(kind events.Kind) uint64 { return s.counts[kind] }

// Counts returns the [Stats.Count] of every kind at once.
func (s Stats) Counts() [events.NumKinds]uint64 { return s.counts }

// PartitionStats is one partition at one moment.
type PartitionStats struct {
	Name     string
	Circuit  circuit.Stats
	Bulkhead bulkhead.Stats
	// Races says why a call was last raced for being overdue.
	Races hedge.Stats
}

// OverflowPartition is the name, in statistics and circuit events, of the
// partition that new ones share while partitions.max others are all busy. Each
// endpoint has one of its own, whose name begins with the endpoint's and a slash.
const OverflowPartition = partition.Overflow

// StatsReader reads the statistics of many commands at about one moment. It reads
// the partitions of a group only once, so the cost grows with the sum of commands
// and partitions and not with their product. The commands of a group then share
// one Stats.Partitions. It is not safe for concurrent use.
type StatsReader struct {
	reg    *Registry
	groups map[*group]*Stats // those that are costly to read
}

// StatsReader returns a reader for one pass over the commands.
func (r *Registry) StatsReader() *StatsReader { return &StatsReader{r, make(map[*group]*Stats)} }

// Stats returns the named command's statistics.
func (r *StatsReader) Stats(name string) (Stats, error) {
	e := r.reg.lookup(name)
	if e == nil {
		return Stats{}, r.reg.levels.Unknown(name)
	}
	if shared := r.groups[e.group]; shared != nil {
		return e.withOwn(*shared), nil
	}
	st := e.group.stats()
	if len(st.Partitions) > 0 || st.Quotas.Paused+st.Quotas.Paced > 0 {
		r.groups[e.group] = new(st)
	}
	return e.withOwn(st), nil
}

func (e *entry) stats() Stats { return e.withOwn(e.group.stats()) }

// stats returns only what spans the group's partitions and quotas.
func (g *group) stats() Stats {
	st := Stats{Group: g.name, Quotas: g.quotas.Stats()}
	st.PausedQuotas = st.Quotas.Paused
	all := g.partitions.All()
	st.Partitions = slices.Grow(st.Partitions, len(all)-1)
	for _, p := range all {
		ps := PartitionStats{Name: p.Name, Circuit: p.Circuit.Stats(), Bulkhead: p.Bulkhead.Stats(), Races: p.Races.Stats()}
		st.Circuit, st.Shedding = max(st.Circuit, ps.Circuit.State), max(st.Shedding, ps.Circuit.Shedding)
		st.InFlight += ps.Bulkhead.InFlight
		st.Queued += ps.Bulkhead.Queued
		st.Limit = max(st.Limit, ps.Bulkhead.Limit)
		if p == g.partitions.Main {
			st.Unpartitioned = ps
		} else {
			st.Partitions = append(st.Partitions, ps)
		}
	}
	slices.SortFunc(st.Partitions, func(a, b PartitionStats) int { return cmp.Compare(a.Name, b.Name) })
	return st
}

// withOwn completes the statistics of e's group with e's own.
func (e *entry) withOwn(st Stats) Stats {
	g := e.group
	st.Name, st.Latency, st.abilities = e.name, e.latency.snapshot(), abilities(e.abilities.Load())
	st.Abandoned, st.Streams = int(max(e.abandoned.Load(), 0)), int(e.streams.Load())
	st.Endpoints = g.endpointStats(e.snapshot.Load())
	st.FleetLimit = g.usesFleet(e.snapshot.Load())
	if st.FleetLimit {
		st.FallbackShare = g.fleet.Share()
	}
	if st.Lacks(config.Hedge) == "" {
		st.HedgeDelay, _ = e.hedger.Delay()
	}
	for kind := range st.counts {
		st.counts[kind] = e.counts[kind].Load() + g.changes[kind].Load()
	}
	for end, kinds := range endingKinds {
		calls := e.endings[end].Load()
		for _, kind := range kinds {
			st.counts[kind] += calls
		}
	}
	st.Succeeded, st.Degraded = st.counts[events.CallSucceeded], st.counts[events.CallDegraded]
	st.Failed, st.Canceled = st.counts[events.CallFailed], st.counts[events.CallCanceled]
	st.PutOff = st.counts[events.CallPutOff]
	st.Calls = st.Succeeded + st.Degraded + st.Failed + st.Canceled + st.PutOff
	return st
}
