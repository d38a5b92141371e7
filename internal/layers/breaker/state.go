package breaker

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

// Stats is a breaker at one moment.
type Stats struct {
	State State
	// Calls, Failures and Slow are the counts in the window.
	Calls, Failures, Slow int
	// Shedding is the share of calls being shed in Throttle mode.
	Shedding float64
}
