// Package errs combines errors on one line, the way every layer reports them.
package errs

import (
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

var errUnmatched = errors.New("matches nothing")

// Walk goes through err's chain, so that an error which panics on the way, as a
// nil pointer may, does so where the caller can recover.
func Walk(err error) { _ = errors.Is(err, errUnmatched) }
