package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/resilient/resilient/internal/lossless"
	"github.com/resilient/resilient/internal/witness"
)

// Kind submits jobs of one kind. It is safe for concurrent use.
type Kind[In, Out any] struct {
	q    *Queue
	spec Spec[In, Out]

	kindState

	inputs  lossless.Codec[In]
	results lossless.Codec[Out]
}

// Result is a job with its decoded result.
type Result[Out any] struct {
	// Value is set if the job succeeded.
	Value Out
	// Job is the last that was seen of it. Its History has each attempt's times and error.
	Job
}

// Register adds a kind of job to q. It may be called while q runs.
func Register[In, Out any](q *Queue, spec Spec[In, Out]) (*Kind[In, Out], error) {
	spec.setDefaults()
	k := &Kind[In, Out]{q: q, spec: spec}
	in, badIn := lossless.For[In]("input")
	out, badOut := lossless.For[Out]("result")
	k.inputs, k.results = in, out
	k.name, k.timeout, k.woken = spec.Kind, spec.Timeout, make(chan struct{}, 1)
	k.pool.limit = cmp.Or(spec.Concurrency, q.options.Concurrency)
	k.decodingRunsUserCode = in.CallsMethods() || out.CallsMethods() && len(spec.Then) > 0 || spec.looksAtInput()
	err := errors.Join(spec.validate(), badIn, badOut)
	if err == nil {
		err = q.kinds.add(k)
	}
	if err != nil {
		return nil, fmt.Errorf("job kind %.100q: %w", spec.Kind, err)
	}
	if w := q.worker.Load(); w != nil {
		w.wake()
	}
	return k, nil
}

// Name returns [Spec.Kind].
func (k *Kind[In, Out]) Name() string { return k.spec.Kind }

// Do stores the job, runs it here to its end, and returns its result. It needs
// no [Queue.Run]. The handler's context has the values of ctx.
//
// If the id is known, with another input the error is [ErrConflict]. Otherwise
// Do returns the stored result, waits for the process that owns the job, or goes
// on from the stored attempt count and schedule.
//
// If ctx ends, Do returns and the job stays stored, for a later Do or for Run. An
// attempt under way goes on, and [Queue.Close] waits for it; [Queue.Cancel] ends it.
// The job also stays if the store is out of reach for longer than the lease, which
// is an error. If the job fails, the error wraps [Job.Err].
func (k *Kind[In, Out]) Do(ctx context.Context, id string, in In) (Result[Out], error) {
	sub, err := k.submit(ctx, Item[In]{ID: id, Input: in})
	if err != nil {
		return Result[Out]{}, err
	}
	r, err := sub.do(ctx)
	return k.result(id, r, err)
}

// Enqueue returns once the job is stored, for [Queue.Run] here or elsewhere. A
// known id is no error, unless its input differs: [ErrConflict]. After an error
// from the store the job may exist or not, and it is safe to enqueue it again.
func (k *Kind[In, Out]) Enqueue(ctx context.Context, id string, in In) error {
	return k.EnqueueAt(ctx, id, in, time.Time{})
}

// EnqueueAt is [Kind.Enqueue] for a job whose first attempt is not before due.
// A job that exists keeps its schedule.
func (k *Kind[In, Out]) EnqueueAt(ctx context.Context, id string, in In, due time.Time) error {
	sub, err := k.submit(ctx, Item[In]{id, in, due})
	if err != nil {
		return err
	}
	return jobError(id, sub.enqueue(ctx))
}

// Item is one job for [Kind.EnqueueMany].
type Item[In any] struct {
	ID    string
	Input In
	Due   time.Time // of the first attempt; zero for now
}

// EnqueueMany is [Kind.EnqueueAt] for many jobs, which it stores in a few large
// writes. If an item is not valid, it stores none. A job whose id is taken does
// not stop the others, and the error then matches [ErrConflict]. After any other
// error some of the jobs may exist, and it is safe to enqueue all of them again.
func (k *Kind[In, Out]) EnqueueMany(ctx context.Context, items []Item[In]) error {
	subs, err := k.submitAll(ctx, items)
	if err != nil {
		return err
	}
	return enqueueMany(ctx, subs)
}

// Wait is [Queue.Wait] with the result decoded, and with [Job.Err] as an error.
func (k *Kind[In, Out]) Wait(ctx context.Context, id string) (Result[Out], error) {
	r, err := (&poller{q: k.q, id: id}).wait(ctx, k.Name())
	return k.result(id, r, err)
}

func (k *Kind[In, Out]) submitAll(ctx context.Context, items []Item[In]) (subs []*submission, err error) {
	subs = make([]*submission, len(items))
	for i, item := range items {
		subs[i], err = k.submit(ctx, item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i, err)
		}
	}
	return subs, nil
}

// submit checks an item, and makes it ready to be stored.
func (k *Kind[In, Out]) submit(ctx context.Context, item Item[In]) (*submission, error) {
	if err := checkID(item.ID); err != nil {
		return nil, err
	}
	input, err := encode("input", k.inputs, item.Input)
	if err != nil {
		return nil, jobError(item.ID, err)
	}
	created, due := now(), item.Due
	if due.Before(created) {
		due = created
	} else if due.Year() > 9000 {
		return nil, jobError(item.ID, fmt.Errorf("it would be due in the year %d: check the unit of the time", due.Year()))
	}
	fresh := &record{format: format, Job: Job{
		ID: item.ID, Kind: k.Name(), State: Waiting, Input: input, Step: RunStep, Created: created, Due: due.UTC(),
		Trace: k.q.tracing.inject(ctx),
	}}
	t, err := k.bind(fresh)
	if err != nil {
		return nil, jobError(item.ID, err)
	}
	witness.Of(ctx).Begin() // for a handler that submits it, a new job is an effect like any other
	return &submission{k.q, k, fresh, t}, nil
}

func (k *Kind[In, Out]) result(id string, r *record, err error) (result Result[Out], _ error) {
	if r == nil {
		return result, jobError(id, err)
	}
	result.Job = r.job()
	if err == nil {
		err = result.Err()
	}
	if err == nil {
		result.Value, err = k.results.Decode(r.Result)
		if err != nil {
			err = fmt.Errorf("%w: its result does not fit the handler: %w", ErrUnreadable, err)
		}
	}
	return result, jobError(id, err)
}
