package resilientprom

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/internal/jobmetrics"
	"github.com/resilient/resilient/integration/internal/telemetry"
)

// JobCollector is a prometheus.Collector for one queue of durable jobs. Each
// scrape reads the store's totals, and waits for them for up to 3 seconds. If the
// store fails, the scrape still succeeds, with resilient_jobs_store_up at 0.
type JobCollector struct {
	queue *durable.Queue
	descs []*prometheus.Desc // for each of jobmetrics.Metrics
}

var _ prometheus.Collector = (*JobCollector)(nil)

// NewJobCollector returns a collector of the statistics of queue and its store, to be registered.
func NewJobCollector(queue *durable.Queue) *JobCollector {
	c := &JobCollector{queue: queue}
	for _, m := range jobmetrics.Metrics {
		c.descs = append(c.descs, describe(&telemetry.Metric{Name: m.Name, Unit: m.Unit, Help: m.Help, Counter: m.Counter}, m.Labels...))
	}
	return c
}

// Describe implements prometheus.Collector.
func (c *JobCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *JobCollector) Collect(out chan<- prometheus.Metric) {
	jobmetrics.Read(context.Background(), c.queue, func(i int, value float64, labels ...string) {
		kind := prometheus.GaugeValue
		if jobmetrics.Metrics[i].Counter {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(c.descs[i], kind, value, labels...)
	})
}
