package resilientprom

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/internal/telemetry"
)

// Collector is a prometheus.Collector for one registry. To export several, tell
// them apart with prometheus.WrapRegistererWith.
type Collector struct {
	reg                       *command.Registry
	buckets                   []time.Duration
	descs                     []*prometheus.Desc // for each of telemetry.Metrics
	info, latency, rejections *prometheus.Desc
	labels                    sync.Map // a command's name to its *labels
}

var _ prometheus.Collector = (*Collector)(nil)

// Option changes a new collector.
type Option func(*Collector)

// WithBuckets sets the bounds of the latency histogram, which by default has 13
// from 1 ms to 10 s. Each is raised to the next that commands count by: 1, 1.25,
// 1.5, 2, 2.5, 3, 4, 5, 6 or 8 times a power of ten, from 1 µs to 1,000 s.
func WithBuckets(bounds ...time.Duration) Option {
	return func(c *Collector) { c.buckets = slices.Sorted(slices.Values(bounds)) }
}

// NewCollector returns a collector of reg's statistics, to be registered.
func NewCollector(reg *command.Registry, options ...Option) *Collector {
	c := &Collector{
		reg: reg, buckets: telemetry.Buckets,
		info: prometheus.NewDesc("resilient_command_info", "1 for each command, to join it with its group.", []string{"command", "group"}, nil),
		latency: prometheus.NewDesc("resilient_run_duration_seconds",
			"Time of each run, until it returned or was left behind.", []string{"command"}, nil),
		rejections: describe(&telemetry.Rejections),
	}
	for _, m := range telemetry.Metrics {
		owner := "command"
		if m.OfGroup {
			owner = "group"
		}
		c.descs = append(c.descs, describe(&m, owner))
	}
	for _, apply := range options {
		apply(c)
	}
	return c
}

func describe(m *telemetry.Metric, labels ...string) *prometheus.Desc {
	name := strings.ReplaceAll(m.Name, ".", "_")
	switch {
	case m.Unit == "s":
		name += "_seconds"
	case m.Unit == "1":
		name += "_ratio"
	case strings.HasSuffix(m.Unit, "/s"):
		name += "_per_second"
	}
	if m.Counter {
		name += "_total"
	}
	if m.Label != "" {
		labels = append(labels, m.Label)
	}
	return prometheus.NewDesc(name, m.Help, labels, nil)
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range append([]*prometheus.Desc{c.info, c.latency, c.rejections}, c.descs...) {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(c.rejections, prometheus.CounterValue, float64(c.reg.SettingsRejections()))
	for s := range telemetry.Samples(c.reg) {
		l := c.labelsOf(s)
		out <- &number{desc: c.info, labels: l.info, value: 1}
		out <- newHistogram(c.latency, l.command, s.Latency, c.buckets)
		for _, p := range s.Points {
			out <- &number{desc: c.descs[p.Metric], labels: l.series[p.Metric][p.Series], value: p.Value, isCounter: telemetry.Metrics[p.Metric].Counter}
		}
	}
}

// labels are the label pairs of one command's series, sorted by name. Making
// them anew, as prometheus.NewConstMetric does, would be most of a scrape.
type labels struct {
	command, info []*dto.LabelPair
	series        [][][]*dto.LabelPair // by metric, then by series
}

// seriesLabels has the pair that tells each series from its siblings.
var seriesLabels = func() (pairs [][]*dto.LabelPair) {
	pairs = make([][]*dto.LabelPair, len(telemetry.Metrics))
	for i, m := range telemetry.Metrics {
		for _, series := range m.Series {
			pairs[i] = append(pairs[i], &dto.LabelPair{Name: &m.Label, Value: &series})
		}
	}
	return pairs
}()

func (c *Collector) labelsOf(s *telemetry.Sample) *labels {
	if l, ok := c.labels.Load(s.Command); ok {
		return l.(*labels)
	}
	name, group := &dto.LabelPair{Name: new("command"), Value: new(s.Command)}, &dto.LabelPair{Name: new("group"), Value: new(s.Group)}
	l := &labels{command: []*dto.LabelPair{name}, info: []*dto.LabelPair{name, group}}
	for i, m := range telemetry.Metrics {
		owner, all := name, make([][]*dto.LabelPair, len(m.Series))
		if m.OfGroup {
			owner = group
		}
		for j := range all {
			switch {
			case m.Label == "":
				all[j] = []*dto.LabelPair{owner}
			case m.Label < owner.GetName():
				all[j] = []*dto.LabelPair{seriesLabels[i][j], owner}
			default:
				all[j] = []*dto.LabelPair{owner, seriesLabels[i][j]}
			}
		}
		l.series = append(l.series, all)
	}
	c.labels.Store(s.Command, l)
	return l
}
