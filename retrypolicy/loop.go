package retrypolicy

import (
	"slices"
	"time"
)

// rules is the part of a policy that decides, which needs no result type.
type rules struct {
	settings   Settings
	maxElapsed time.Duration
	delayFunc  func(int, error) time.Duration
	conditions []func(error) bool
}

func (r *rules) next(attempt int, elapsed time.Duration, err error) (time.Duration, Verdict) {
	marks := marksOf(err)
	switch {
	case marks.permanent || !r.settings.Enabled || !r.retries(err):
		return 0, NotRetryable
	case attempt >= r.settings.MaxAttempts:
		return 0, OutOfAttempts
	}
	var wait time.Duration
	if r.delayFunc != nil {
		wait = r.delayFunc(attempt, err)
	} else {
		wait = r.settings.wait(attempt)
	}
	if marks.wait > max(wait, r.settings.longest()) {
		return 0, WaitTooLong
	}
	wait = max(wait, marks.wait)
	if r.maxElapsed > 0 && wait > r.maxElapsed-elapsed {
		return 0, OutOfTime
	}
	return wait, Retry
}

func (r *rules) retries(err error) bool {
	if err == ErrRefused { //nolint:errorlint // a nested policy's refusal is an ordinary error
		return true
	}
	for _, holds := range r.conditions {
		if !holds(err) {
			return false
		}
	}
	return true
}

// Loop is one call's way through a policy, for code that makes the attempts
// and takes the waits itself. It belongs to one goroutine.
type Loop struct {
	rules    *rules
	budget   *Budget
	began    time.Time
	failures int
	history  [10]Attempt
}

// Begin readies l for a call whose first attempt began at began, which matters
// only with [Policy.MaxElapsed]. Retries are taken from budget unless it is nil.
func (p *Policy[T]) Begin(l *Loop, began time.Time, budget *Budget) {
	l.rules, l.began, l.budget, l.failures = &p.rules, began, budget, 0
}

// Fail records a failed attempt and decides what follows. left is the time
// that remains until the caller's deadline.
func (l *Loop) Fail(err error, left time.Duration) (time.Duration, Verdict) {
	l.failures++
	var elapsed time.Duration
	if l.rules.maxElapsed > 0 {
		elapsed = time.Since(l.began)
	}
	wait, verdict := l.rules.next(l.failures, elapsed, err)
	switch {
	case verdict != Retry:
	case wait >= left:
		wait, verdict = 0, OutOfTime
	case l.budget != nil && !l.budget.Withdraw():
		wait, verdict = 0, OutOfBudget
	}
	if l.failures > len(l.history) {
		copy(l.history[1:], l.history[2:])
	}
	*l.latest() = Attempt{Number: l.failures, Err: err, Wait: wait}
	return wait, verdict
}

func (l *Loop) latest() *Attempt { return &l.history[min(l.failures, len(l.history))-1] }

// Err returns the error of a call that [Loop.Fail] ended with verdict: the
// last error itself if it was not retryable, or else an [*ExhaustedError].
func (l *Loop) Err(verdict Verdict) error {
	if verdict == NotRetryable {
		return l.latest().Err
	}
	return &ExhaustedError{Reason: verdict, Attempts: slices.Clone(l.history[:min(l.failures, len(l.history))])}
}
