// Package telemetry is all that the Prometheus and OpenTelemetry modules use of
// this module's internals: a list of metrics, their readings, and a few words.
// Those modules may be of another version, so keep it compatible. A new
// statistic needs no change here: it is a row in package catalog.
package telemetry

import (
	"iter"
	"slices"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
)

// Metric is a number that each command, or each group, reports.
type Metric struct {
	Name, Unit, Help string // as OpenTelemetry spells them
	Counter          bool
	OfGroup          bool
	// Label names what tells the series apart, and Series has its value for each.
	// A metric with no label has one series, "".
	Label  string
	Series []string

	rows []catalog.Stat // one for each series
}

// Metrics has all but the histograms and Rejections, which belongs to the registry.
var Metrics = metricsOf(slices.Concat(eventCounts(), catalog.Stats))

// Rejections describes [command.Registry.SettingsRejections].
var Rejections = Metric{
	Name: "resilient.settings.rejections", Unit: "{rejection}", Counter: true,
	Help: "Updates that were refused, and times that a settings file or etcd could not be read.",
}

// Sample is the metrics of one command at one moment.
type Sample struct {
	Command, Group string
	Latency        *command.Histogram
	// Points has the series that exist just now. Those of a group are in the
	// sample of its first command only.
	Points []Point
}

// Point is the value of Metrics[Metric].Series[Series].
type Point struct {
	Metric, Series int
	Value          float64
}

// Samples yields each command in turn, sorted by name, in one reused Sample.
func Samples(reg *command.Registry) iter.Seq[*Sample] {
	return func(yield func(*Sample) bool) {
		var source catalog.Sample
		var s Sample
		reader, seen := reg.StatsReader(), make(map[string]bool)
		for _, name := range reg.Names() {
			source.Stats, _ = reader.Stats(name) // a name is never removed
			source.Settings, _ = reg.Settings(name)
			s = Sample{name, source.Group, &source.Latency, appendPoints(s.Points[:0], &source, !seen[source.Group])}
			seen[source.Group] = true
			if !yield(&s) {
				return
			}
		}
	}
}

func appendPoints(points []Point, source *catalog.Sample, withGroup bool) []Point {
	for i := range Metrics {
		m := &Metrics[i]
		if m.OfGroup && !withGroup {
			continue
		}
		for j := range m.rows {
			if r := m.rows[j].Read(source); r.Applies {
				points = append(points, Point{i, j, r.Number})
			}
		}
	}
	return points
}

// metricsOf joins the rows of one name into a metric, and leaves out those that are none.
func metricsOf(rows []catalog.Stat) (all []Metric) {
	for _, row := range rows {
		if row.Unit == adminapi.Text || row.NoMetric {
			continue
		}
		name := "resilient." + row.Name
		i := slices.IndexFunc(all, func(m Metric) bool { return m.Name == name })
		if i < 0 {
			i = len(all)
			all = append(all, Metric{Name: name, Unit: string(row.Unit), Help: row.Help, Counter: row.Counter, OfGroup: row.Shared(), Label: row.Label})
		}
		all[i].Series = append(all[i].Series, row.LabelValue)
		all[i].rows = append(all[i].rows, row)
	}
	return all
}

// eventCounts has a row for each kind but the changes of a circuit, which the
// catalog counts by their new state.
func eventCounts() (rows []catalog.Stat) {
	for kind := range events.NumKinds {
		k := catalog.Kinds[kind]
		read := func(s *catalog.Sample) catalog.Reading {
			n := s.Count(kind)
			applies := n > 0 || kind.IsFinal() || k.Expected != nil && k.Expected(s)
			return catalog.Reading{Value: adminapi.Value{Number: float64(n)}, Applies: applies}
		}
		row := catalog.Stat{Label: "event", LabelValue: EventName(kind), Unit: "{event}", Counter: true}
		switch {
		case k.Topic == catalog.Circuits: // circuit.transitions counts them
			continue
		case kind.IsFinal():
			row.Name, row.Help, row.OfCommand = "calls", "Calls that have ended.", read
			row.Label, row.LabelValue, row.Unit = "outcome", Outcome(kind), "{call}"
		case k.Topic.Shared():
			row.Name, row.Help, row.OfGroup = "group.events", "What has happened to a group's limits.", read
		default:
			row.Name, row.Help, row.OfCommand = "events", "What has happened during calls, and to a command's settings.", read
		}
		rows = append(rows, row)
	}
	return rows
}
