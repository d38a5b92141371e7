package durable

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/resilient/resilient/internal/check"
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
		if r, err = q.store.swap(ctx, previous, next); r == next {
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
	q.stored(next)
}

// Filter picks jobs for [Queue.List]. An empty field picks all.
type Filter struct {
	Kind  string
	State State
}

func (f Filter) picks(r *record) bool {
	return (f.Kind == "" || r.Kind == f.Kind) && (f.State == "" || r.State == f.State)
}

// listPage bounds the records in memory, each of which may be half a MiB.
const listPage = 64

// List yields the jobs that f picks, reading a few at a time. Without a state
// they come by id. With one they come by kind and time, from the index, and a job
// that changes meanwhile may be missed or come twice.
//
// For an unreadable job it yields the id with an error that matches
// [ErrUnreadable], and goes on. Any other error is the last item.
func (q *Queue) List(ctx context.Context, f Filter) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		for ids, err := range q.candidates(ctx, f) {
			if q.ctx.Err() != nil {
				err = ErrClosed
			}
			if err != nil {
				yield(Job{}, err)
				return
			}
			records := make([]*record, len(ids))
			problems := each(ids, func(i int, id string) (err error) {
				records[i], err = q.store.read(ctx, id)
				return err
			})
			for i, r := range records {
				switch err := problems[i]; {
				case err != nil:
					if !yield(Job{ID: ids[i]}, jobError(ids[i], err)) || !errors.Is(err, ErrUnreadable) {
						return
					}
				case r != nil && f.picks(r) && !yield(r.Job, nil):
					return
				}
			}
		}
	}
}

// candidates yields pages of ids, among which are those that f picks.
func (q *Queue) candidates(ctx context.Context, f Filter) iter.Seq2[[]string, error] {
	if f.State == "" {
		return paged("", listPage, func(from string) ([]string, error) {
			return query(ctx, q.store, func(ctx context.Context) ([]string, error) { return q.store.IDs(ctx, from, listPage) })
		})
	}
	first, last := finishedSection, finishedSection
	if !f.State.Finished() {
		first, last = ownedSection, ownedSection
	}
	if f.State == Waiting {
		last = waitingSection
	}
	return func(yield func([]string, error) bool) {
		if err := check.OneOf("state", f.State, states...); err != nil {
			yield(nil, err)
			return
		}
		for kind, err := range q.storedKinds(ctx, f.Kind) {
			if err != nil {
				yield(nil, err)
				return
			}
			for keys, err := range q.store.pages(ctx, kind+first, beyond(kind+last), listPage) {
				for i, key := range keys {
					_, keys[i] = splitKey(key)
				}
				if !yield(keys, err) {
					return
				}
			}
		}
	}
}

// storedKinds yields only, or if that is empty each kind in the index.
func (q *Queue) storedKinds(ctx context.Context, only string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if only != "" {
			yield(only, nil)
			return
		}
		for from := ""; ; {
			keys, err := q.store.scan(ctx, from, lastKey, 1)
			if err != nil {
				yield("", err)
			}
			if len(keys) == 0 {
				return
			}
			kind, _, _ := strings.Cut(keys[0], "/")
			if !yield(kind, nil) {
				return
			}
			from = beyond(kind + "/")
		}
	}
}
