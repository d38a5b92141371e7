// Package retry decides whether and when to try again. The package retrypolicy
// is its public face, and commands and durable jobs use it directly.
package retry

import (
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// Settings has the fields of retrypolicy.Settings, which converts to it and
// documents them. The rules use neither Enabled nor the budget's fields.
type Settings struct {
	Enabled         bool
	MaxAttempts     int
	Backoff         Backoff
	Delay, MaxDelay time.Duration
	Jitter          float64
	Budget          float64
	BudgetFloor     int
}

// Rules is the part of a policy that decides, which needs no result type.
type Rules struct {
	Settings
	MaxElapsed time.Duration // 0 for no limit
	DelayFunc  func(attempt int, err error) time.Duration
	Conditions []func(error) bool
	// AnyAskedWait honours [After] even above MaxDelay, for work that keeps no caller waiting.
	AnyAskedWait bool
}

// Next decides what follows failure number attempt, when elapsed has passed
// since the first attempt began.
func (r *Rules) Next(attempt int, elapsed time.Duration, err error) (time.Duration, Verdict) {
	return r.next(attempt, elapsed, clock.Never, err)
}

// next is Next for a caller whose deadline is left away.
func (r *Rules) next(attempt int, elapsed, left time.Duration, err error) (time.Duration, Verdict) {
	marks := marksOf(err)
	switch {
	case marks.permanent || !r.retries(err):
		return 0, NotRetryable
	case attempt >= r.MaxAttempts:
		return 0, OutOfAttempts
	}
	var wait time.Duration
	if r.DelayFunc != nil {
		wait = r.DelayFunc(attempt, err)
	} else {
		wait = r.wait(attempt)
	}
	if !r.AnyAskedWait && marks.wait > max(wait, r.longest()) {
		return 0, WaitTooLong
	}
	if marks.wait > 0 && r.Jitter > 0 {
		marks.wait = clock.Spread(marks.wait, min(left, r.TimeLeft(elapsed)))
	}
	wait = max(wait, marks.wait)
	if wait > r.TimeLeft(elapsed) {
		return 0, OutOfTime
	}
	return wait, Retry
}

// Allows decides whether the limits let another attempt begin now, after so
// many attempts and so much time.
func (r *Rules) Allows(attempts int, elapsed time.Duration) Verdict {
	switch {
	case attempts >= r.MaxAttempts:
		return OutOfAttempts
	case r.TimeLeft(elapsed) < 0:
		return OutOfTime
	}
	return Retry
}

// TimeLeft returns how much longer attempts may begin. It is negative once MaxElapsed has passed.
func (r *Rules) TimeLeft(elapsed time.Duration) time.Duration {
	if r.MaxElapsed == 0 {
		return clock.Never
	}
	return r.MaxElapsed - elapsed
}

func (r *Rules) retries(err error) bool {
	if err == ErrRefused { //nolint:errorlint // a nested policy's refusal is an ordinary error
		return true
	}
	for _, holds := range r.Conditions {
		if !holds(err) {
			return false
		}
	}
	return true
}
