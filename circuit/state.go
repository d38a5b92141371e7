package circuit

import (
	"strconv"
	"time"
)

// State is a breaker's position. A greater state is a worse one.
type State uint8

// The states.
const (
	Closed   State = iota // calls pass
	HalfOpen              // probes pass
	Open                  // calls are refused
)

// String returns "closed", "half-open" or "open".
func (s State) String() string {
	if s > Open {
		return "State(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{Closed: "closed", HalfOpen: "half-open", Open: "open"}[s]
}

// Transition is a change of state.
type Transition struct {
	// State is the new state.
	State State
	// Reason says why, in a sentence for an operator.
	Reason string
}

// Outcome is what one call says about the dependency.
type Outcome uint8

// The outcomes.
const (
	Ignored  Outcome = iota // nothing: it never got there, or its caller gave up
	Success                 // the dependency answered
	Failure                 // it did not, or its answer was an error
	TimedOut                // a failure because timeout.limit ended the call, which refusals then say
)

// Failed reports whether o is Failure or TimedOut.
func (o Outcome) Failed() bool { return o == Failure || o == TimedOut }

// Stats is a breaker at one moment.
type Stats struct {
	// State is what [Breaker.State] returns.
	State State
	// Calls, Failures and Slow are the counts in the window.
	Calls, Failures, Slow int
	// Shedding is the share of calls being shed in Throttle mode.
	Shedding float64

	// The next three are learned, and are zero unless FailureRate is auto.

	// UsualFailureRate is the share of calls that have failed in the last minute
	// or so, outages apart.
	UsualFailureRate float64
	// OpensAfter is how many failures in a row it would now take to open the circuit.
	OpensAfter int
	// OpensAfterTime is how long they would have to go on. It is 0 for a
	// dependency with no history.
	OpensAfterTime time.Duration

	// Reason says why the state last changed, such as "opened after 212 failures
	// in a row over 1 s". It is empty if it never has.
	Reason string
	// ReasonAt is when that was.
	ReasonAt time.Time
}
