package command

import (
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
)

// verdict is how an attempt ended. All after answered are failures of the call.
type verdict uint8

const (
	pending     verdict = iota
	succeeded           // Run returned a result that passed
	answered            // or an error classed as an Answer
	failed              // or as a Failure
	ignored             // or to Ignore
	refused             // or a result that Check refused
	panicked            // or not at all
	timedOut            // a limit of ours passed
	interrupted         // the caller's context ended
	rejected            // a layer did not let it run
)

// status is how an attempt, or all of a call's attempts, went.
type status struct {
	err       error
	runErr    error         // the last error that Run or Check returned
	took      time.Duration // how long the run took
	tried     endpointSet   // where its runs went
	runs      int32         // the runs that this call started
	verdict   verdict
	health    circuit.Outcome // what it says about the dependency
	layer     events.Kind     // who rejected it
	source    Source
	entered   bool // Run was entered, by this call or by one whose run it shared
	final     bool // no retry may follow
	unsent    bool // the run provably had no effect
	throttled bool // the dependency, or what is remembered of its quota, asked to slow down
	streaming bool // the value is a stream, which ends the call
	checked   bool // of a shared run: the value is a result, though Check may have refused it
	holding   bool // the outcome's value is a result that must be returned or discarded
}

func (s *status) mayRetry() bool {
	return s.verdict > answered && !s.final &&
		(s.verdict == failed || s.verdict == refused || s.verdict == timedOut || s.verdict == rejected && s.throttled)
}

// outcome is a status with the value that goes with it.
type outcome[Out any] struct {
	value Out
	scope *attempt.Context // owns what Run made under timeout.Keep
	status
}

// emptied returns the outcome with no result in it.
func (o outcome[Out]) emptied() outcome[Out] {
	o.holding = false
	return outcome[Out]{status: o.status}
}

// answer is what a caller gets: an outcome, or what stood in for it.
type answer[Out any] struct {
	outcome[Out]
	cause error         // the failure that a stale entry or the fallback answered for
	age   time.Duration // of a cached value

	begun    bool // the call has entered the pipeline, so Run may have been entered
	complete bool // nothing cut the call short
}

func (a *answer[Out]) result() Result[Out] {
	return Result[Out]{Value: a.value, Err: a.err, Cause: a.cause, Attempts: int(a.runs), Age: a.age, Source: a.source}
}
