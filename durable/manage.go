package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// The calls in this file take jobs of any kind, registered or not, and no lease.

// Get returns a job as it is now.
func (q *Queue) Get(ctx context.Context, id string) (Job, error) {
	job, _, err := q.edit(ctx, id, q.store.read, func(*record) (*record, error) { return nil, nil })
	return job, err
}

// Cancel ends a job that is waiting or running. A running handler's context ends
// within a second, and what it returns is dropped. For a job that succeeded or
// failed the error is [ErrWrongState].
func (q *Queue) Cancel(ctx context.Context, id string) (Job, error) {
	job, _, err := q.edit(ctx, id, q.store.readConfirmed, func(r *record) (*record, error) {
		switch r.State {
		case Canceled:
			return nil, nil
		case Succeeded, Failed:
			return nil, fmt.Errorf("%w: it has %s already", ErrWrongState, r.State)
		}
		return r.canceled(), nil
	})
	return job, err
}

// Retry makes a failed or canceled job due now, with all its attempts anew, at
// the step where it stopped. For any other job the error is [ErrWrongState].
func (q *Queue) Retry(ctx context.Context, id string) (Job, error) {
	var seen *record
	job, _, err := q.edit(ctx, id, q.store.readConfirmed, func(r *record) (*record, error) {
		switch {
		case seen != nil && r.Reruns > seen.Reruns: // done, and a worker has moved it on since
			return nil, nil
		case r.State != Failed && r.State != Canceled:
			return nil, fmt.Errorf("%w: only a failed or canceled job can be retried, and its state is %s", ErrWrongState, r.State)
		}
		seen = r
		return r.rerun(), nil
	})
	return job, err
}

// RetryAll is [Queue.Retry] for each job that f picks and that had finished by asOf,
// which is now if it is zero. f needs a kind, and the state [Failed] or [Canceled].
// Unreadable jobs are left as they are.
//
// It returns how many it retried, also with an error. Called again with the same
// asOf it does the rest, and leaves the jobs that have failed again.
func (q *Queue) RetryAll(ctx context.Context, f Filter, asOf time.Time) (int, error) {
	return q.editAll(ctx, f, asOf, []State{Failed, Canceled}, (*record).rerun)
}

// CancelAll is [Queue.Cancel] for each job that f picks and that was created by
// asOf. f needs a kind, and the state [Waiting] or [Running]. A job that leaves that
// state meanwhile may be missed, so [Queue.Pause] a kind that workers are busy with.
// Otherwise it is like [Queue.RetryAll].
func (q *Queue) CancelAll(ctx context.Context, f Filter, asOf time.Time) (int, error) {
	return q.editAll(ctx, f, asOf, []State{Waiting, Running}, (*record).canceled)
}

func (q *Queue) editAll(ctx context.Context, f Filter, asOf time.Time, allowed []State, change func(*record) *record) (int, error) {
	if f.Kind == "" || !slices.Contains(allowed, f.State) {
		return 0, fmt.Errorf("%w: give a kind, and the state %s or %s", ErrInvalid, allowed[0], allowed[1])
	}
	if asOf.IsZero() {
		asOf = now()
	}
	var count atomic.Int64
	editOne := func(id string) error {
		var seen *record
		_, changed, err := q.edit(ctx, id, q.store.read, func(r *record) (*record, error) {
			if !f.picks(r) || r.Created.After(asOf) || r.Finished.After(asOf) || seen != nil && r.Reruns > seen.Reruns {
				return nil, nil
			}
			seen = r
			return change(r), nil
		})
		if changed {
			count.Add(1)
		}
		if errors.Is(err, ErrNotFound) || errors.Is(err, ErrUnreadable) {
			return nil
		}
		return err
	}
	for ids, err := range q.store.candidates(ctx, f, editPage) {
		if err == nil {
			err = firstError(len(ids), func(i int) error { return editOne(ids[i]) })
		}
		if err != nil {
			return int(count.Load()), err
		}
	}
	// The jobs that it did not find may have been changed by an earlier call, which failed.
	_, err := q.store.getConfirmed(ctx, storeRecordID)
	return int(count.Load()), err
}

const editPage = 1024

// edit stores what change makes of the job, asking it again if the job has
// changed meanwhile. Nil leaves the job as it is.
func (q *Queue) edit(ctx context.Context, id string, read func(context.Context, string) (*record, error), change func(*record) (*record, error)) (_ Job, changed bool, _ error) {
	if err := checkID(id); err != nil {
		return Job{}, false, err
	}
	if err := q.life.begin(ctx); err != nil {
		return Job{}, false, jobError(id, err)
	}
	defer q.life.chores.Done()
	r, err := read(ctx, id)
	for err == nil && r != nil {
		next, refusal := change(r)
		if next == nil {
			return r.job(), false, jobError(id, refusal)
		}
		previous := r
		r, err = q.store.swap(ctx, previous, next)
		if r == next {
			q.edited(previous, next)
			return next.job(), true, nil
		}
	}
	if err == nil {
		err = ErrNotFound
	}
	return Job{}, false, jobError(id, err)
}

// edited tells whoever in this process must know of a change by hand.
func (q *Queue) edited(previous, next *record) {
	if d := q.drivers.of(next.ID); d != nil {
		if r := d.job(); r != nil && r.revision == previous.revision {
			d.outdate(r)
		}
	}
	if next.State == Canceled {
		q.events.job(JobCanceled, next)
	} else {
		q.events.job(Enqueued, next)
	}
	if k := q.kinds.named(next.Kind); k != nil {
		k.stored(next)
	}
}
