package retry

import (
	"time"

	"github.com/resilient/resilient/internal/guard"
)

// Policy is the type beneath retrypolicy.Policy. Its one field is unexported so
// that the public type shows none; convert a pointer and call Spec to read it.
type Policy[T any] struct {
	spec  Spec[T]
	guard guard.Guard
}

// NewPolicy returns a policy that holds spec.
func NewPolicy[T any](spec Spec[T]) *Policy[T] { return &Policy[T]{spec: spec} }

// Spec returns what the policy holds, which the caller must not change.
func (p *Policy[T]) Spec() *Spec[T] { return &p.spec }

// Guard returns what logs the panics of the policy's asynchronous calls.
func (p *Policy[T]) Guard() *guard.Guard { return &p.guard }

// Spec is all that a policy was given.
type Spec[T any] struct {
	Rules
	AttemptsSet bool // MaxAttempts was chosen, and is not the default
	Shared      *Budget
	FailIf      func(T) bool
	Subscribers []func(Failure[T])
	Default     *T
	Err         error // the values that are not allowed
}

// Failure has the fields of retrypolicy.Failure, which converts to it and documents them.
type Failure[T any] struct {
	Attempt int
	Err     error
	Result  T
	Verdict Verdict
	Wait    time.Duration
}

// Judge returns the failure that an attempt's result amounts to, or nil.
func (s *Spec[T]) Judge(result T, err error) error {
	if err == nil && s.FailIf != nil && s.FailIf(result) {
		return ErrRefused
	}
	return err
}

// Notify calls the subscribers.
func (s *Spec[T]) Notify(f Failure[T]) {
	for _, fn := range s.Subscribers {
		fn(f)
	}
}
