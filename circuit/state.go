package circuit

import "github.com/resilient/resilient/internal/layers/breaker"

// State is a breaker's position. A greater state is a worse one. It prints as
// "closed", "half-open" or "open".
type State = breaker.State

// The states.
const (
	Closed   = breaker.Closed   // calls pass
	HalfOpen = breaker.HalfOpen // probes pass
	Open     = breaker.Open     // nothing passes
)

// Outcome is what one call says about the dependency.
type Outcome = breaker.Outcome

// The outcomes.
const (
	Ignored = breaker.Ignored // nothing: it never got there, or its caller gave up
	Success = breaker.Success
	Failure = breaker.Failure
)

// Stats is a breaker at one moment.
type Stats struct {
	State State
	// Calls, Failures and Slow are the counts in the window.
	Calls, Failures, Slow int
	// Shedding is the share of calls being shed in Throttle mode.
	Shedding float64
}
