package adapter

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/retrypolicy"
)

// Kind is why a call failed, as far as a protocol's status can say it.
type Kind uint8

// The kinds. An error that is of several has the first.
const (
	Other     Kind = iota // no layer made the error
	Panicked              // a user's function panicked
	Canceled              // the caller gave up
	TimedOut              // a time limit or the caller's deadline passed
	Throttled             // the dependency has said that a quota is spent
	Rejected              // by the circuit, the bulkhead or our own rate limit
)

// KindOf returns the kind of a command's error.
func KindOf(err error) Kind {
	_, panicked := errors.AsType[*command.PanicError](err)
	_, asked := retrypolicy.AskedWait(err)
	limited := errors.Is(err, ratelimit.ErrLimited)
	switch {
	case panicked:
		return Panicked
	case errors.Is(err, context.Canceled):
		return Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return TimedOut
	case limited && asked:
		return Throttled
	case limited, errors.Is(err, circuit.ErrOpen), errors.Is(err, bulkhead.ErrFull):
		return Rejected
	}
	return Other
}

// RetryAfter returns the wait that a rejection suggests, if it has one.
func RetryAfter(err error) (time.Duration, bool) {
	hint, ok := errors.AsType[interface {
		error
		RetryAfter() time.Duration
	}](err)
	if !ok {
		return 0, false
	}
	return hint.RetryAfter(), true
}
