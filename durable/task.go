package durable

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/lossless"
	"github.com/resilient/resilient/retrypolicy"
)

// handler is a Kind without its types.
type handler interface {
	Name() string
	state() *kindState
	// bind decodes r for one attempt of the step that it is at.
	bind(r *record) (task, error)
	// bindUndecoded returns a task that cannot be run and sets no limit on attempts.
	// It serves to record a crash without running any of the user's code on r.
	bindUndecoded(r *record) task
	// sameInput reports whether stored decodes to the input that was encoded as given.
	sameInput(stored, given []byte) bool
}

// task is one attempt of a job, bound to its handler and policy. Only run lets a
// panic through.
type task interface {
	run(context.Context) ([]byte, error)
	// isCommand reports whether a command is the whole handler.
	isCommand() bool
	// ready returns why this process cannot make the attempt, or nil.
	ready() error
	// contain calls fn, which runs the user's code, and logs a panic in it.
	contain(where string, fn func())
	// rules are those of the step's policy.
	rules() *retrypolicy.Rules
	// spread chooses the wait of a snooze, between least and most.
	spread(least, most time.Duration) time.Duration
	// notify tells the policy's subscribers of a failure.
	notify(conclusion)
	// defaultResult is the policy's default, or nil.
	defaultResult() json.RawMessage
	// onSuccess and onGiveUp name the step that follows, or are empty.
	onSuccess() string
	onGiveUp() string
}

type typedTask[In, Out any] struct {
	*Kind[In, Out]
	record    *record
	in        In
	previous  Out
	index     int                       // in spec.Then, or -1
	command   *command.Command[In, Out] // if it is the whole step
	following string
	policy    *retrypolicy.Policy[Out]
	returned  atomic.Pointer[Out] // a handler that was left behind may set it late
}

func (k *Kind[In, Out]) bind(r *record) (task, error) {
	t := &typedTask[In, Out]{Kind: k, record: r, policy: k.spec.Policy}
	return t, guarded(&k.q.guard, "decoding a job", t.prepare)
}

func (k *Kind[In, Out]) bindUndecoded(r *record) task {
	policy := k.spec.Policy
	if k.spec.PolicyFor != nil {
		policy = retrypolicy.New[Out]()
	}
	return &typedTask[In, Out]{Kind: k, record: r, policy: policy.Forever()}
}

// guarded returns a panic in fn as its error.
func guarded(g *guard.Guard, where string, fn func() error) (err error) {
	g.Run(where, func() { err = fn() }, func(e *guard.PanicError) {
		if e != nil {
			err = e
		}
	})
	return err
}

func (k *Kind[In, Out]) sameInput(stored, given []byte) (same bool) {
	k.q.guard.Contain("decoding a job's input", func() {
		in, err := k.inputs.Decode(stored)
		if err != nil {
			return
		}
		again, err := lossless.Marshal(&in)
		same = err == nil && slices.Equal(again, given)
	})
	return same
}

func (t *typedTask[In, Out]) prepare() (err error) {
	spec, r := &t.spec, t.record
	t.in, err = t.inputs.Decode(r.Input)
	if err != nil {
		return fmt.Errorf("its input does not fit the handler: %w", err)
	}
	t.index = slices.IndexFunc(spec.Then, func(s Step[In, Out]) bool { return s.Name == r.Step })
	switch {
	case r.Step == RunStep:
		t.command = spec.Command
	case t.index >= 0:
		t.command = spec.Then[t.index].Command
		t.previous, err = t.results.Decode(r.Result)
		if err != nil {
			return fmt.Errorf("the result of its last step does not fit the handler: %w", err)
		}
	case r.Step != GiveUpStep || spec.OnGiveUp == nil:
		return fmt.Errorf("it is at the step %q, which the handler does not have", r.Step)
	}
	for _, step := range spec.Then[t.index+1:] {
		if step.Skip == nil || !step.Skip(t.in) {
			t.following = step.Name
			break
		}
	}
	if spec.PolicyFor != nil {
		if p := spec.PolicyFor(t.in, r.Step); p != nil {
			t.policy = p
		}
	}
	return t.policy.Err()
}

func (t *typedTask[In, Out]) run(ctx context.Context) ([]byte, error) {
	var out Out
	var err error
	switch step := t.record.Step; {
	case step == GiveUpStep:
		return nil, t.spec.OnGiveUp(ctx, t.in, t.record.job())
	case t.command != nil:
		out, err = t.command.Execute(ctx, t.in)
	case step == RunStep:
		out, err = t.spec.Run(ctx, t.in)
	default:
		out, err = t.spec.Then[t.index].Run(ctx, t.in, t.previous)
	}
	t.returned.Store(&out)
	err = t.policy.Judge(out, err)
	if err != nil {
		return nil, err
	}
	result, err := encode("result", t.results, out)
	return result, retrypolicy.Permanent(err)
}

func (t *typedTask[In, Out]) isCommand() bool { return t.command != nil }

func (t *typedTask[In, Out]) ready() error {
	if t.spec.Ready == nil {
		return nil
	}
	return guarded(&t.q.guard, "a job's Ready", func() error { return t.spec.Ready(t.in, t.record.Step) })
}

func (t *typedTask[In, Out]) rules() *retrypolicy.Rules {
	rules := t.policy.Rules()
	rules.AnyAskedWait = true
	return &rules
}

func (t *typedTask[In, Out]) spread(least, most time.Duration) time.Duration {
	return t.spreader.wait(least, most, t.record.Snoozes)
}

func (t *typedTask[In, Out]) contain(where string, fn func()) { t.q.guard.Contain(where, fn) }

func (t *typedTask[In, Out]) notify(c conclusion) {
	f := retrypolicy.Failure[Out]{Attempt: c.attempt.Number, Err: c.attempt.Err(), Verdict: c.verdict, Wait: c.attempt.Wait}
	if out := t.returned.Load(); out != nil {
		f.Result = *out
	}
	t.contain("a subscriber of a job's retry policy", func() { t.policy.Notify(f) })
}

func (t *typedTask[In, Out]) defaultResult() (result json.RawMessage) {
	if v, ok := t.policy.DefaultResult(); ok && t.record.Step != GiveUpStep {
		// A default that cannot be stored is none: the job fails with its own error.
		t.contain("encoding a job's default result", func() { result, _ = encode("default", t.results, v) })
	}
	return result
}

func (t *typedTask[In, Out]) onSuccess() string { return t.following }

func (t *typedTask[In, Out]) onGiveUp() string {
	if t.spec.OnGiveUp == nil || t.record.Step == GiveUpStep {
		return ""
	}
	return GiveUpStep
}
