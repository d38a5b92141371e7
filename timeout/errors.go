package timeout

import (
	"context"
	"fmt"
	"time"
)

// ErrExceeded matches the error of a call that passed its time limit. That
// error also matches [context.DeadlineExceeded].
var ErrExceeded error = &ExceededError{}

// ExceededError says which limit was passed.
type ExceededError struct {
	Limit time.Duration
	Total bool // the limit was timeout.total
}

func (e *ExceededError) Error() string {
	switch {
	case e.Limit == 0:
		return "time limit exceeded"
	case e.Total:
		return fmt.Sprintf("total time limit of %v exceeded", e.Limit)
	}
	return fmt.Sprintf("time limit of %v exceeded", e.Limit)
}

// Is matches [ErrExceeded] and [context.DeadlineExceeded].
func (e *ExceededError) Is(target error) bool {
	return target == ErrExceeded || target == context.DeadlineExceeded
}

// Timeout is true, as for the timeouts of package net.
func (e *ExceededError) Timeout() bool { return true }
