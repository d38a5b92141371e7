package catalog

import (
	"fmt"
	"strings"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

type partition = command.PartitionStats

// Stats has every statistic but the counts of events and the histogram of latency.
var Stats = []Stat{
	{
		Name: "circuit.state", Help: "0 closed, 1 half-open, 2 open: the worst of the group's partitions.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return number(p.Circuit.State) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	transitions("closed", events.CircuitClosed),
	transitions("half_open", events.CircuitHalfOpened),
	transitions("open", events.CircuitOpened),
	{
		Name: "circuit.shedding", Unit: adminapi.Share, Title: "Shedding",
		Help: "Share of calls being shed in throttle mode: the greatest of the group's partitions.",
		OfPartition: func(s *Sample, p *partition) Reading {
			return number(p.Circuit.Shedding).when(s.Settings.Circuit.Mode == circuit.Throttle)
		},
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.usual_failure_rate", Unit: adminapi.Share, Title: "Usually failing",
		Help:             "The learned share of calls that fail, outages apart: the greatest of the group's partitions.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return number(p.Circuit.UsualFailureRate).when(learns(p)) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.opens_after", Unit: "{failure}", Title: "Opens after, in a row",
		Help:             "The learned run of failures that would open the circuit: the longest of the group's partitions.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Circuit.OpensAfter) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.opens_after_time", Unit: adminapi.Seconds, Title: "Opens after failing for",
		Help:             "How long that run would have to last: the longest of the group's partitions.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Circuit.OpensAfterTime.Seconds()) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.reason", Unit: adminapi.Text, Title: "Circuit", Help: "Why the circuit last acted.",
		OfPartition: func(_ *Sample, p *partition) Reading {
			return sentence(p.Circuit.Reason, 2*int(p.Circuit.State))
		},
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "bulkhead.in_flight", Unit: "{run}", Help: "Runs that hold a permit, in all of the group's partitions.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return number(p.Bulkhead.InFlight) },
		AcrossPartitions: adminapi.Sum, AcrossProcesses: adminapi.Sum,
	},
	{
		Name: "bulkhead.queued", Unit: "{call}", Note: "{} queued", Tone: adminapi.Warn,
		Help:             "Callers that wait for a permit, in all of the group's partitions.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return number(p.Bulkhead.Queued) },
		AcrossPartitions: adminapi.Sum, AcrossProcesses: adminapi.Sum,
	},
	{
		Name: "bulkhead.limit", Unit: "{run}", Help: "The limit in force for one partition. Under auto it is the ceiling, until an overload lowers it.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Bulkhead.Limit) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Sum,
	},
	{
		Name: "bulkhead.lowered", Unit: "{partition}", Note: "limit lowered", Tone: adminapi.Warn,
		Help:             "The group's partitions whose limit has been lowered by an overload.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return number(lowered(p)).when(p.Bulkhead.UsualLatency > 0) },
		AcrossPartitions: adminapi.Sum, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "bulkhead.usual_latency", Unit: adminapi.Seconds, Title: "Usual latency",
		Help:             "The learned mean time of a success with no queue before it: the greatest of the group's partitions.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Bulkhead.UsualLatency.Seconds()) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "bulkhead.reason", Unit: adminapi.Text, Title: "Limit", Help: "Why the limit was last lowered or lifted.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return sentence(p.Bulkhead.Reason, lowered(p)) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "ratelimit.rate", Unit: "{run}/s", Title: "Rate limit",
		Help: "Runs a second that one partition may start, while the rate limit is on and is that of one process.",
		OfGroup: func(s *Sample) Reading {
			return number(s.Settings.RateLimit.Rate).when(s.Settings.RateLimit.Enabled && !s.FleetLimit)
		},
		AcrossProcesses: adminapi.Sum,
	},
	{
		Name: "ratelimit.fleet_rate", Unit: "{run}/s", Title: "Fleet's rate limit",
		Help:            "Runs a second that all processes together may start in one partition.",
		OfGroup:         func(s *Sample) Reading { return number(s.Settings.RateLimit.Rate).when(s.FleetLimit) },
		AcrossProcesses: adminapi.Max,
	},
	{
		Name: "ratelimit.fallback", Unit: adminapi.Share, Title: "Own share of the rate", Note: "on own share of the rate limit", Tone: adminapi.Warn,
		Help:            "Share of the fleet's rate that the process keeps to while the store fails; otherwise 0.",
		OfGroup:         func(s *Sample) Reading { return number(s.FallbackShare).when(s.FleetLimit) },
		AcrossProcesses: adminapi.Max,
	},
	partitions("closed", circuit.Closed),
	partitions("half_open", circuit.HalfOpen),
	partitions("open", circuit.Open),
	{
		Name: "endpoints.drained", Unit: "{endpoint}", Note: "{} drained", Tone: adminapi.Info,
		Help: "Endpoints that an operator has drained.",
		OfGroup: func(s *Sample) Reading {
			n := 0
			for _, e := range s.Endpoints {
				if e.Drained {
					n++
				}
			}
			return number(n).when(len(s.Endpoints) > 0)
		},
		AcrossProcesses: adminapi.Max,
	},
	{
		Name: "endpoints", Unit: adminapi.Text, Title: "Endpoints",
		Help:            "Each endpoint's rank, runs in flight and recent latency.",
		OfGroup:         func(s *Sample) Reading { return sentence(describeEndpoints(s.Endpoints), 0) },
		AcrossProcesses: adminapi.Max,
	},
	{
		Name: "abandoned_runs", Unit: "{run}", Note: "{} abandoned", Tone: adminapi.Warn,
		Help:            "Runs that were left behind and have not returned.",
		OfCommand:       func(s *Sample) Reading { return number(s.Abandoned) },
		AcrossProcesses: adminapi.Sum,
	},
	{
		Name: "open_streams", Unit: "{stream}", Title: "Open streams", Note: "open streams: {}", Tone: adminapi.Info,
		Help:            "Calls whose stream or body is still being read.",
		OfCommand:       func(s *Sample) Reading { return number(s.Streams) },
		AcrossProcesses: adminapi.Sum,
	},
	{
		Name: "paused_quotas", Unit: "{quota}", Title: "Paused quotas", Note: "quotas spent: {}", Tone: adminapi.Warn,
		Help: "Quotas on which the dependency has asked for a wait that has not passed.",
		OfGroup: func(s *Sample) Reading {
			return number(s.PausedQuotas).when(s.Count(events.Throttled) > 0 || s.PausedQuotas > 0)
		},
		AcrossProcesses: adminapi.Max,
	},
	{
		Name: "hedge.delay", Unit: adminapi.Seconds, Title: "Hedge delay", Note: "hedging after {}", Tone: adminapi.Info,
		Help:            "Time after which a further run starts, while hedging acts.",
		OfCommand:       func(s *Sample) Reading { return positive(s.HedgeDelay.Seconds()) },
		AcrossProcesses: adminapi.Max,
	},
}

func describeEndpoints(endpoints []command.EndpointStats) string {
	var each []string
	for _, e := range endpoints {
		text := fmt.Sprintf("%s: rank %d, %d in flight", e.Name, e.Rank, e.InFlight)
		if e.Latency > 0 {
			text += ", " + e.Latency.Round(100*time.Microsecond).String()
		}
		if e.Drained {
			text += ", drained"
		}
		each = append(each, text)
	}
	return strings.Join(each, "; ")
}

// learns reports whether the partition's circuit learns its failure rate.
func learns(p *partition) bool { return p.Circuit.OpensAfter > 0 }

func lowered(p *partition) int {
	if p.Bulkhead.Lowered {
		return 1
	}
	return 0
}

func transitions(state string, kind events.Kind) Stat {
	return Stat{
		Name: "circuit.transitions", Label: "state", LabelValue: state, Unit: "{transition}", Counter: true,
		Help:            "Changes of the group's circuits, by new state.",
		OfGroup:         func(s *Sample) Reading { return number(s.Count(kind)) },
		AcrossProcesses: adminapi.Sum,
	}
}

func partitions(name string, state circuit.State) Stat {
	return Stat{
		Name: "partitions", Label: "state", LabelValue: name, Unit: "{partition}",
		Help: "The group's partitions, by the state of their circuit.",
		OfGroup: func(s *Sample) Reading {
			n := 0
			for i := range s.Partitions {
				if s.Partitions[i].Circuit.State == state {
					n++
				}
			}
			return number(n).when(len(s.Partitions) > 0)
		},
		AcrossProcesses: adminapi.Max, // replicas mostly call the same partitions
	}
}
