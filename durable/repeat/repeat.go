package repeat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

const (
	// DefaultKind is the kind of job that `resilient repeat` stores and `resilient work` finishes.
	DefaultKind = "repeat"
	// ThenStep names the step that requests [Plan.Then]. [Plan.Until] is requested
	// at [durable.RunStep], and the message is sent at [durable.GiveUpStep].
	ThenStep = "then"
)

var (
	// ErrNotAllowed means that [Options.Allow] does not list a URL's host.
	ErrNotAllowed = errors.New("not on the allow-list")
	// ErrNotReady means that this process lacks what a job needs: the variable of
	// a secret header, its host in [Options.Allow], or a notifier for a message that
	// is owed. No attempt is spent.
	ErrNotReady = errors.New("cannot be run here")
)

// Options configure a [Repeater]. All are optional.
type Options struct {
	// Notifiers each get a message when a job gives up. A job that was submitted
	// with any does not end before a process that has some has tried to send it.
	// Processes that share a store must list them in the same order.
	Notifiers []Notifier
	// Allow, unless empty, lists the only hosts to call, redirects included: "host"
	// for the ports 80 and 443, "host:port", "*.domain" for its subdomains, or any
	// of these after "https://". It is stored with each job that is submitted here,
	// and so binds whichever process runs that.
	Allow []string
	// Transport makes the requests. The default takes its proxy from the environment.
	Transport http.RoundTripper
	// Kind is the name under which the jobs are stored. Default [DefaultKind].
	Kind string
}

// Repeater submits plans as jobs. It is safe for concurrent use.
type Repeater struct {
	queue     *durable.Queue
	kind      *durable.Kind[input, Answer]
	allow     allowList
	transport http.RoundTripper
	messenger *messenger
}

// Answer is what is kept of the answer to a job's last request.
type Answer struct {
	Status int `json:"status"`
}

// input is what is stored: a plan, and what binds every process that runs it.
type input struct {
	Plan
	Allow  allowList `json:"allow,omitempty"`
	Notify bool      `json:"notify,omitempty"`
	Key    keyFormat `json:"key,omitempty"`
}

// New teaches q these jobs, so that [durable.Queue.Run] also works on the stored ones.
func New(q *durable.Queue, options Options) (*Repeater, error) {
	if q == nil {
		return nil, errors.New("repeat: the queue is nil: make one with durable.New")
	}
	r := &Repeater{queue: q, transport: options.Transport}
	if r.transport == nil {
		r.transport = newTransport()
	}
	var err error
	r.allow, err = parseAllowList(options.Allow)
	if err != nil {
		return nil, err
	}
	r.messenger, err = newMessenger(options.Notifiers)
	if err != nil {
		return nil, err
	}
	r.kind, err = durable.Register(q, durable.Spec[input, Answer]{
		Kind: cmp.Or(options.Kind, DefaultKind),
		Run:  r.attempt,
		Then: []durable.Step[input, Answer]{{
			Name: ThenStep,
			Run:  func(ctx context.Context, in input, _ Answer) (Answer, error) { return r.attempt(ctx, in) },
			Skip: func(in input) bool { return in.Then.URL == "" },
		}},
		OnGiveUp: r.messenger.send,
		PolicyFor: func(in input, step string) *retrypolicy.Policy[Answer] {
			if step == durable.GiveUpStep {
				return messagePolicy
			}
			return in.policy()
		},
		Ready:   r.ready,
		Timeout: MaxTimeout + time.Minute, // each attempt sets its own
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Repeater) ready(in input, step string) error {
	if step != durable.GiveUpStep {
		if err := r.allow.checkCall(in.Call(step)); err != nil {
			return fmt.Errorf("%w: %w", ErrNotReady, err)
		}
		_, err := in.Call(step).secrets(true)
		return err
	}
	if in.Notify && len(r.messenger.notifiers) == 0 {
		return fmt.Errorf("%w: it gave up and owes a message, but this process has no webhook or other notifier", ErrNotReady)
	}
	return nil
}

// Do runs the plan here to its end, like [durable.Kind.Do]: a known id resumes or
// joins that job or returns its outcome, and with another plan it is
// [durable.ErrConflict]. If ctx ends the job stays stored. If it gave up, the
// result's State is [durable.Failed].
//
// A new job needs the variables of all its secret headers to be set.
func (r *Repeater) Do(ctx context.Context, id string, plan Plan) (result durable.Result[Answer], err error) {
	in, err := r.input(plan)
	if err != nil {
		return result, err
	}
	for _, call := range []Call{in.Until, in.Then} {
		if _, missing := call.secrets(false); missing != nil {
			// A stored job may be past the step that needs it.
			if _, err := r.queue.Get(ctx, id); errors.Is(err, durable.ErrNotFound) {
				return result, missing
			} else if err != nil {
				return result, err
			}
		}
	}
	err = r.submit(ctx, id, in, func(in input) (err error) {
		result, err = r.kind.Do(ctx, id, in)
		return err
	})
	return result, err
}

// Enqueue returns once the plan is stored, for [durable.Queue.Run] here or
// elsewhere. A known id is no error, unless its plan differs.
func (r *Repeater) Enqueue(ctx context.Context, id string, plan Plan) error {
	in, err := r.input(plan)
	if err != nil {
		return err
	}
	return r.submit(ctx, id, in, func(in input) error { return r.kind.Enqueue(ctx, id, in) })
}

func (r *Repeater) input(plan Plan) (input, error) {
	in := input{Plan: plan.withDefaults(), Allow: r.allow, Notify: len(r.messenger.notifiers) > 0, Key: quotedKey}
	if err := plan.Validate(); err != nil {
		return in, err
	}
	return in, cmp.Or(r.allow.checkCall(in.Until), r.allow.checkCall(in.Then))
}

// submit calls store. The plan alone identifies a job, so if only the options of
// its first submitter differ, it is called again with those.
func (r *Repeater) submit(ctx context.Context, id string, in input, store func(input) error) error {
	conflict := store(in)
	if !errors.Is(conflict, durable.ErrConflict) {
		return conflict
	}
	var stored input
	job, err := r.queue.Get(ctx, id)
	if err != nil {
		return err
	}
	if job.Kind != r.kind.Name() || json.Unmarshal(job.Input, &stored) != nil {
		return conflict
	}
	if names := differences("", reflect.ValueOf(stored.Plan), reflect.ValueOf(in.Plan)); len(names) > 0 {
		return fmt.Errorf("job %q: %w by a job that differs in %s: give the same values, or another id", id, durable.ErrConflict, strings.Join(names, ", "))
	}
	return store(stored)
}

// PlanOf returns the plan of a job that a [Repeater] has stored.
func PlanOf(job durable.Job) (Plan, error) {
	var plan Plan
	if json.Unmarshal(job.Input, &plan) != nil || plan.Until.URL == "" {
		return Plan{}, fmt.Errorf("job %q: its input is not a plan to repeat", job.ID)
	}
	return plan, nil
}
