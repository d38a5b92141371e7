package catalog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

type partition = command.PartitionStats

const usualLatencyHelp = "The learned time of a success when the dependency is not overloaded."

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
		Help: "Share of calls that the circuit turns away, to spare the dependency.",
		OfPartition: func(s *Sample, p *partition) Reading {
			return number(p.Circuit.Shedding).when(s.Settings.Circuit.Mode == circuit.Throttle || p.Circuit.Shedding > 0)
		},
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.shedding_reason", Unit: adminapi.Text, Title: "Shedding", Reason: true, Help: "Why calls are being shed.",
		OfPartition: func(_ *Sample, p *partition) Reading {
			if p.Circuit.Shedding == 0 {
				return Reading{}
			}
			return sentence(fmt.Sprintf("%d of the last %d calls have failed, as they do when a dependency is overloaded", p.Circuit.Failures, p.Circuit.Calls), p.Circuit.Shedding)
		},
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.usual_failure_rate", Unit: adminapi.Share, Title: "Usually failing",
		Help:             "The learned share of calls that fail even when all is well.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return number(p.Circuit.UsualFailureRate).when(learns(p)) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.opens_after", Unit: "{failure}", Title: "Circuit opens after",
		Help:             "So many failures in a row would open the circuit.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Circuit.OpensAfter) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.opens_after_time", Unit: adminapi.Seconds, Title: "Circuit opens no sooner than",
		Help:             "The failures would also have to last this long.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Circuit.OpensAfterTime.Seconds()) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "circuit.reason", Unit: adminapi.Text, Title: "Circuit", Reason: true, Help: "Why the circuit last acted.",
		OfPartition: func(s *Sample, p *partition) Reading {
			rank := float64(p.Circuit.State) + p.Circuit.Shedding
			return reason(p.Circuit.Reason, p.Circuit.ReasonAt, rank).when(s.Settings.Circuit.Mode != circuit.ForceOpen)
		},
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: adminapi.StatInFlight, Unit: "{run}", Title: "In flight", Help: "Runs of the whole group that are under way.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return number(p.Bulkhead.InFlight) },
		AcrossPartitions: adminapi.Sum, AcrossProcesses: adminapi.Sum,
	},
	{
		Name: "bulkhead.queued", Unit: "{call}", Title: "Queued", Note: "{} queued", Tone: adminapi.Warn,
		Help:             "Callers of the whole group that wait because the limit is reached.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return number(p.Bulkhead.Queued) },
		AcrossPartitions: adminapi.Sum, AcrossProcesses: adminapi.Sum,
	},
	{
		Name: "bulkhead.limit", Unit: "{run}", Help: "The limit in force for one partition. Under auto it is the ceiling, until an overload lowers it.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Bulkhead.Limit) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Sum,
	},
	{
		Name: adminapi.StatLimit, Unit: "{run}", Title: "Limit", NoMetric: true,
		Help:             "The most runs that may be in flight in one process and partition, while a limit applies.",
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Bulkhead.Limit).when(p.Bulkhead.Limited) },
		AcrossPartitions: adminapi.Min, AcrossProcesses: adminapi.Min,
	},
	{
		Name: "bulkhead.lowered", Unit: "{partition}", Note: "limit lowered", Tone: adminapi.Warn,
		Help: "The group's partitions whose limit has been lowered by an overload.",
		OfPartition: func(_ *Sample, p *partition) Reading {
			return number(oneIf(p.Bulkhead.Lowered)).when(p.Bulkhead.UsualLatency > 0 || p.Bulkhead.Lowered)
		},
		AcrossPartitions: adminapi.Sum, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "bulkhead.usual_latency", Unit: adminapi.Seconds,
		Help:             usualLatencyHelp,
		OfPartition:      func(_ *Sample, p *partition) Reading { return positive(p.Bulkhead.UsualLatency.Seconds()) },
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		// During an overload the limit's reason has the figure by which it was judged.
		Name: "bulkhead.calm_latency", Unit: adminapi.Seconds, Title: "Usual latency", NoMetric: true,
		Help: usualLatencyHelp,
		OfPartition: func(_ *Sample, p *partition) Reading {
			return positive(p.Bulkhead.UsualLatency.Seconds()).when(!p.Bulkhead.Lowered)
		},
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "bulkhead.reason", Unit: adminapi.Text, Title: "Limit", Reason: true, Help: "Why a learned limit applies, or was lifted.",
		OfPartition: func(s *Sample, p *partition) Reading {
			learned := p.Bulkhead.Limited && s.Settings.Bulkhead.Limit == bulkhead.AutoLimit // callers may only wait, so far
			return reason(p.Bulkhead.Reason, p.Bulkhead.ReasonAt, oneIf(learned)+oneIf(p.Bulkhead.Lowered))
		},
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
		Name: "partitions.all", Unit: "{partition}", Title: "Partitions", NoMetric: true,
		Help:            "Parts of the group, such as hosts or endpoints, that each have a circuit and a limit.",
		OfGroup:         func(s *Sample) Reading { return positive(len(s.Partitions)) },
		AcrossProcesses: adminapi.Max,
	},
	{
		Name: "partitions.unhealthy", Unit: adminapi.Text, Note: "{}", Tone: adminapi.Warn,
		Help:    "The partitions or endpoints whose circuit is not closed or is shedding, or that calls pass over.",
		OfGroup: unhealthy, AcrossProcesses: adminapi.Max,
	},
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
		Name: "abandoned_runs", Unit: "{run}", Title: "Abandoned", Note: "{} abandoned", Tone: adminapi.Warn,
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
		Name: "paused_quotas", Unit: "{quota}", Title: "Paused quotas", Note: "paused quotas: {}", Tone: adminapi.Warn,
		Help: "Quotas on which the dependency has asked for a wait that has not passed.",
		OfGroup: func(s *Sample) Reading {
			return number(s.Quotas.Paused).when(s.Count(events.Throttled) > 0 || s.Quotas.Paused > 0)
		},
		AcrossProcesses: adminapi.Max,
	},
	{
		Name: "paced_quotas", Unit: "{quota}", Note: "at a learned pace", Tone: adminapi.Warn,
		Help: "Quotas that keep to a pace which was learned from throttling.",
		OfGroup: func(s *Sample) Reading {
			return number(s.Quotas.Paced).when(s.Count(events.Throttled) > 0 || s.Quotas.Paced > 0)
		},
		AcrossProcesses: adminapi.Max,
	},
	{
		Name: "pace", Unit: "{run}/s", Title: "Learned pace", Help: "Runs a second that the slowest quota keeps to, since the dependency throttles it.",
		OfGroup:         func(s *Sample) Reading { return positive(s.Quotas.Pace) },
		AcrossProcesses: adminapi.Min,
	},
	{
		Name: "pace.reason", Unit: adminapi.Text, Title: "Learned pace", Reason: true, Help: "Why the slowest quota is paced.",
		OfGroup:         func(s *Sample) Reading { return reason(s.Quotas.Reason, s.Quotas.ReasonAt, s.Quotas.Paced) },
		AcrossProcesses: adminapi.Max,
	},
	{
		Name: "race.reason", Unit: adminapi.Text, Title: "Racing", Reason: true, Help: "Why an overdue call last got a further run.",
		OfPartition: func(_ *Sample, p *partition) Reading {
			return reason(p.Races.Reason, p.Races.ReasonAt, oneIf(p.Races.Reason != "" && time.Since(p.Races.ReasonAt) < recent))
		},
		AcrossPartitions: adminapi.Max, AcrossProcesses: adminapi.Max,
	},
	{
		Name: "hedge.delay", Unit: adminapi.Seconds, Title: "Hedge delay", Note: "hedging after {}", Tone: adminapi.Info,
		Help:            "Time after which a further run starts, while hedging acts.",
		OfCommand:       func(s *Sample) Reading { return positive(s.HedgeDelay.Seconds()) },
		AcrossProcesses: adminapi.Max,
	},
}

// unhealthy counts endpoints if those are all the partitions there are.
func unhealthy(s *Sample) Reading {
	n, all, noun := 0, len(s.Partitions), "partitions"
	for i := range s.Partitions {
		p := &s.Partitions[i]
		doubted := slices.ContainsFunc(s.Endpoints, func(e command.EndpointStats) bool { return e.Doubted && e.Name == p.Name })
		if p.Circuit.State != circuit.Closed || p.Circuit.Shedding > 0 || doubted {
			n++
		}
	}
	if n == 0 {
		return Reading{}
	}
	if all <= len(s.Endpoints) {
		all, noun = len(s.Endpoints), "endpoints"
	}
	return sentence(fmt.Sprintf("%d of %d %s unhealthy", n, all, noun), n)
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
		} else if e.Doubted {
			text += ", passed over, since its latest calls failed or are overdue"
		}
		each = append(each, text)
	}
	return strings.Join(each, "; ")
}

// learns reports whether the partition's circuit learns its failure rate.
func learns(p *partition) bool { return p.Circuit.OpensAfter > 0 }

// recent is how long a race counts as going on.
const recent = 10 * time.Second

func oneIf(holds bool) int {
	if holds {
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
