package adminapi

import (
	"encoding/json"
	"time"
)

// Jobs counts the durable jobs.
type Jobs struct {
	Time  time.Time `json:"time"`
	Kinds []JobKind `json:"kinds"` // by name
	// Stores has an id for each store that was counted. Processes that share a
	// store have the same id, and a fleet counts its jobs once.
	Stores []string `json:"stores"`
	// Missed, in a fleet, has the processes that could not say what jobs they have.
	Missed []Miss `json:"missed,omitempty"`
	// Reach is in a fleet's answer to a pause or a resume.
	Reach *Reach `json:"reach,omitempty"`
}

// JobKind is a durable.KindStats.
type JobKind struct {
	Kind string `json:"kind"`
	// Counts is by state: waiting, running, succeeded, failed and canceled.
	Counts map[string]int `json:"counts"`
	// OldestDue is when the job that has waited longest for a worker became due.
	OldestDue time.Time `json:"oldest_due,omitzero"`
	// Stores counts the stores that have the kind, and Paused those in which it is paused.
	Stores int `json:"stores"`
	Paused int `json:"paused"`
	// Registered counts the processes that have a handler for it.
	Registered int `json:"registered"`
}

// JobList has the first jobs of a kind and state, without their attempts.
type JobList struct {
	Jobs   []Job  `json:"jobs"`
	More   bool   `json:"more,omitempty"`   // there are more than the limit
	Missed []Miss `json:"missed,omitempty"` // as in Jobs
}

// Job is a durable.Job.
type Job struct {
	ID    string `json:"id"`
	Store string `json:"store"` // the id of its store
	// Process, in a fleet, is the one through which it was read.
	Process string `json:"process,omitempty"`
	Kind    string `json:"kind"`
	State   string `json:"state"`
	Step    string `json:"step"`
	Attempt int    `json:"attempt"`
	// Abandoned means that its process has died, and nobody has taken it over. Only
	// a reader of the store itself says so.
	Abandoned bool `json:"abandoned,omitempty"`

	Created  time.Time `json:"created,omitzero"`
	Due      time.Time `json:"due,omitzero"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`

	// Error is that of the last attempt, or says why the job cannot be read.
	Error string `json:"error,omitempty"`
	// Reason is the durable.Reason for which it gave up.
	Reason       string `json:"reason,omitempty"`
	GiveUpError  string `json:"give_up_error,omitempty"`
	Snoozes      int    `json:"snoozes,omitempty"`
	SnoozeReason string `json:"snooze_reason,omitempty"`

	// The rest is not in a JobList.

	Attempts []JobAttempt `json:"attempts,omitempty"` // the latest that have ended, oldest first
	// Input and Result are left out unless the handler's options say to show them.
	Input  json.RawMessage `json:"input,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
}

// JobAttempt is a durable.Attempt.
type JobAttempt struct {
	Step    string    `json:"step"`
	Number  int       `json:"number"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	Error   string    `json:"error,omitempty"`
	WaitMS  float64   `json:"wait_ms,omitempty"` // the wait that followed it
}

// JobRequest retries or cancels a job.
type JobRequest struct {
	ID string `json:"id"`
	// Store is the job's. It is needed only if several stores have that id.
	Store string `json:"store,omitempty"`
}

// KindRequest pauses or resumes a kind of job.
type KindRequest struct {
	Kind string `json:"kind"`
}

// The number of jobs in a JobList if no limit is given, and the most.
const (
	DefaultJobList = 50
	MaxJobList     = 500
)
