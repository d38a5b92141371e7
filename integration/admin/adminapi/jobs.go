package adminapi

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// Jobs counts the durable jobs.
type Jobs struct {
	Time  time.Time `json:"time"`  // of the oldest count
	Kinds []JobKind `json:"kinds"` // by name
	// Stores has an id for each store that was counted. Processes that share a
	// store have the same id, and a fleet counts its jobs once.
	Stores []string `json:"stores"`
	// Missed has the processes whose jobs are not counted, or that a pause or a resume
	// has missed. One is Uncertain if its store may be among the others.
	Missed []Miss `json:"missed,omitempty"`
}

// HasKind reports whether the kind has jobs or a handler.
func (j Jobs) HasKind(kind string) bool {
	return slices.ContainsFunc(j.Kinds, func(k JobKind) bool { return k.Kind == kind })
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

// JobQuery chooses a page of jobs. Each field may be left out.
type JobQuery struct {
	Kind, State string
	After       string // the Next of the page before
	Limit       int    // 50 by default, and at most 500
}

// Size returns the number of jobs on a full page.
func (q JobQuery) Size() int { return min(cmp.Or(q.Limit, 50), 500) }

// JobList is a page of jobs without their attempts, newest first.
type JobList struct {
	Time   time.Time `json:"time"`
	Jobs   []Job     `json:"jobs"`
	Next   string    `json:"next,omitempty"`   // empty on the last page
	Missed []Miss    `json:"missed,omitempty"` // as in Jobs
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

	// Cursor, in a JobList, is its place there. Unreadable means that only its id, kind and state are known.
	Cursor     string `json:"cursor,omitempty"`
	Unreadable bool   `json:"unreadable,omitempty"`

	// The rest is not in a JobList.

	Time     time.Time    `json:"time,omitzero"`      // when it was read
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

// JobRequest names a job.
type JobRequest struct {
	ID string `json:"id"`
	// Store is the job's. It is needed only if several stores have that id.
	Store  string `json:"store,omitempty"`
	Origin Origin `json:"origin,omitzero"` // of a change
}

// KindRequest pauses or resumes a kind of job.
type KindRequest struct {
	Kind   string `json:"kind"`
	Origin Origin `json:"origin,omitzero"`
}

// BulkRequest retries all failed or canceled jobs of a kind, or cancels all waiting or running ones.
type BulkRequest struct {
	Kind  string `json:"kind"`
	State string `json:"state"`
	// AsOf leaves out the jobs that have ended, or were made, after it. Pass the time
	// of the count that was shown. Zero is now.
	AsOf   time.Time `json:"as_of,omitzero"`
	Origin Origin    `json:"origin,omitzero"`
}

// BulkResult says how far a [BulkRequest] has come.
type BulkResult struct {
	Changed int `json:"changed"`
	// More means that time ran out. The same request with this AsOf goes on.
	More   bool      `json:"more,omitempty"`
	AsOf   time.Time `json:"as_of"`
	Missed []Miss    `json:"missed,omitempty"` // as in Jobs
}
