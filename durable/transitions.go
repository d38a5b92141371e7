package durable

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/resilient/resilient/internal/redact"
)

// This file is the state machine of a job. Each transition returns the next
// version of a record, and stores nothing.

// now returns the time as it would be stored: in whole microseconds, with no monotonic reading.
func now() time.Time { return time.UnixMicro(time.Now().UnixMicro()).UTC() }

func (r *record) successor() *record {
	next := *r
	next.Write, next.Decoding, next.format, next.revision = "", false, format, 0
	return &next
}

// begun counts an attempt, which owner is about to make.
func (r *record) begun(owner string) *record {
	next := r.successor()
	next.State, next.Owner, next.Due, next.Started = Running, owner, time.Time{}, now()
	next.Attempt++
	if next.Attempt == 1 && next.Snoozes == 0 {
		next.Began = next.Started
	}
	return next
}

// decoding notes that owner is about to run the user's code on a waiting job's payload.
func (r *record) decoding(owner string) *record {
	next := r.successor()
	next.Owner, next.Decoding = owner, true
	return next
}

// unchanged returns r to be written again as it is, even in its format.
func (r *record) unchanged() *record {
	next := *r
	return &next
}

// passed gives the job to owner, or to nobody. If it is stored as running, its
// handler was never called, and the attempt is not counted.
func (r *record) passed(owner string) *record {
	next := r.successor()
	due := now()
	if r.State == Running {
		next.Attempt--
	} else if r.Due.After(due) {
		due = r.Due
	}
	next.await(owner, due)
	return next
}

func (r *record) canceled() *record {
	next := r.successor()
	next.Interrupted = r.Interrupted || r.State == Running
	next.finish(Canceled)
	return next
}

// rerun starts anew the step at which the job failed or was canceled.
func (r *record) rerun() *record {
	next := r.successor()
	step := r.Step
	if r.Failure != nil {
		step = r.Failure.Last.Step
	}
	next.Failure, next.Finished = nil, time.Time{}
	next.Reruns++
	next.enter(step, "")
	return next
}

// The methods below change a successor that is not yet written.

func (r *record) advance(t task, result json.RawMessage, owner string) {
	if r.Step == GiveUpStep {
		r.finish(Failed)
		return
	}
	r.Result, r.Checkpoint, r.Interrupted = result, "", false
	if step := t.onSuccess(); step != "" {
		r.enter(step, owner)
	} else {
		r.finish(Succeeded)
	}
}

// giveUp ends a step that makes no further attempt, with the policy's default if that applies.
func (r *record) giveUp(t task, f Failure, owner string) {
	if result := t.defaultResult(); result != nil && f.Reason != NotRetryable && f.Reason != SetAside {
		r.advance(t, result, owner)
		return
	}
	if r.Step == GiveUpStep {
		f = Failure{Reason: r.Failure.Reason, Last: r.Failure.Last, GiveUpError: f.Last.Error}
	}
	r.Failure = &f
	if step := t.onGiveUp(); step != "" {
		r.enter(step, owner)
	} else {
		r.finish(Failed)
	}
}

func (r *record) enter(step, owner string) {
	r.Step, r.Attempt, r.Crashes, r.Began = step, 0, 0, time.Time{}
	r.Snoozes, r.SnoozeReason = 0, ""
	r.await(owner, now())
}

func (r *record) await(owner string, due time.Time) {
	r.State, r.Owner, r.Due, r.Started = Waiting, owner, due, time.Time{}
}

func (r *record) finish(state State) {
	r.State, r.Owner, r.Finished = state, "", now()
	r.Due, r.Started, r.Began = time.Time{}, time.Time{}, time.Time{}
	r.Snoozes, r.SnoozeReason = 0, ""
	if state == Failed {
		r.Step, r.Attempt = r.Failure.Last.Step, r.Failure.Last.Number
	}
}

func (r *record) remember(a Attempt) {
	history := append(slices.Clip(r.History), a)
	r.History = slices.Delete(history, 1, max(len(history)-MaxHistory+1, 1))
}

// errorText is short, valid, without the secrets of URLs and never empty, even if err's Error method panics.
func errorText(err error) string {
	return cmp.Or(redact.Error(err, 1<<10), "an error without text")
}
