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
	// Limit is how long it was.
	Limit time.Duration
	// At most one of these is set. With none, the limit was timeout.limit.
	Total     bool // timeout.total
	Idle      bool // timeout.idle
	FirstData bool // timeout.first_data
	Learned   bool // timeout.limit, as [AutoLimit] learned it
}

func (e *ExceededError) Error() string {
	switch {
	case e.Limit == 0:
		return "time limit exceeded"
	case e.Idle:
		return fmt.Sprintf("idle limit of %v exceeded: the stream fell silent", e.Limit)
	case e.FirstData:
		return fmt.Sprintf("time limit of %v for the first data exceeded", e.Limit)
	case e.Learned:
		return fmt.Sprintf("time limit of %v exceeded, which was learned from how fast such calls have been: set timeout.limit to choose one", e.Limit.Round(time.Millisecond))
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
