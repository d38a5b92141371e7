package breaker

import "time"

// State is a breaker's position. A greater state is a worse one.
type State uint8

// The states.
const (
	Closed   State = iota // calls pass
	HalfOpen              // probes pass
	Open                  // nothing passes
)

func (s State) String() string {
	return [...]string{Closed: "closed", HalfOpen: "half-open", Open: "open"}[s]
}

// Outcome is what one call says about the dependency.
type Outcome uint8

// The outcomes.
const (
	Ignored Outcome = iota // nothing: it never got there, or its caller gave up
	Success
	Failure
)

// Stats is circuit.Stats, which documents it.
type Stats struct {
	State                 State
	Calls, Failures, Slow int
	Shedding              float64
	Held                  int
	UsualFailureRate      float64
	OpensAfter            int
	PeakLatency           time.Duration
	Reason                string
}
