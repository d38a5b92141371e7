package circuit

import (
	"time"

	"github.com/resilient/resilient/internal/layers/breaker"
)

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
	// Held is how many callers wait to learn whether the dependency still answers.
	Held int

	// The next three are learned, and are zero unless FailureRate is auto.

	// UsualFailureRate is the share of calls that have failed in the last minute
	// or so, outages apart.
	UsualFailureRate float64
	// OpensAfter is how many failures in a row would open the circuit now.
	OpensAfter int
	// PeakLatency is the time of the slowest recent success. A call is overdue
	// at twice that.
	PeakLatency time.Duration

	// Reason says why the circuit last acted, such as "opened after 17 failures
	// in a row; usually 0.4% fail". It is empty if it never has.
	Reason string
}
