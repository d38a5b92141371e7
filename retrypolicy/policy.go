package retrypolicy

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Policy says when and how to try again, for functions that return a T. It is
// immutable. A value that is not allowed is reported by [Policy.Err], and by
// every call, which then runs nothing.
type Policy[T any] struct {
	rules
	attemptsSet bool
	budget      *Budget
	failIf      func(T) bool
	subscribers []func(Failure[T])
	fallback    *T
	err         error
}

// Failure is what a subscriber learns of a failed attempt.
type Failure[T any] struct {
	Attempt int           // from 1
	Err     error         // ErrRefused if the result was refused
	Result  T             // what the function returned
	Verdict Verdict       // Retry if another attempt follows
	Wait    time.Duration // the coming wait
}

// New returns a policy of three attempts, with jittered waits that double from
// 100ms up to 10s.
func New[T any]() *Policy[T] {
	p := &Policy[T]{rules: rules{settings: DefaultSettings()}}
	p.settings.Enabled = true
	return p
}

// From returns the policy that s describes. Its budget keys take no effect
// here: give them to [NewBudget].
func From[T any](s Settings) *Policy[T] {
	return New[T]().with(func(p *Policy[T]) { p.settings, p.attemptsSet = s, true })
}

func (p *Policy[T]) with(change func(*Policy[T])) *Policy[T] {
	q := *p
	change(&q)
	q.err = errors.Join(q.settings.Validate(), check.AtLeast("retry.max_elapsed", q.maxElapsed, 0))
	return &q
}

// Err reports the values given to p that are not allowed.
func (p *Policy[T]) Err() error { return p.err }

// MaxAttempts stops after n failures.
func (p *Policy[T]) MaxAttempts(n int) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.settings.MaxAttempts, p.attemptsSet = n, true })
}

// MaxElapsed starts no attempt later than d after the first; 0 means no such
// limit. It replaces the default of three attempts, but not a count given to
// [Policy.MaxAttempts]. Only the context interrupts an attempt that is running.
func (p *Policy[T]) MaxElapsed(d time.Duration) *Policy[T] {
	return p.with(func(p *Policy[T]) {
		p.maxElapsed = d
		if d > 0 && !p.attemptsSet {
			p.settings.MaxAttempts = math.MaxInt
		}
	})
}

// Forever lifts the limits on attempts and total time, leaving the context's.
func (p *Policy[T]) Forever() *Policy[T] { return p.MaxAttempts(math.MaxInt).MaxElapsed(0) }

// Delay waits at least d after each failure.
func (p *Policy[T]) Delay(d time.Duration) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.settings.Delay = d })
}

// MaxDelay caps each wait at d, or at the delay if that is larger.
func (p *Policy[T]) MaxDelay(d time.Duration) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.settings.MaxDelay = d })
}

// Backoff sets how waits grow.
func (p *Policy[T]) Backoff(kind Backoff) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.settings.Backoff = kind })
}

// Jitter spreads each wait by up to this share of it, from 0 to 1.
func (p *Policy[T]) Jitter(share float64) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.settings.Jitter = share })
}

// Every waits exactly d after each failure.
func (p *Policy[T]) Every(d time.Duration) *Policy[T] { return p.Delay(d).Backoff(Constant).Jitter(0) }

// DelayFunc takes each wait from fn, given the number of the attempt that
// failed, in place of the delay, back-off, jitter and cap.
func (p *Policy[T]) DelayFunc(fn func(attempt int, err error) time.Duration) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.delayFunc = fn })
}

// RetryIf retries only errors for which fn is true; others are returned as they
// are. With several such conditions, all must hold. Refused results are always
// retried.
func (p *Policy[T]) RetryIf(fn func(error) bool) *Policy[T] {
	if fn == nil {
		return p
	}
	return p.with(func(p *Policy[T]) { p.conditions = append(slices.Clip(p.conditions), fn) })
}

// RetryOn retries only errors that match one of the targets.
func (p *Policy[T]) RetryOn(targets ...error) *Policy[T] { return p.RetryIf(matcher(targets, true)) }

// StopOn does not retry errors that match one of the targets.
func (p *Policy[T]) StopOn(targets ...error) *Policy[T] { return p.RetryIf(matcher(targets, false)) }

func matcher(targets []error, want bool) func(error) bool {
	targets = slices.Clone(targets)
	return func(err error) bool {
		return want == slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
}

// FailIf treats a result for which fn is true as a failure, with [ErrRefused].
// It replaces an earlier predicate. [IsZero] is a ready-made one.
func (p *Policy[T]) FailIf(fn func(T) bool) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.failIf = fn })
}

// IsZero reports whether v is nil or its type's zero value.
func IsZero[T any](v T) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.IsZero()
}

// OnFailure adds a subscriber, called on the caller's goroutine after each
// failed attempt, the last one too, and before the wait.
func (p *Policy[T]) OnFailure(fn func(Failure[T])) *Policy[T] {
	if fn == nil {
		return p
	}
	return p.with(func(p *Policy[T]) { p.subscribers = append(slices.Clip(p.subscribers), fn) })
}

// Default returns v and no error when the policy gives up or the context's
// deadline passes. A cancellation, and an error that is not retried, are still
// returned.
func (p *Policy[T]) Default(v T) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.fallback = &v })
}

// Budget takes each retry from b, which policies may share.
func (p *Policy[T]) Budget(b *Budget) *Policy[T] {
	return p.with(func(p *Policy[T]) { p.budget = b })
}

// Judge returns the failure that an attempt's result amounts to, or nil.
func (p *Policy[T]) Judge(result T, err error) error {
	if err == nil && p.failIf != nil && p.failIf(result) {
		return ErrRefused
	}
	return err
}

// Next decides what follows failure number attempt, when elapsed has passed
// since the first attempt began. It is for callers that keep the count
// themselves; it neither waits, spends the budget nor calls subscribers.
func (p *Policy[T]) Next(attempt int, elapsed time.Duration, err error) (time.Duration, Verdict) {
	return p.next(attempt, elapsed, err)
}

// Notify calls the subscribers, for callers of [Policy.Next].
func (p *Policy[T]) Notify(f Failure[T]) {
	for _, fn := range p.subscribers {
		fn(f)
	}
}

// DefaultValue returns the value given to [Policy.Default], if any.
func (p *Policy[T]) DefaultValue() (v T, ok bool) {
	if p.fallback == nil {
		return v, false
	}
	return *p.fallback, true
}
