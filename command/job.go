package command

import (
	"context"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/layers/fault"
	"github.com/resilient/resilient/internal/stream"
)

// job is one run of Run: all that its goroutine needs, and all it gives back.
type job[In, Out any] struct {
	origin
	cmd      *Command[In, Out]
	part     *partition
	in       In
	fault    fault.Fault
	endpoint *Endpoint[In]  // nil unless the command has endpoints
	stream   *stream.Stream // nil unless the command streams
	inline   bool
	outcome[Out]
}

// work calls Run and judges what it returns. It recovers a panic, except a
// server handler's.
func (j *job[In, Out]) work(ctx *attempt.Context) {
	j.scope = ctx
	defer func() {
		if j.verdict != pending || j.cmd.serves {
			return
		}
		recovered := recover()
		if recovered != nil || !j.inline { // a Goexit on the caller's goroutine ends the whole call
			j.crash(guard.Capture(recovered))
		}
	}()
	if j.fault != (fault.Fault{}) {
		j.err = j.fault.Inject(ctx)
		if j.err != nil {
			j.verdict, j.health = failed, circuit.Failure
			return
		}
	}
	spec := &j.cmd.spec
	var err error
	if j.stream == nil && j.endpoint == nil {
		j.value, err = spec.Run(ctx, j.in)
	} else {
		j.value, err = j.prepareAndRun(ctx)
	}
	if err != nil {
		j.cmd.classify(&j.status, err)
		return
	}
	j.holding = true
	if spec.Check != nil {
		err = spec.Check(j.value)
	}
	if err != nil {
		class, _ := j.unmark(err)
		j.take(class, refused)
		return
	}
	j.verdict, j.health = succeeded, circuit.Success
}

// prepareAndRun calls Run for an endpoint, a stream or both.
func (j *job[In, Out]) prepareAndRun(scope *attempt.Context) (none Out, err error) {
	ctx, in := context.Context(scope), j.in
	if j.endpoint != nil {
		ctx = context.WithValue(ctx, endpointKey{}, j.endpoint.Name)
		if j.endpoint.Prepare != nil {
			in, err = j.endpoint.Prepare(ctx, in)
		}
	}
	if err != nil {
		return none, NotSent(Classified(err, Failure)) // Classify knows only the errors of Run
	}
	if j.stream != nil {
		j.stream.Start(ctx, scope)
		ctx = j.stream
	}
	return j.cmd.spec.Run(ctx, in)
}

// crash replaces the outcome before it calls any user's function, since each of
// those may end the goroutine again.
func (j *job[In, Out]) crash(e *PanicError) {
	held := j.outcome // a result, if it was Check that crashed
	j.outcome = outcome[Out]{status: crashed(errs.After(e, held.err))}
	defer j.cmd.discard(j.in, &held)
	j.entry.logPanic(e)
	j.tell(held.scope, events.Panicked, 0, e)
}

// crashed is the status of a run that did not return.
func crashed(err error) status {
	return status{verdict: panicked, health: circuit.Failure, err: err, final: true}
}

// late takes a job that was left behind and has now ended.
func (j *job[In, Out]) late() {
	j.part.bulkhead.Release()
	j.part.leave()
	j.entry.abandoned.Add(-1)
	j.cmd.discard(j.in, &j.outcome)
}
