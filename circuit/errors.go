package circuit

import (
	"errors"
	"fmt"
	"time"
)

var (
	// ErrOpen matches every rejection by a breaker.
	ErrOpen = errors.New("circuit open")
	// ErrThrottled is the rejection of a call shed in [Throttle] mode. It also
	// matches ErrOpen.
	ErrThrottled error = throttledError{}
)

type throttledError struct{}

func (throttledError) Error() string {
	return "circuit throttling: the dependency is failing part of its calls"
}

func (throttledError) Is(target error) bool { return target == ErrOpen }

// OpenError is the rejection by a circuit that is open, or half-open with all
// its probes out. It matches [ErrOpen], and its text says why the circuit opened.
type OpenError struct {
	until  time.Time
	reason string
	forced time.Duration // the hint of a forced circuit, which has no end of its own
}

// RetryAfter returns the time from now until a call may be let through.
func (e *OpenError) RetryAfter() time.Duration {
	if e.forced > 0 {
		return e.forced
	}
	return max(time.Until(e.until), 0)
}

// Error says when to try again, and why the circuit opened.
func (e *OpenError) Error() string {
	if e.forced > 0 {
		return "circuit open: forced by circuit.mode; try again once that is changed"
	}
	return fmt.Sprintf("circuit open: try again in %v (%s)", e.RetryAfter().Round(time.Millisecond), e.reason)
}

// Is matches [ErrOpen].
func (e *OpenError) Is(target error) bool { return target == ErrOpen }
