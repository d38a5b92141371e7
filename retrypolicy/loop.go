package retrypolicy

import (
	"slices"
	"time"
)

// Loop is one call's way through some rules, for code that makes the attempts and
// takes the waits itself. Call [Loop.Fail] after each failure, and [Loop.Err] once its
// verdict is not [Retry]. A Loop belongs to one goroutine.
type Loop struct {
	// Rules decide. Required.
	Rules *Rules
	// Budget, unless nil, must grant each retry. Count the first attempt with [Budget.Deposit].
	Budget *Budget
	// Began is when the first attempt began. It matters only with Rules.MaxElapsed.
	Began time.Time

	failures int
	history  [10]Attempt
}

// Next is what the attempt after a failure would be.
type Next uint8

// The kinds of next attempt.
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
	if l.Rules.MaxElapsed > 0 {
		elapsed = time.Since(l.Began)
	}
	wait, verdict := l.Rules.next(l.failures, elapsed, left, err)
	if next == Elsewhere && verdict != NotRetryable && verdict != OutOfAttempts {
		wait, verdict = 0, Retry
	}
	if verdict == Retry && wait >= left {
		wait, verdict = 0, OutOfTime
	}
	if verdict == Retry && next == Again && l.Budget != nil {
		granted := l.Budget.Withdraw()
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
