package ratelimit

import (
	"errors"
	"fmt"
	"time"
)

// ErrLimited matches the rejection of a call that came too soon.
var ErrLimited = errors.New("rate limit reached")

// LimitedError is the rejection of a call whose turn is too far off. It matches [ErrLimited].
type LimitedError struct{ wait time.Duration }

// RetryAfter returns how long after the rejection a call's turn would have come.
func (e *LimitedError) RetryAfter() time.Duration { return e.wait }

func (e *LimitedError) Error() string {
	return fmt.Sprintf("%v: try again in %v", ErrLimited, max(e.wait.Round(time.Millisecond), time.Millisecond))
}

// Is matches [ErrLimited].
func (e *LimitedError) Is(target error) bool { return target == ErrLimited }

// limitedFor returns the rejection of a call whose turn would have come after wait.
func limitedFor(wait time.Duration) error { return &LimitedError{wait: wait} }

// tooCostly returns the rejection of a call that no bucket could ever admit.
func tooCostly(cost, burst int) error {
	return fmt.Errorf("%w: the call costs %d tokens, but ratelimit.burst is %d: raise it", ErrLimited, cost, burst)
}
