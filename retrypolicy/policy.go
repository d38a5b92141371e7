package retrypolicy

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/guard"
)

// Policy says when and how to try again, for functions that return a T. It is
// immutable. A value that is not allowed is reported by [Policy.Err], and by
// every call, which then runs nothing.
type Policy[T any] struct {
	spec  spec[T]
	guard guard.Guard // logs the panics of asynchronous calls
}

// spec is all that a policy was given.
type spec[T any] struct {
	Rules
	attemptsSet bool // MaxAttempts was chosen, and is not the default
	budget      *Budget
	failIf      func(T) bool
	subscribers []func(Failure[T])
	standIn     *T    // the default result
	err         error // the values that are not allowed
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
	s := DefaultSettings()
	s.Enabled = true
	return build(spec[T]{Rules: Rules{Settings: s}})
}

// From returns the policy that s describes, which must have Enabled set. Unless
// s.Budget is 0 it has a budget of its own, which the policies derived from it share.
func From[T any](s Settings) *Policy[T] {
	given := spec[T]{Rules: Rules{Settings: s}, attemptsSet: true}
	if s.Budget > 0 {
		given.budget = &Budget{share: s.Budget, floor: s.BudgetFloor}
	}
	return build(given)
}

func build[T any](s spec[T]) *Policy[T] {
	s.err = errors.Join(s.Validate(), check.AtLeast("retry.max_elapsed", s.MaxElapsed, 0))
	if !s.Enabled {
		s.err = errors.Join(s.err, errors.New("retry.enabled: false is not allowed here, because the policy would never retry: set Enabled to true"))
	}
	return &Policy[T]{spec: s}
}

// with returns a changed copy of p.
func (p *Policy[T]) with(change func(*spec[T])) *Policy[T] {
	s := p.spec
	change(&s)
	return build(s)
}

// Err reports the values given to p that are not allowed.
func (p *Policy[T]) Err() error { return p.spec.err }

// MaxAttempts stops after n failures.
func (p *Policy[T]) MaxAttempts(n int) *Policy[T] {
	return p.with(func(s *spec[T]) { s.MaxAttempts, s.attemptsSet = n, true })
}

// MaxElapsed starts no attempt later than d after the first; 0 means no such
// limit. It replaces the default of three attempts, but not a count given to
// [Policy.MaxAttempts]. Only the context interrupts an attempt that is running.
func (p *Policy[T]) MaxElapsed(d time.Duration) *Policy[T] {
	return p.with(func(s *spec[T]) {
		s.MaxElapsed = d
		if d > 0 && !s.attemptsSet {
			s.MaxAttempts = math.MaxInt
		}
	})
}

// Forever lifts the limits on attempts and total time, leaving the context's.
func (p *Policy[T]) Forever() *Policy[T] { return p.MaxAttempts(math.MaxInt).MaxElapsed(0) }

// Delay waits at least d after each failure.
func (p *Policy[T]) Delay(d time.Duration) *Policy[T] {
	return p.with(func(s *spec[T]) { s.Delay = d })
}

// MaxDelay caps each wait at d, or at the delay if that is larger.
func (p *Policy[T]) MaxDelay(d time.Duration) *Policy[T] {
	return p.with(func(s *spec[T]) { s.MaxDelay = d })
}

// Backoff sets how waits grow.
func (p *Policy[T]) Backoff(kind Backoff) *Policy[T] {
	return p.with(func(s *spec[T]) { s.Backoff = kind })
}

// Jitter spreads each wait by up to this share of it, from 0 to 1.
func (p *Policy[T]) Jitter(share float64) *Policy[T] {
	return p.with(func(s *spec[T]) { s.Jitter = share })
}

// Every waits exactly d after each failure.
func (p *Policy[T]) Every(d time.Duration) *Policy[T] { return p.Delay(d).Backoff(Constant).Jitter(0) }

// DelayFunc takes each wait from fn, given the number of the attempt that
// failed, in place of the delay, back-off, jitter and cap.
func (p *Policy[T]) DelayFunc(fn func(attempt int, err error) time.Duration) *Policy[T] {
	return p.with(func(s *spec[T]) { s.DelayFunc = fn })
}

// RetryIf retries only errors for which fn is true; others are returned as they
// are. With several such conditions, all must hold. Refused results are always
// retried.
func (p *Policy[T]) RetryIf(fn func(error) bool) *Policy[T] {
	if fn == nil {
		return p
	}
	earlier := p.spec.RetryIf
	return p.with(func(s *spec[T]) {
		s.RetryIf = func(err error) bool { return (earlier == nil || earlier(err)) && fn(err) }
	})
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
	return p.with(func(s *spec[T]) { s.failIf = fn })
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
	return p.with(func(s *spec[T]) { s.subscribers = append(slices.Clip(s.subscribers), fn) })
}

// Default returns v and no error when the policy gives up or the context's
// deadline passes. A cancellation, and an error that is not retried, are still
// returned.
func (p *Policy[T]) Default(v T) *Policy[T] {
	return p.with(func(s *spec[T]) { s.standIn = &v })
}

// Budget takes each retry from b, which policies may share.
func (p *Policy[T]) Budget(b *Budget) *Policy[T] {
	return p.with(func(s *spec[T]) { s.budget = b })
}
