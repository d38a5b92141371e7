package circuit

import "github.com/resilient/resilient/internal/layers/breaker"

var (
	// ErrOpen matches every rejection by a breaker.
	ErrOpen = breaker.ErrOpen
	// ErrThrottled is the rejection of a call shed in [Throttle] mode. It also
	// matches ErrOpen.
	ErrThrottled = breaker.ErrThrottled
)

// OpenError is the rejection by a circuit that is open, or half-open with all
// its probes out, or of a caller that it held for as long as it could. It matches [ErrOpen]. Its method RetryAfter() time.Duration
// returns the time from now until a call may be let through.
type OpenError = breaker.OpenError
