package retry

import (
	"slices"
	"time"
)

// Loop is one call's way through a policy, for code that makes the attempts
// and takes the waits itself. It belongs to one goroutine.
type Loop struct {
	rules    *Rules
	budget   *Budget
	began    time.Time
	failures int
	history  [10]Attempt
}

// Begin readies l for a call whose first attempt began at began, which matters
// only with MaxElapsed. Retries are taken from budget unless it is nil.
func (r *Rules) Begin(l *Loop, began time.Time, budget *Budget) {
	l.rules, l.began, l.budget, l.failures = r, began, budget, 0
}

// Next is what the attempt after a failure would be.
type Next uint8

// The kinds.
const (
	Again     Next = iota // the same work once more, which takes from the budget
	Unsent                // after an attempt that was not sent, so it adds no load
	Elsewhere             // on an endpoint that has not had the call, so it needs no wait either
)

// Fail records a failed attempt and decides what follows. left is the time
// that remains until the caller's deadline.
func (l *Loop) Fail(err error, left time.Duration, next Next) (time.Duration, Verdict) {
	l.failures++
	var elapsed time.Duration
	if l.rules.MaxElapsed > 0 {
		elapsed = time.Since(l.began)
	}
	wait, verdict := l.rules.next(l.failures, elapsed, left, err)
	if next == Elsewhere && verdict != NotRetryable && verdict != OutOfAttempts {
		wait, verdict = 0, Retry
	}
	if verdict == Retry && wait >= left {
		wait, verdict = 0, OutOfTime
	}
	if verdict == Retry && next == Again && l.budget != nil {
		granted := l.budget.Withdraw()
		if !granted {
			wait, verdict = 0, OutOfBudget
		}
	}
	if l.failures > len(l.history) {
		copy(l.history[1:], l.history[2:])
	}
	*l.latest() = Attempt{Number: l.failures, Err: err, Wait: wait}
	return wait, verdict
}

// Failures returns the number of attempts that have failed.
func (l *Loop) Failures() int { return l.failures }

func (l *Loop) latest() *Attempt { return &l.history[min(l.failures, len(l.history))-1] }

// Err returns the error of a call that [Loop.Fail] ended with verdict: the
// last error itself if it was not retryable, or else an [*ExhaustedError].
func (l *Loop) Err(verdict Verdict) error {
	if verdict == NotRetryable {
		return l.latest().Err
	}
	return &ExhaustedError{Reason: verdict, Attempts: slices.Clone(l.history[:min(l.failures, len(l.history))])}
}
