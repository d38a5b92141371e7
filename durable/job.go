package durable

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/resilient/resilient/retrypolicy"
)

// Limits of a job.
const (
	MaxPayload = 256 << 10 // bytes of an input or a result, as JSON
	MaxID      = 256       // bytes of an id
	MaxHistory = 20        // attempts remembered: the first, and the latest
)

// The names of the steps that run [Spec.Run] and [Spec.OnGiveUp].
const (
	RunStep    = "run"
	GiveUpStep = "give-up"
)

// State is where a job stands.
type State string

// The states of a job. The last three are final, unless [Queue.Retry] is called.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Canceled  State = "canceled"
)

var states = []State{Waiting, Running, Succeeded, Failed, Canceled}

// Finished reports whether no further attempt will be made.
func (s State) Finished() bool { return s == Succeeded || s == Failed || s == Canceled }

// Job is a job as it was stored at one moment.
type Job struct {
	ID    string          `json:"id"`
	Kind  string          `json:"kind"`
	State State           `json:"state"`
	Input json.RawMessage `json:"input"`
	// Result is what the latest step to succeed returned.
	Result json.RawMessage `json:"result,omitempty"`
	// Step is the step that it is at, and Attempt how many attempts of it have begun.
	Step    string `json:"step"`
	Attempt int    `json:"attempt"`
	// Owner is the session of the process that runs it, or waits for it in [Kind.Do].
	Owner    string    `json:"owner,omitempty"`
	Created  time.Time `json:"created"`
	Due      time.Time `json:"due,omitzero"`      // of the next attempt, while it is waiting
	Started  time.Time `json:"started,omitzero"`  // of the attempt, while it is running
	Finished time.Time `json:"finished,omitzero"` // once it has finished
	// History holds the attempts that have ended, oldest first, up to [MaxHistory].
	History []Attempt `json:"history,omitempty"`
	// Snoozes counts the latest attempts in a row that were put off, by [Snooze] or
	// by a command's rejection. Neither Attempt nor History includes them.
	// SnoozeReason is the error of the last.
	Snoozes      int    `json:"snoozes,omitempty"`
	SnoozeReason string `json:"snooze_reason,omitempty"`
	// Trace names the span that submitted the job, if the queue had a [Tracer].
	Trace string `json:"trace,omitempty"`
	// Failure is set once a step has given up.
	Failure *Failure `json:"failure,omitempty"`
}

// Attempt is one attempt that has ended.
type Attempt struct {
	Step    string        `json:"step"`
	Number  int           `json:"number"` // from 1 in each step
	Started time.Time     `json:"started"`
	Ended   time.Time     `json:"ended"`
	Error   string        `json:"error,omitempty"` // the first KiB of its error; empty if it succeeded
	Wait    time.Duration `json:"wait,omitempty"`  // the wait that followed it

	err error // the error itself, in the process that saw it
}

// Err returns the attempt's error, or nil. It is the handler's own error in what
// [Kind.Do] returns of attempts that it made; otherwise only the text is left.
func (a Attempt) Err() error {
	if a.err != nil || a.Error == "" {
		return a.err
	}
	return storedError(a.Error)
}

// Failure says why a job gave up.
type Failure struct {
	Reason Reason  `json:"reason"`
	Last   Attempt `json:"last"` // the last attempt of the step that gave up
	// GiveUpError is the last error of [Spec.OnGiveUp], if that gave up too.
	GiveUpError string `json:"give_up_error,omitempty"`
}

// Reason is why a step made no further attempt.
type Reason string

// The reasons to give up. All but SetAside are verdicts of the retry policy.
const (
	NotRetryable  Reason = "not_retryable"
	OutOfAttempts Reason = "out_of_attempts"
	OutOfTime     Reason = "out_of_time"
	WaitTooLong   Reason = "wait_too_long" // only in jobs of format 1
	SetAside      Reason = "set_aside"
)

// reasons is indexed by verdict.
var reasons = []Reason{
	retrypolicy.NotRetryable:  NotRetryable,
	retrypolicy.OutOfAttempts: OutOfAttempts,
	retrypolicy.OutOfTime:     OutOfTime,
	retrypolicy.WaitTooLong:   WaitTooLong,
}

// Err returns why the job was canceled or gave up, or nil: [ErrCanceled], an
// error matching [ErrSetAside], the last attempt's error if that was not
// retryable, or else a [*retrypolicy.ExhaustedError].
func (j Job) Err() error {
	switch {
	case j.State == Canceled:
		return ErrCanceled
	case j.Failure == nil:
		return nil
	case j.Failure.Reason == SetAside:
		return fmt.Errorf("%w: %w", ErrSetAside, j.Failure.Last.Err())
	case j.Failure.Reason == NotRetryable:
		return j.Failure.Last.Err()
	}
	return &retrypolicy.ExhaustedError{
		Reason:   retrypolicy.Verdict(max(slices.Index(reasons, j.Failure.Reason), 0)),
		Attempts: j.failures(),
	}
}

// failures returns the attempts that led to the failure: the first, and up to
// nine of the latest.
func (j Job) failures() []retrypolicy.Attempt {
	last := j.Failure.Last
	var run []retrypolicy.Attempt
	add := func(a Attempt) {
		// The numbers start again where Queue.Retry was called.
		run = slices.DeleteFunc(run, func(earlier retrypolicy.Attempt) bool { return earlier.Number >= a.Number })
		run = append(run, retrypolicy.Attempt{Number: a.Number, Err: a.Err(), Wait: a.Wait})
	}
	for _, a := range j.History {
		if a.Step == last.Step && a.Error != "" {
			add(a)
		}
	}
	add(last)
	return slices.Delete(run, 1, max(len(run)-9, 1))
}
