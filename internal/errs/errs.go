// Package errs combines errors on one line, the way every layer reports them.
package errs

import (
	"context"
	"errors"
	"fmt"
)

// After returns an error that matches both err and the earlier one, which may
// be nil. It adds no wrapper where one already matches the other.
func After(err, earlier error) error {
	switch {
	case earlier == nil || errors.Is(err, earlier):
		return err
	case errors.Is(earlier, err):
		return earlier
	}
	return fmt.Errorf("%w (last error: %w)", err, earlier)
}

// Ended returns the error of a context that has ended, matching its cause too.
func Ended(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	switch {
	case err == nil: // its deadline has passed and its timer is about to fire
		return context.DeadlineExceeded
	case errors.Is(cause, err):
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
