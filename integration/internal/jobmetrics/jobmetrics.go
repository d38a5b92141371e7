// Package jobmetrics defines the metrics of durable jobs that Prometheus and
// OpenTelemetry have in common.
package jobmetrics

import (
	"context"
	"time"

	"github.com/resilient/resilient/durable"
)

// Metric describes one metric as OpenTelemetry spells it.
type Metric struct {
	Name, Unit, Help string
	Counter          bool
	Labels           []string
}

// The indexes of [Metrics].
const (
	storeUp = iota
	jobs
	oldestDue
	paused
	attempts
	failures
	takeovers
	handlers
	abandoned
)

// Metrics lists every metric of a queue.
var Metrics = []Metric{
	storeUp:   {Name: "resilient.jobs.store_up", Help: "1 if the job store gave its statistics, and else 0."},
	jobs:      {Name: "resilient.jobs.stored", Unit: "{job}", Help: "Jobs in the store, of all processes.", Labels: []string{"kind", "state"}},
	oldestDue: {Name: "resilient.jobs.oldest_due_age", Unit: "s", Help: "How long the oldest due job has waited for a worker, or 0.", Labels: []string{"kind"}},
	paused:    {Name: "resilient.jobs.paused", Help: "1 while the kind is paused, and else 0.", Labels: []string{"kind"}},
	attempts:  {Name: "resilient.jobs.attempts", Unit: "{attempt}", Help: "Attempts whose outcome this process has stored.", Counter: true, Labels: []string{"kind", "outcome"}},
	failures:  {Name: "resilient.jobs.failures", Unit: "{job}", Help: "Jobs that this process has ended as failed.", Counter: true, Labels: []string{"kind"}},
	takeovers: {Name: "resilient.jobs.takeovers", Unit: "{job}", Help: "Jobs that this process has taken from one that died.", Counter: true, Labels: []string{"kind"}},
	handlers:  {Name: "resilient.jobs.handlers", Unit: "{handler}", Help: "Handlers that run in this process.", Labels: []string{"kind"}},
	abandoned: {Name: "resilient.jobs.abandoned_handlers", Unit: "{handler}", Help: "Handlers that ignored their context, were left behind and still run.", Labels: []string{"kind"}},
}

// storeTimeout is well within the 10 seconds that a scrape or a collection has by default.
const storeTimeout = 3 * time.Second

// Read calls report for each series, with the index of its metric and the values
// of its labels. If the store fails, the series that come from it are left out.
func Read(ctx context.Context, q *durable.Queue, report func(metric int, value float64, labels ...string)) {
	for _, a := range q.Activity() {
		report(attempts, float64(a.Succeeded), a.Kind, "succeeded")
		report(attempts, float64(a.Failed), a.Kind, "failed")
		report(attempts, float64(a.Snoozed), a.Kind, "snoozed")
		report(failures, float64(a.GaveUp), a.Kind)
		report(takeovers, float64(a.Takeovers), a.Kind)
		report(handlers, float64(a.Running), a.Kind)
		report(abandoned, float64(a.Abandoned), a.Kind)
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	stats, err := q.Stats(ctx)
	report(storeUp, oneIf(err == nil))
	for _, s := range stats {
		for state, n := range s.Jobs {
			report(jobs, float64(n), s.Kind, string(state))
		}
		var age time.Duration
		if !s.OldestDue.IsZero() {
			age = time.Since(s.OldestDue)
		}
		report(oldestDue, age.Seconds(), s.Kind)
		report(paused, oneIf(s.Paused), s.Kind)
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
