package retrypolicy

import (
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// Rules is the part of a policy that decides whether and when to try again, for code
// that makes its attempts itself. [Policy.Rules] returns those of a policy.
type Rules struct {
	// Settings must be valid. Enabled and the budget's fields are not read.
	Settings
	// MaxElapsed is how long after the first attempt another may begin; 0 means no limit.
	MaxElapsed time.Duration
	// DelayFunc, unless nil, gives the wait after each failure in place of the settings.
	DelayFunc func(attempt int, err error) time.Duration
	// RetryIf, unless nil, says which errors are retried. [ErrRefused] always is.
	RetryIf func(error) bool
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
	return err == ErrRefused || r.RetryIf == nil || r.RetryIf(err) //nolint:errorlint // a nested policy's refusal is an ordinary error
}
