package durable

import (
	"encoding/json"
	"time"

	"github.com/resilient/resilient/retrypolicy"
)

// This file holds the transitions that ask the retry policy. In each, a job that
// goes on belongs to owner afterwards, which may be nobody.

// ending is how an attempt ended.
type ending struct {
	result json.RawMessage
	err    error
	// interrupted means that err says nothing about the call itself. crashed
	// means that the process died during the attempt.
	interrupted, crashed bool
	// rejected means that a command did not run its call, and throttled that a server
	// turned a request away. Either holds only if the attempt has done nothing else.
	rejected, throttled bool
}

// conclusion is an attempt that has ended, and what follows from it.
type conclusion struct {
	next    *record
	attempt Attempt
	verdict retrypolicy.Verdict // if it failed
	snoozed bool                // it was not counted
}

// concluded ends the running attempt.
func (r *record) concluded(t task, e ending, owner string, maxCrashes int) conclusion {
	r = r.checkpointed(e)
	a := Attempt{Step: r.Step, Number: r.Attempt, Started: r.Started, Ended: now(), err: e.err}
	if e.err == nil {
		next := r.counted(a, false)
		next.advance(t, e.result, owner)
		return conclusion{next: next, attempt: a}
	}
	a.Error = errorText(e.err)
	rules, elapsed := t.rules(), max(a.Ended.Sub(r.Began), 0)

	verdict := retrypolicy.NotRetryable // if the user's code in the policy panics
	var least time.Duration
	var snoozed bool
	t.contain("a job's retry policy", func() {
		least, snoozed = snoozeFor(e)
		switch {
		case snoozed:
			verdict = retrypolicy.OutOfTime // if the snooze does not fit
		case e.interrupted && !retrypolicy.IsPermanent(e.err): // the interruption was the wait
			verdict = rules.Allows(r.Attempt, elapsed)
		default:
			a.Wait, verdict = rules.Next(r.Attempt, elapsed, e.err)
		}
	})
	if left := rules.TimeLeft(elapsed); snoozed && least < left {
		a.Wait = t.spread(least, least+(left-least)/2) // leaving time for the attempt to begin
		return conclusion{next: r.snoozed(a, owner), attempt: a, snoozed: true}
	}

	t.contain("a job's error", func() { a.err = spent(a.err) })
	next, reason := r.counted(a, e.crashed), reasons[verdict]
	if verdict == retrypolicy.Retry && next.Crashes >= maxCrashes {
		verdict, reason = retrypolicy.NotRetryable, SetAside
	}
	if verdict == retrypolicy.Retry {
		next.await(owner, a.Ended.Add(a.Wait))
	} else {
		next.giveUp(t, Failure{Reason: reason, Last: a}, owner)
	}
	return conclusion{next: next, attempt: a, verdict: verdict}
}

// counted returns a successor that has a in its history.
func (r *record) counted(a Attempt, crashed bool) *record {
	next := r.successor()
	next.Snoozes, next.SnoozeReason, next.Crashes = 0, "", 0
	if crashed {
		next.Crashes = r.Crashes + 1
	}
	next.remember(a)
	return next
}

// snoozed puts the job off, and does not count the attempt a.
func (r *record) snoozed(a Attempt, owner string) *record {
	next := r.successor()
	next.Attempt--
	next.Snoozes, next.SnoozeReason = min(r.Snoozes, 1<<30)+1, a.Error
	next.await(owner, a.Ended.Add(a.Wait))
	return next
}

// crashedDecoding counts a crash of the process that was decoding a waiting job.
// That spends no attempt. A job that is set aside for it skips OnGiveUp, which
// would need its input.
func (r *record) crashedDecoding(owner string, maxCrashes int) *record {
	next := r.passed(owner)
	next.Crashes++
	if next.Crashes < maxCrashes {
		return next
	}
	last := r.uncounted(errorText(errDecoderDied))
	if r.Step == GiveUpStep {
		next.Failure = &Failure{Reason: r.Failure.Reason, Last: r.Failure.Last, GiveUpError: last.Error}
		next.finish(Failed)
		return next
	}
	next.Failure = &Failure{Reason: SetAside, Last: last}
	next.finish(Failed)
	next.Attempt = r.Attempt // last never began
	return next
}

// expired ends the step of a waiting job whose policy allows no further attempt,
// because its time ran out while it waited or its limits were lowered.
func (r *record) expired(t task, owner string) (conclusion, bool) {
	last, failed := r.lastFailure()
	if !failed {
		return conclusion{}, false
	}
	verdict := t.rules().Allows(r.Attempt, max(now().Sub(r.Began), 0))
	if verdict == retrypolicy.Retry {
		return conclusion{}, false
	}
	next := r.successor()
	last.Wait = 0
	if r.Snoozes > 0 { // the snooze that ends a step counts, as in concluded
		next.remember(last)
	}
	next.giveUp(t, Failure{Reason: reasons[verdict], Last: last}, owner)
	return conclusion{next: next, attempt: last, verdict: verdict}, true
}

// lastFailure returns the attempt after which a waiting job waits, if there is one.
func (r *record) lastFailure() (Attempt, bool) {
	if r.Snoozes > 0 {
		return r.uncounted(r.SnoozeReason), true
	}
	if r.Attempt == 0 || len(r.History) == 0 {
		return Attempt{}, false
	}
	last := r.History[len(r.History)-1]
	return last, last.Step == r.Step && last.Number == r.Attempt && last.Error != ""
}

// uncounted describes the next attempt of a waiting job as failing just now.
func (r *record) uncounted(text string) Attempt {
	at := now()
	return Attempt{Step: r.Step, Number: r.Attempt + 1, Started: at, Ended: at, Error: text}
}
