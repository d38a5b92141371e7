package command

import (
	"context"
	"reflect"

	"github.com/resilient/resilient/chaos"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/stream"
)

// job is all that one run of Run needs.
type job[In, Out any] struct {
	origin
	cmd      *Command[In, Out]
	in       In
	fault    *chaos.Fault   // nil unless chaos has drawn one
	endpoint *Endpoint[In]  // nil unless the command has endpoints
	stream   *stream.Stream // nil unless the command streams
	inline   bool
}

// task is a job on a goroutine of its own, and the place for its outcome.
type task[In, Out any] struct {
	job     job[In, Out]
	outcome outcome[Out]
}

func (t *task[In, Out]) work(ctx *attempt.Context) { t.job.work(ctx, &t.outcome) }

// late takes a task that was left behind and has now ended.
func (t *task[In, Out]) late() { t.job.cmd.discard(t.job.in, &t.outcome) }

// work calls Run, and gives o what it returns. It recovers a panic, except a
// server handler's.
func (j *job[In, Out]) work(ctx *attempt.Context, o *outcome[Out]) {
	o.scope = ctx
	defer func() {
		if o.verdict != pending || j.cmd.serves {
			return
		}
		recovered := recover()
		if recovered != nil || !j.inline { // a Goexit on the caller's goroutine ends the whole call
			j.crash(o, guard.Capture(recovered))
		}
	}()
	if j.fault != nil {
		if o.err = j.fault.Inject(ctx); o.err != nil {
			o.take(Failure)
			return
		}
	}
	spec := &j.cmd.spec
	var err error
	if j.stream != nil || j.endpoint != nil {
		o.value, err = j.prepareAndRun(ctx)
	} else {
		o.value, err = spec.Run(ctx, j.in)
	}
	if err != nil {
		j.cmd.classify(&o.status, err)
		return
	}
	o.content = owned
	if spec.Check != nil {
		if err = spec.Check(o.value); err != nil {
			class, _ := o.unmark(err)
			o.take(class)
			return
		}
	}
	o.verdict, o.health = succeeded, circuit.Success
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
func (j *job[In, Out]) crash(o *outcome[Out], e *PanicError) {
	held := *o // a result, if it was Check that crashed
	*o = outcome[Out]{status: crashed(errs.After(e, held.err))}
	defer j.cmd.discard(j.in, &held)
	j.entry.logPanic(e)
	j.tell(held.scope, events.Panicked, 0, e)
}

// keptBesideError reports whether Run returned, beside its error, a value that may
// need what it made under timeout.Keep, such as a response with its body.
func keptBesideError[Out any](o *outcome[Out]) bool {
	return o.scope != nil && o.scope.Keeps() && !reflect.ValueOf(new(o.value)).Elem().IsZero()
}
