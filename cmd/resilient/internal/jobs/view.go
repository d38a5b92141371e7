package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
	"github.com/resilient/resilient/internal/redact"
)

// jobView is all that the tool shows of a job. It is built field by field,
// because a job's input holds whole URLs.
type jobView struct {
	ID    string        `json:"id"`
	Kind  string        `json:"kind"`
	State durable.State `json:"state"`
	// Abandoned means that its process died, and nobody has taken it over.
	Abandoned    bool              `json:"abandoned,omitempty"`
	Step         string            `json:"step"`
	Attempt      int               `json:"attempt"`
	Snoozes      int               `json:"snoozes,omitempty"`
	Created      time.Time         `json:"created"`
	Due          time.Time         `json:"due,omitzero"`
	Started      time.Time         `json:"started,omitzero"`
	Finished     time.Time         `json:"finished,omitzero"`
	Status       int               `json:"status,omitempty"`
	Reason       durable.Reason    `json:"reason,omitempty"`
	Error        string            `json:"error,omitempty"`
	MessageError string            `json:"message_error,omitempty"`
	Plan         *planView         `json:"plan,omitempty"`
	History      []durable.Attempt `json:"history,omitempty"`
	Input        json.RawMessage   `json:"input,omitempty"`
	Result       json.RawMessage   `json:"result,omitempty"`
}

type planView struct {
	Until       callView `json:"until"`
	Then        callView `json:"then,omitzero"`
	MaxAttempts int      `json:"max_attempts"`
	Wait        string   `json:"wait"`
	Backoff     string   `json:"backoff"`
	Timeout     string   `json:"timeout"`
}

type callView struct {
	Request string   `json:"request"`
	Status  string   `json:"status"`
	Text    string   `json:"text,omitempty"`
	Headers []string `json:"headers,omitempty"` // names, and the variables of secret ones
}

func viewCall(c repeat.Call) callView {
	if c.URL == "" {
		return callView{}
	}
	v := callView{Request: c.String(), Status: c.Status, Text: c.Text, Headers: slices.Sorted(maps.Keys(c.Header))}
	for _, name := range slices.Sorted(maps.Keys(c.SecretHeader)) {
		v.Headers = append(v.Headers, name+" from $"+c.SecretHeader[name])
	}
	return v
}

func viewJob(job durable.Job) jobView {
	v := jobView{
		ID: job.ID, Kind: job.Kind, State: job.State, Step: job.Step, Attempt: job.Attempt, Snoozes: job.Snoozes,
		Created: job.Created, Due: job.Due, Started: job.Started, Finished: job.Finished, History: job.History,
	}
	if f := job.Failure; f != nil {
		v.Reason, v.Error, v.MessageError = f.Reason, f.Last.Error, f.GiveUpError
	} else if job.Snoozes > 0 {
		v.Error = job.SnoozeReason
	} else if len(job.History) > 0 {
		v.Error = job.History[len(job.History)-1].Error
	}
	if p, err := repeat.PlanOf(job); err == nil {
		v.Plan = &planView{viewCall(p.Until), viewCall(p.Then), p.MaxAttempts, p.Wait.String(), string(p.Backoff), p.Timeout.String()}
		var answer repeat.Answer
		if job.State == durable.Succeeded && json.Unmarshal(job.Result, &answer) == nil {
			v.Status = answer.Status
		}
	}
	return v
}

// view is viewJob, with a look at whether the job's owner lives.
func (s *jobStore) view(ctx context.Context, job durable.Job) jobView {
	if _, known := s.alive[job.Owner]; job.Owner != "" && !known {
		ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
		defer cancel()
		sessions, err := s.store.Sessions(ctx)
		s.alive[job.Owner] = err != nil || slices.Contains(sessions, job.Owner)
	}
	v := viewJob(job)
	v.Abandoned = job.Owner != "" && !s.alive[job.Owner]
	return v
}

const jobColumns = "ID\tSTATE\tSTEP\tATTEMPT\tTIME\tWHAT\tLAST ERROR"

func (v jobView) row() string {
	what, state := v.Kind, string(v.State)
	if v.Plan != nil {
		what = v.Plan.Until.Request
		if v.Step == repeat.ThenStep {
			what = v.Plan.Then.Request
		}
	}
	if v.Abandoned {
		state += " (abandoned)"
	}
	when := cmp.Or(v.Finished, v.Due, v.Started)
	relative := jobDuration(time.Since(when).Truncate(time.Second)) + " ago"
	if left := time.Until(when); left > 0 {
		relative = "in " + jobCountdown(left)
	}
	return jobCells(v.ID, state, v.Step, v.attempts(), relative, fmt.Sprintf("%.80s", what), redact.Clip(v.Error, 80))
}

func (v jobView) attempts() string {
	if v.Plan == nil || v.Step == durable.GiveUpStep {
		return fmt.Sprint(v.Attempt)
	}
	return fmt.Sprintf("%d/%d", v.Attempt, v.Plan.MaxAttempts)
}

func (v jobView) describe(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintln(w, jobCells(name, value))
		}
	}
	state := string(v.State)
	switch {
	case v.Abandoned:
		state += ", but its process died: a worker will take it over"
	case v.Reason != "":
		state += " (" + strings.ReplaceAll(string(v.Reason), "_", " ") + ")"
	case v.Status != 0:
		state += fmt.Sprint(" with status ", v.Status)
	}
	field("id", v.ID)
	field("kind", v.Kind)
	field("state", state)
	field("step", v.Step+", attempt "+v.attempts())
	if v.Snoozes > 0 {
		field("snoozes", fmt.Sprint(v.Snoozes, " in a row, which spent no attempt"))
	}
	if p := v.Plan; p != nil {
		field("request", p.Until.String())
		field("then", p.Then.String())
		field("schedule", fmt.Sprintf("wait %s, %s; timeout %s", p.Wait, p.Backoff, p.Timeout))
	}
	field("created", jobTime(v.Created))
	field("due", jobTime(v.Due))
	field("started", jobTime(v.Started))
	field("finished", jobTime(v.Finished))
	field("error", v.Error)
	field("not sent", v.MessageError)
	field("input", string(v.Input))
	field("result", string(v.Result))
	if len(v.History) > 0 {
		fmt.Fprintln(w, "\nSTEP\tATTEMPT\tSTARTED\tTOOK\tOUTCOME")
	}
	for _, a := range v.History {
		fmt.Fprintln(w, jobCells(a.Step, fmt.Sprint(a.Number), jobTime(a.Started), jobDuration(a.Ended.Sub(a.Started)), cmp.Or(a.Error, "done")))
	}
	return w.Flush()
}

func (c callView) String() string {
	if c.Request == "" {
		return ""
	}
	s := c.Request + " until " + c.Status
	if c.Text != "" {
		s += fmt.Sprintf(" with %q", c.Text)
	}
	if len(c.Headers) > 0 {
		s += "; headers " + strings.Join(c.Headers, ", ")
	}
	return s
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
