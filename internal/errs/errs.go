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

// Overdue returns the error of a function whose time had run out, made not to
// match context.Canceled: a context from Keep ends with that whatever the cause.
func Overdue(err error) error {
	if errors.Is(err, context.Canceled) {
		return uncanceled{err}
	}
	return err
}

// uncanceled matches all that its error does but context.Canceled. It has no
// Unwrap, which errors.Is would follow.
type uncanceled struct{ error }

func (u uncanceled) Is(target error) bool {
	return target != context.Canceled && errors.Is(u.error, target)
}
func (u uncanceled) As(target any) bool { return errors.As(u.error, target) }

var errUnmatched = errors.New("matches nothing")

// Walk goes through err's chain, so that an error which panics on the way, as a
// nil pointer may, does so where the caller can recover.
func Walk(err error) { _ = errors.Is(err, errUnmatched) }
