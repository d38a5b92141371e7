package command

import (
	"time"

	"github.com/resilient/resilient/chaos"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// verdict is how an attempt ended. All past answered are failures of the call.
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

// outcome is the result of an attempt.
type outcome[Out any] struct {
	value   Out
	err     error
	verdict verdict
	ran     bool // this attempt started a run, which took took
	final   bool // no retry may follow
	total   bool // the limit that passed was timeout.total
	holding bool // value is a result that must be returned or discarded
	took    time.Duration
	scope   *attempt.Context // owns what Run made under timeout.Keep
	shared  *sharedRun       // set on the outcome of a shared run
}

// job is one run of Run: all that its goroutine needs, and all it gives back.
type job[In, Out any] struct {
	origin
	cmd   *Command[In, Out]
	part  *partition
	in    In
	fault chaos.Fault
	outcome[Out]
}

// work calls Run, judges what it returns, and releases the permit.
func (j *job[In, Out]) work(ctx *attempt.Context) {
	spec := &j.cmd.spec
	j.outcome = outcome[Out]{final: spec.AtMostOnce}
	defer func() {
		j.part.release()
		switch {
		case j.verdict != pending:
		case j.cmd.serves:
			j.crashed(ctx, guard.Capture("the handler panicked"))
		default:
			e := guard.Capture(recover())
			e.Log("command " + j.entry.name)
			j.crashed(ctx, e)
		}
	}()
	if j.fault != (chaos.Fault{}) {
		if j.err = j.fault.Inject(ctx); j.err != nil {
			j.verdict = failed
			return
		}
	}
	var err error
	if j.value, err = spec.Run(ctx, j.in); err != nil {
		j.fail(err)
		j.classify()
		return
	}
	if j.holding = true; spec.Check != nil {
		if err = spec.Check(j.value); err != nil {
			j.fail(err)
			j.verdict = refused
			return
		}
	}
	j.verdict = succeeded
}

// fail takes a user's error, once it has proved safe to look into.
func (j *job[In, Out]) fail(err error) {
	errs.Walk(err)
	j.err = err
}

func (j *job[In, Out]) classify() {
	if unsent, ok := j.err.(*errs.Unsent); ok { //nolint:errorlint // a wrapped one speaks of an inner call
		j.err, j.final = unsent.Err, false
	}
	class := Failure
	if j.cmd.spec.Classify != nil {
		class = j.cmd.spec.Classify(j.err)
	}
	switch class {
	case Answer:
		j.verdict = answered
	case Ignore:
		j.verdict = ignored
	default:
		j.verdict = failed
	}
}

func (j *job[In, Out]) crashed(ctx *attempt.Context, e *PanicError) {
	j.cmd.discard(j.in, &j.outcome) // if it was Check that crashed
	j.outcome = outcome[Out]{verdict: panicked, err: errs.After(e, j.err), final: true}
	j.note(ctx, events.Panicked, 0, e)
}

// late takes a job that was left behind and has now ended.
func (j *job[In, Out]) late() {
	j.entry.abandoned.Add(-1)
	j.cmd.discard(j.in, &j.outcome)
}

// discard disposes of an outcome that nobody will receive.
func (c *Command[In, Out]) discard(in In, o *outcome[Out]) {
	if o.scope != nil {
		defer o.scope.Drop() // afterwards, so that Discard can still drain a body
	}
	if o.holding && c.spec.Discard != nil {
		guard.Contain("Discard of command "+c.entry.name, func() { c.spec.Discard(in, o.value) })
	}
}
