package durable

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/resilient/resilient/internal/redact"
	"github.com/resilient/resilient/retrypolicy"
)

// This file is the state machine of a job. Each transition returns the next
// version of a record, and stores nothing.

// now is as a time that has been stored: in whole microseconds, with no monotonic reading.
func now() time.Time { return time.UnixMicro(time.Now().UnixMicro()).UTC() }

func (r *record) successor() *record {
	next := *r
	next.Write, next.revision = "", 0
	return &next
}

// begun counts an attempt, which owner is about to make.
func (r *record) begun(owner string) *record {
	next := r.successor()
	next.State, next.Owner, next.Due, next.Started = Running, owner, time.Time{}, now()
	if next.Attempt++; next.Attempt == 1 {
		next.Began = next.Started
	}
	return next
}

// passed gives the job to owner, or to nobody. An attempt under way is not counted.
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

// ending is how an attempt ended.
type ending struct {
	result json.RawMessage
	err    error
	// interrupted means that err says nothing about the call itself; crashed,
	// that the process did not live to tell.
	interrupted, crashed bool
}

// conclusion is an attempt that has ended, and what follows from it.
type conclusion struct {
	next    *record
	attempt Attempt
	verdict retrypolicy.Verdict // if it failed
}

// concluded ends the running attempt. If the job goes on it belongs to keeper,
// which may be nobody.
func (r *record) concluded(t task, e ending, keeper string, maxCrashes int) conclusion {
	next := r.successor()
	a := Attempt{Step: r.Step, Number: r.Attempt, Started: r.Started, Ended: now(), err: e.err}
	if next.Crashes++; !e.crashed {
		next.Crashes = 0
	}
	if e.err == nil {
		next.remember(a)
		next.advance(t, e.result, keeper)
		return conclusion{next: next, attempt: a}
	}

	cause := e.err
	if e.interrupted {
		cause = retrypolicy.ErrRefused // which every policy retries, whatever errors it picks
	}
	wait, verdict := t.decide(r.Attempt, max(a.Ended.Sub(r.Began), 0), cause)
	reason := reasons[verdict]
	if verdict == retrypolicy.Retry && next.Crashes >= maxCrashes {
		verdict, reason = retrypolicy.NotRetryable, SetAside
	}
	if a.Error = errorText(e.err); !e.interrupted { // else the lease was the wait
		a.Wait = wait
	}
	next.remember(a)
	if verdict == retrypolicy.Retry {
		next.await(keeper, a.Ended.Add(a.Wait))
	} else {
		next.giveUp(t, Failure{Reason: reason, Last: a}, keeper)
	}
	return conclusion{next, a, verdict}
}

// lapsed ends the step of a waiting job whose policy allows no further attempt:
// its time ran out while nobody worked on it, or its limits were lowered.
func (r *record) lapsed(t task, keeper string) (conclusion, bool) {
	if r.Attempt == 0 || len(r.History) == 0 {
		return conclusion{}, false
	}
	last := r.History[len(r.History)-1]
	verdict := t.allows(r.Attempt, max(now().Sub(r.Began), 0))
	if verdict == retrypolicy.Retry || last.Step != r.Step || last.Number != r.Attempt || last.Error == "" {
		return conclusion{}, false
	}
	next := r.successor()
	last.Wait = 0
	next.giveUp(t, Failure{Reason: reasons[verdict], Last: last}, keeper)
	return conclusion{next, last, verdict}, true
}

// The methods below change a successor that is not yet written.

func (r *record) advance(t task, result json.RawMessage, keeper string) {
	if r.Step == GiveUpStep {
		r.finish(Failed)
		return
	}
	r.Result = result
	if step := t.onSuccess(); step != "" {
		r.enter(step, keeper)
	} else {
		r.finish(Succeeded)
	}
}

// giveUp ends a step that makes no further attempt, with the policy's default if that applies.
func (r *record) giveUp(t task, f Failure, keeper string) {
	if result := t.defaultResult(); result != nil && f.Reason != NotRetryable && f.Reason != SetAside {
		r.advance(t, result, keeper)
		return
	}
	if r.Step == GiveUpStep {
		f = Failure{Reason: r.Failure.Reason, Last: r.Failure.Last, GiveUpError: f.Last.Error}
	}
	r.Failure = &f
	if step := t.onGiveUp(); step != "" {
		r.enter(step, keeper)
	} else {
		r.finish(Failed)
	}
}

func (r *record) enter(step, owner string) {
	r.Step, r.Attempt, r.Crashes, r.Began = step, 0, 0, time.Time{}
	r.await(owner, now())
}

func (r *record) await(owner string, due time.Time) {
	r.State, r.Owner, r.Due, r.Started = Waiting, owner, due, time.Time{}
}

func (r *record) finish(state State) {
	r.State, r.Owner, r.Finished = state, "", now()
	r.Due, r.Started, r.Began = time.Time{}, time.Time{}, time.Time{}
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
