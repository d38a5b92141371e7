package jobs

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// shownJob is the admin API's view of a job. For a job of repeat, the plan and the
// status stand in for the input and the result, since those hold whole URLs.
type shownJob struct {
	adminapi.Job
	Plan   *planView `json:"plan,omitempty"`
	Status int       `json:"status,omitempty"`
}

// showJob keeps the payloads of a job that is none of repeat's.
func showJob(job durable.Job) shownJob {
	view := adminapi.JobOf(job, "")
	view.Input, view.Result = job.Input, job.Result
	return withPlan(view)
}

func withPlan(job adminapi.Job) shownJob {
	p, err := repeat.PlanOf(durable.Job{Input: job.Input})
	if err != nil {
		return shownJob{Job: job}
	}
	var answer repeat.Answer
	if job.State == string(durable.Succeeded) {
		_ = json.Unmarshal(job.Result, &answer) // a damaged one shows no status
	}
	job.Input, job.Result = nil, nil
	return shownJob{job, &planView{viewCall(p.Until), viewCall(p.Then), p.MaxAttempts, p.Wait.String(), string(p.Backoff), p.Timeout.String()}, answer.Status}
}

func (j shownJob) withoutPayloads() shownJob {
	j.Input, j.Result = nil, nil
	return j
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
