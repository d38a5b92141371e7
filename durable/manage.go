package durable

import (
	"context"
	"fmt"
)

// The calls in this file take jobs of any kind, registered or not, and no lease.

// Get returns a job as it is now.
func (q *Queue) Get(ctx context.Context, id string) (Job, error) {
	return q.edit(ctx, id, func(*record) (*record, error) { return nil, nil })
}

// Wait returns a job once it has finished, in whichever way: see [Job.Err]. It
// runs nothing. Its error says why it could not wait.
func (q *Queue) Wait(ctx context.Context, id string) (job Job, err error) {
	r, err := q.wait(ctx, id, "")
	if r != nil {
		job = r.job()
	}
	return job, jobError(id, err)
}

// Cancel ends a job that is waiting or running. A running handler's context ends
// within a second, and what it returns is dropped. For a job that succeeded or
// failed the error is [ErrWrongState].
func (q *Queue) Cancel(ctx context.Context, id string) (Job, error) {
	return q.edit(ctx, id, func(r *record) (*record, error) {
		switch r.State {
		case Canceled:
			return nil, nil
		case Succeeded, Failed:
			return nil, fmt.Errorf("%w: it has %s already", ErrWrongState, r.State)
		}
		return r.canceled(), nil
	})
}

// Retry makes a failed or canceled job due now, with all its attempts anew, at
// the step where it stopped. For any other job the error is [ErrWrongState].
func (q *Queue) Retry(ctx context.Context, id string) (Job, error) {
	var seen *record
	return q.edit(ctx, id, func(r *record) (*record, error) {
		switch {
		case seen != nil && r.Reruns > seen.Reruns: // done, and a worker has moved it on since
			return nil, nil
		case r.State != Failed && r.State != Canceled:
			return nil, fmt.Errorf("%w: only a failed or canceled job can be retried, and its state is %s", ErrWrongState, r.State)
		}
		seen = r
		return r.rerun(), nil
	})
}

// edit stores what change makes of the job, asking it again if the job has
// changed meanwhile. Nil leaves the job as it is.
func (q *Queue) edit(ctx context.Context, id string, change func(*record) (*record, error)) (Job, error) {
	if err := checkID(id); err != nil {
		return Job{}, err
	}
	if err := q.admit(ctx); err != nil {
		return Job{}, jobError(id, err)
	}
	defer q.busy.Done()
	r, err := q.store.read(ctx, id)
	for err == nil && r != nil {
		next, refusal := change(r)
		if next == nil {
			return r.job(), jobError(id, refusal)
		}
		previous := r
		r, err = q.store.swap(ctx, previous, next)
		if r == next {
			q.edited(previous, next)
			return next.job(), nil
		}
	}
	if err == nil {
		err = ErrNotFound
	}
	return Job{}, jobError(id, err)
}

func (q *Queue) edited(previous, next *record) {
	if h := q.holderOf(next.ID); h != nil {
		if r := h.latest.Load(); r != nil && r.revision == previous.revision {
			h.outdate(r)
		}
	}
	if next.State == Canceled {
		q.events.job(JobCanceled, next)
	} else {
		q.events.job(Enqueued, next)
	}
	q.stored(q.kind(next.Kind), next)
}
