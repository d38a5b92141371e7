package jobs

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/internal/redact"
)

const jobColumns = "ID\tSTATE\tSTEP\tATTEMPT\tTIME\tWHAT\tLAST ERROR"

func (j shownJob) row() string {
	what, state := j.Kind, j.State
	if j.Plan != nil {
		what = j.Plan.Until.Request
		if j.Step == repeat.ThenStep {
			what = j.Plan.Then.Request
		}
	}
	if j.Abandoned {
		state += " (abandoned)"
	}
	when := cmp.Or(j.Finished, j.Due, j.Started)
	relative := jobDuration(time.Since(when).Truncate(time.Second)) + " ago"
	if left := time.Until(when); left > 0 {
		relative = "in " + jobCountdown(left)
	}
	return jobCells(j.ID, state, j.Step, j.attempts(), relative, fmt.Sprintf("%.80s", what), redact.Clip(cmp.Or(j.SnoozeReason, j.Error), 80))
}

func (j shownJob) attempts() string {
	if j.Plan == nil || j.Step == durable.GiveUpStep {
		return fmt.Sprint(j.Attempt)
	}
	return fmt.Sprintf("%d/%d", j.Attempt, j.Plan.MaxAttempts)
}

func (j shownJob) describe(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintln(w, jobCells(name, value))
		}
	}
	state := j.State
	switch {
	case j.Abandoned:
		state += ", but its process died: a worker will take it over"
	case j.Reason != "":
		state += " (" + strings.ReplaceAll(j.Reason, "_", " ") + ")"
	case j.Status != 0:
		state += fmt.Sprint(" with status ", j.Status)
	}
	field("id", j.ID)
	field("kind", j.Kind)
	field("state", state)
	field("step", j.Step+", attempt "+j.attempts())
	if j.Snoozes > 0 {
		field("snoozes", fmt.Sprint(j.Snoozes, " in a row, which spent no attempt: ", j.SnoozeReason))
	}
	if p := j.Plan; p != nil {
		field("request", p.Until.String())
		field("then", p.Then.String())
		field("schedule", fmt.Sprintf("wait %s, %s; timeout %s", p.Wait, p.Backoff, p.Timeout))
	}
	field("created", jobTime(j.Created))
	field("due", jobTime(j.Due))
	field("started", jobTime(j.Started))
	field("finished", jobTime(j.Finished))
	field("error", j.Error)
	field("give-up error", j.GiveUpError)
	field("input", string(j.Input))
	field("result", string(j.Result))
	if len(j.Attempts) > 0 {
		fmt.Fprintln(w, "\nSTEP\tATTEMPT\tSTARTED\tTOOK\tOUTCOME")
	}
	for _, a := range j.Attempts {
		fmt.Fprintln(w, jobCells(a.Step, fmt.Sprint(a.Number), jobTime(a.Started), jobDuration(a.Ended.Sub(a.Started)), cmp.Or(a.Error, "done")))
	}
	return w.Flush()
}

func jobCells(cells ...string) string {
	for i, cell := range cells {
		cells[i] = cli.Flatten(cell)
	}
	return strings.TrimRight(strings.Join(cells, "\t"), " ")
}

func jobTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func jobDuration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// jobCountdown rounds up to seconds, so that it reaches 0s only when the time is up.
func jobCountdown(left time.Duration) string {
	return (max(left, 0) + time.Second - 1).Truncate(time.Second).String()
}
