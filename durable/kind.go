package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/lossless"
)

// Kind submits jobs of one kind. It is safe for concurrent use.
type Kind[In, Out any] struct {
	q    *Queue
	spec Spec[In, Out]

	kindState

	inputs  lossless.Codec[In]
	results lossless.Codec[Out]
}

// kindState is what a process keeps for a kind, whatever its types.
type kindState struct {
	name    string
	timeout time.Duration
	// decodingRunsUserCode means that a payload's type has methods for JSON, or
	// that the Spec has functions which look at the input before an attempt.
	decodingRunsUserCode bool

	pool               pool
	spreader           spreader
	woken              chan struct{} // tells the worker that a job may be due
	added              lowestKey     // of those that a KeyWatcher has reported since the last scan
	paused, pauseKnown atomic.Bool

	running, succeeded, failed, snoozed, gaveUp, takeovers atomic.Int64 // see Activity
}

func (k *kindState) state() *kindState { return k }

func (k *kindState) wake() { trySend(k.woken, struct{}{}) }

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
		err = q.register(k)
	}
	if err != nil {
		return nil, fmt.Errorf("job kind %.100q: %w", spec.Kind, err)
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
// If ctx ends, the job is handed back and stays stored, for a later Do or for
// Run. It also stays if the store is out of reach for longer than the lease,
// which is an error. If the job fails, the error wraps [Job.Err].
func (k *Kind[In, Out]) Do(ctx context.Context, id string, in In) (Result[Out], error) {
	fresh, err := k.newRecord(ctx, id, in, time.Time{})
	if err != nil {
		return Result[Out]{}, err
	}
	r, err := k.q.do(ctx, k, fresh)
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
	fresh, err := k.newRecord(ctx, id, in, due)
	if err != nil {
		return err
	}
	t, err := k.bind(fresh)
	if err != nil {
		return jobError(id, err)
	}
	return jobError(id, k.q.enqueue(ctx, k, t, fresh))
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
	records, tasks, err := k.newRecords(ctx, items)
	if err != nil {
		return err
	}
	return k.q.enqueueMany(ctx, k, tasks, records)
}

// Wait is [Queue.Wait] with the result decoded, and with [Job.Err] as an error.
func (k *Kind[In, Out]) Wait(ctx context.Context, id string) (Result[Out], error) {
	r, err := k.q.wait(ctx, id, k.Name())
	return k.result(id, r, err)
}

func (k *Kind[In, Out]) newRecords(ctx context.Context, items []Item[In]) ([]*record, []task, error) {
	records, tasks := make([]*record, len(items)), make([]task, len(items))
	for i, item := range items {
		var err error
		records[i], err = k.newRecord(ctx, item.ID, item.Input, item.Due)
		if err == nil {
			tasks[i], err = k.bind(records[i])
		}
		if err != nil {
			return nil, nil, fmt.Errorf("item %d: %w", i, err)
		}
	}
	return records, tasks, nil
}

func (k *Kind[In, Out]) newRecord(ctx context.Context, id string, in In, due time.Time) (*record, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	input, err := encode("input", k.inputs, in)
	if err != nil {
		return nil, jobError(id, err)
	}
	created := now()
	if due.Before(created) {
		due = created
	} else if due.Year() > 9000 {
		return nil, jobError(id, fmt.Errorf("it would be due in the year %d: check the unit of the time", due.Year()))
	}
	return &record{format: format, Job: Job{
		ID: id, Kind: k.Name(), State: Waiting, Input: input, Step: RunStep, Created: created, Due: due.UTC(),
		Trace: k.q.traceOf(ctx),
	}}, nil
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
