// Package telemetry defines the metrics and the words that Prometheus,
// OpenTelemetry and the log have in common.
package telemetry

import (
	"iter"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

// Sample is one command at one moment.
type Sample struct {
	command.Stats
	Settings config.Settings
	// ForGroup is true for one member of each group, which reports what they share.
	ForGroup bool
}

// Samples yields each command in turn, sorted by name, in one reused Sample.
func Samples(reg *command.Registry) iter.Seq[*Sample] {
	return func(yield func(*Sample) bool) {
		names := reg.Names()
		var s Sample
		seen := make(map[string]bool, len(names))
		for _, name := range names {
			s.Stats, _ = reg.Stats(name) // a name is never removed
			s.Settings, _ = reg.Settings(name)
			s.ForGroup, seen[s.Group] = !seen[s.Group], true
			if !yield(&s) {
				return
			}
		}
	}
}

// Metric is a number that each command, or each group, reports.
type Metric struct {
	Name, Unit, Help string // as OpenTelemetry spells them
	Counter          bool
	OfGroup          bool
	// Label names what tells the Series apart, if there are several.
	Label  string
	Series []Series
}

// Series is one series of a metric.
type Series struct {
	Label string
	// Read returns the value, and whether the sample has this series.
	Read func(*Sample) (float64, bool)
}

// Owner returns the label that names whose metric this is, and its value for s.
func (m *Metric) Owner(s *Sample) (label, name string) {
	if m.OfGroup {
		return "group", s.Group
	}
	return "command", s.Name
}

// Metrics has all but the histograms and Rejections, which belongs to the registry.
var Metrics = []Metric{
	{
		Name: "resilient.calls", Unit: "{call}", Help: "Calls that have ended.",
		Counter: true, Label: "outcome",
		Series: counts(Outcome, events.CallSucceeded, events.CallDegraded, events.CallFailed, events.CallCanceled),
	},
	{
		Name: "resilient.events", Unit: "{event}", Help: "What has happened on the way of calls, and to a command's settings.",
		Counter: true, Label: "event", Series: eventCounts(),
	},
	{
		Name: "resilient.abandoned_runs", Unit: "{run}", Help: "Runs that were left behind and have not returned.",
		Series: one(func(s *Sample) (float64, bool) { return float64(s.Abandoned), true }),
	},
	{
		Name: "resilient.hedge.delay", Unit: "s", Help: "Time after which a further run starts, while hedging acts.",
		Series: one(func(s *Sample) (float64, bool) { return s.HedgeDelay.Seconds(), s.HedgeDelay > 0 }),
	},
	{
		Name: "resilient.circuit.state", Help: "0 closed, 1 half-open, 2 open: the worst of the group's partitions.", OfGroup: true,
		Series: one(func(s *Sample) (float64, bool) { return float64(s.Circuit), true }),
	},
	{
		Name: "resilient.circuit.transitions", Unit: "{transition}", Help: "Changes of the group's circuits, by new state.",
		Counter: true, OfGroup: true, Label: "state",
		Series: counts(stateAfter, events.CircuitClosed, events.CircuitHalfOpened, events.CircuitOpened),
	},
	{
		Name: "resilient.circuit.shedding", Unit: "1", Help: "Share of calls being shed in throttle mode: the greatest of the group's partitions.", OfGroup: true,
		Series: one(func(s *Sample) (float64, bool) { return s.Shedding, s.Settings.Circuit.Mode == circuit.Throttle }),
	},
	{
		Name: "resilient.bulkhead.in_flight", Unit: "{run}", Help: "Runs that hold a permit, in all of the group's partitions.", OfGroup: true,
		Series: one(func(s *Sample) (float64, bool) { return float64(s.InFlight), true }),
	},
	{
		Name: "resilient.bulkhead.queued", Unit: "{call}", Help: "Callers that wait for a permit, in all of the group's partitions.", OfGroup: true,
		Series: one(func(s *Sample) (float64, bool) { return float64(s.Queued), true }),
	},
	{
		Name: "resilient.bulkhead.limit", Unit: "{run}", Help: "The limit in force for one partition, which an adaptive bulkhead moves.", OfGroup: true,
		Series: one(func(s *Sample) (float64, bool) { return float64(s.Limit), s.Limit > 0 }),
	},
	{
		Name: "resilient.ratelimit.rate", Unit: "{run}/s", Help: "Runs a second that one partition may start, while the rate limit is on.", OfGroup: true,
		Series: one(func(s *Sample) (float64, bool) { return s.Settings.RateLimit.Rate, s.Settings.RateLimit.Enabled }),
	},
	{
		Name: "resilient.partitions", Unit: "{partition}", Help: "The group's partitions, by the state of their circuit.",
		OfGroup: true, Label: "state",
		Series: []Series{partitions(circuit.Closed), partitions(circuit.HalfOpen), partitions(circuit.Open)},
	},
}

// Rejections describes [command.Registry.SettingsRejections].
var Rejections = Metric{
	Name: "resilient.settings.rejections", Unit: "{rejection}", Counter: true,
	Help: "Updates that were refused, and times that a settings file or etcd could not be read.",
}

func one(read func(*Sample) (float64, bool)) []Series { return []Series{{Read: read}} }

func counts(label func(events.Kind) string, kinds ...events.Kind) (all []Series) {
	for _, kind := range kinds {
		all = append(all, Series{label(kind), func(s *Sample) (float64, bool) { return float64(s.Count(kind)), true }})
	}
	return all
}

var stateNames = [...]string{circuit.Closed: "closed", circuit.HalfOpen: "half_open", circuit.Open: "open"}

func stateAfter(kind events.Kind) string {
	return stateNames[map[events.Kind]circuit.State{events.CircuitHalfOpened: circuit.HalfOpen, events.CircuitOpened: circuit.Open}[kind]]
}

func partitions(state circuit.State) Series {
	return Series{stateNames[state], func(s *Sample) (n float64, _ bool) {
		for i := range s.Partitions {
			if s.Partitions[i].Circuit.State == state {
				n++
			}
		}
		return n, len(s.Partitions) > 0
	}}
}

func eventCounts() (all []Series) {
	for kind := range events.NumKinds {
		if !kind.IsFinal() && !OfCircuit(kind) {
			all = append(all, Series{EventName(kind), func(s *Sample) (float64, bool) {
				return float64(s.Count(kind)), s.Count(kind) > 0 || expected(kind, s)
			}})
		}
	}
	return all
}

// expected reports whether kind should have a series before it first happens.
// A series that starts at 1 hides that 1 from increase(), so what is worth an
// alert starts at 0; a series for every kind would double the size of a scrape.
func expected(kind events.Kind, s *Sample) bool {
	switch kind {
	case events.AttemptFailed, events.TimedOut, events.Panicked, events.BulkheadRejected, events.CircuitRejected, events.FallbackFailed:
		return true
	case events.CacheHit, events.CacheStale, events.CacheStoreFailed:
		return s.Count(events.CacheMiss) > 0
	case events.Retrying, events.RetryDenied:
		return s.Settings.Retry.Enabled
	case events.Hedged:
		return s.Settings.Hedge.Enabled
	case events.RateLimited:
		return s.Settings.RateLimit.Enabled
	case events.CircuitThrottled:
		return s.Settings.Circuit.Mode == circuit.Throttle
	case events.ChaosInjected:
		return s.Settings.Chaos.Enabled
	}
	return false
}
