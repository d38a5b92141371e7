package main

import (
	"fmt"
	"strings"
	"time"
)

const forever = time.Hour

type column struct {
	heading string
	value   func(*run) string
}

var (
	succeeded = column{"Succeeded", func(r *run) string { return r.share(false) }}
	p99       = column{"p99", func(r *run) string { return millis(r.successes(r.onset, forever).quantile(0.99)) }}
	load      = column{"Requests a call", func(r *run) string { return fmt.Sprintf("%.2f", float64(r.received)/float64(r.calls())) }}
)

// share returns the share of the calls since the onset that succeeded: of the
// workers' calls, or of the others. Calls that never ended count as lost.
func (r *run) share(byWorker bool) string {
	calls := r.since(r.onset)
	all := calls.count(func(s sample) bool { return s.byWorker == byWorker })
	return percent(float64(calls.count(func(s sample) bool { return s.byWorker == byWorker && s.ok })) / float64(all+r.stuck))
}

func table(d drill, runs []*run) string {
	columns := append([]column{{"", func(r *run) string { return r.name }}}, d.columns...)
	var b strings.Builder
	for _, c := range columns {
		fmt.Fprintf(&b, "| %s ", c.heading)
	}
	b.WriteString("|\n" + strings.Repeat("|---", len(columns)) + "|\n")
	for _, r := range runs {
		for _, c := range columns {
			fmt.Fprintf(&b, "| %s ", c.value(r))
		}
		b.WriteString("|\n")
	}
	return b.String()
}

func millis(d time.Duration) string {
	switch {
	case d == 0:
		return "-"
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f ms", 1000*d.Seconds())
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
