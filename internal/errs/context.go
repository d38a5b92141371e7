package errs

import (
	"context"
	"errors"
	"fmt"

	"github.com/resilient/resilient/internal/clock"
)

// Ended returns the error of a context that has ended, matching its cause too.
func Ended(ctx context.Context) error {
	err, cause := ctx.Err(), MarkNotRun(context.Cause(ctx), false) // it may be another call's rejection
	switch {
	case err == nil: // its deadline has passed and its timer is about to fire
		return context.DeadlineExceeded
	case errors.Is(cause, err):
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// Canceled reports whether ctx was cancelled. Unlike a caller whose deadline has
// passed, such a caller wants no answer of any kind.
func Canceled(ctx context.Context) bool {
	return ctx.Err() == context.Canceled
}

// Reason returns context.Canceled or context.DeadlineExceeded if ctx's owner
// has stopped waiting, and else nil. Unlike Err, it does not wait for a timer
// that a socket with the same deadline can beat, and it sees through a
// cancellation with the cause [LastLeft].
func Reason(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		if clock.Left(ctx) <= 0 {
			return context.DeadlineExceeded
		}
		return nil
	}
	if left, ok := context.Cause(ctx).(*lastLeft); ok { //nolint:errorlint // a wrapped one is some other call's error
		return left.reason
	}
	return err
}

// LastLeft is the cause for cancelling shared work whose last caller, with
// context ctx, has left.
func LastLeft(ctx context.Context) error { return &lastLeft{Reason(ctx)} }

type lastLeft struct{ reason error }

func (e *lastLeft) Error() string { return "every caller left: " + e.reason.Error() }
func (e *lastLeft) Unwrap() error { return e.reason }
