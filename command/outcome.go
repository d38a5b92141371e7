package command

import (
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/internal/attempt"
)

// verdict is how an attempt ended. All after answered are failures of the call.
type verdict uint8

const (
	pending     verdict = iota
	succeeded           // Run returned a result that passed
	answered            // or an error classed as an Answer
	failed              // or another error, a result that Check refused, or not at all
	throttled           // the dependency, or what is remembered of its quota, asked to slow down
	timedOut            // a limit of ours passed
	interrupted         // the caller's context ended, or another run won
	rejected            // a gate did not let it run
)

// reach is how far an attempt got, and so whether another may follow.
type reach uint8

const (
	notRun   reach = iota // Run was not entered
	unsent                // it was, but provably sent nothing
	declined              // the dependency turned it away unprocessed
	sent                  // it may have had one
	final                 // and it must not be repeated
)

// status is how an attempt, or all of a call's attempts, went.
type status struct {
	err     error
	runErr  error         // the last error that Run or Check returned
	took    time.Duration // how long the run took, or how much longer a rejection should
	verdict verdict
	reach   reach
	health  circuit.Outcome // what it says about the dependency
}

func (s *status) isFailure() bool { return s.verdict > answered }

func (s *status) mayRetry() bool {
	return s.verdict >= failed && s.verdict <= timedOut && s.reach != final
}

// crashed is the status of a run that did not return.
func crashed(err error) status {
	return status{verdict: failed, reach: final, health: circuit.Failure, err: err}
}

// content is what an outcome's value is.
type content uint8

const (
	nothing   content = iota // or what Run returned beside an error
	owned                    // a result that must be returned or discarded
	shared                   // the result of a shared run, which no one caller may discard
	streaming                // an open stream, which ends the call
)

// outcome is a status, with the value and the runs that go with it.
type outcome[Out any] struct {
	value Out
	scope *attempt.Context // owns what Run made under timeout.Keep
	status
	tried   endpointSet // where its runs went
	runs    int32       // that this call started
	probe   bool        // its run was the probe of an endpoint
	content content
	source  Source
}

// empty takes the value out of an outcome that has been discarded.
func (o *outcome[Out]) empty() {
	var none Out
	o.value, o.scope, o.content = none, nil, nothing
}

// answer is what a caller gets: an outcome, or what stood in for it.
type answer[Out any] struct {
	outcome[Out]
	cause error         // the failure that a stale entry or the fallback answered for
	age   time.Duration // of a cached value
}

func (a *answer[Out]) result() Result[Out] {
	return Result[Out]{Value: a.value, Err: a.err, Cause: a.cause, Attempts: int(a.runs), Age: a.age, Source: a.source}
}
