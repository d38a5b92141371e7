package durable

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/resilient/resilient/internal/errs"
)

// sameJob checks that what is stored is the job that was submitted.
func sameJob(k handler, stored, fresh *record) error {
	if stored == nil {
		return ErrNotFound
	}
	if err := sameKind(stored, fresh.Kind); err != nil {
		return err
	}
	if !bytes.Equal(stored.Input, fresh.Input) && !k.sameInput(stored.Input, fresh.Input) {
		return fmt.Errorf("%w by a job with another input", ErrConflict)
	}
	return nil
}

func sameKind(r *record, kind string) error {
	if kind != "" && r.Kind != kind {
		return fmt.Errorf("%w by a job of the kind %q", ErrConflict, r.Kind)
	}
	return nil
}

// do runs fresh, or the stored job with its id, to its end. With an error it also
// returns the last version seen.
func (q *Queue) do(ctx context.Context, k handler, fresh *record) (*record, error) {
	t, err := k.bind(fresh)
	if err != nil {
		return nil, err
	}
	ctx, leave, err := q.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	r, err := q.create(ctx, k, t, fresh)
	if err != nil {
		return nil, err
	}
	for delay := (pollDelay{}); ; {
		if err := sameJob(k, r, fresh); err != nil {
			return nil, err
		}
		if r.State.Finished() {
			return r, nil
		}
		next, err := q.resume(ctx, k, r)
		if next == r && err == nil {
			next, err = q.poll(ctx, r.ID, &delay)
		}
		if err == nil {
			r = next
		}
		if r != nil && !r.State.Finished() {
			if err := q.fatal(ctx, err); err != nil {
				return r, err
			}
		}
	}
}

// fatal returns the error with which a caller should stop waiting for a job, if
// any. It tolerates a failing store for as long as a lease.
func (q *Queue) fatal(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return errs.After(errs.Ended(ctx), err)
	case errors.Is(err, ErrUnreadable) || errors.Is(err, ErrClosed):
		return err
	case err != nil:
		q.events.storeFailed(err)
	}
	return q.store.down()
}

// create stores fresh as this process's own and runs it, or returns the job that is there.
func (q *Queue) create(ctx context.Context, k handler, t task, fresh *record) (*record, error) {
	s, err := q.sessionFor(ctx, k)
	if err != nil {
		return nil, err
	}
	h := q.hold(k, fresh.ID)
	for delay := (pollDelay{}); h == nil; h = q.hold(k, fresh.ID) {
		r, err := q.poll(ctx, fresh.ID, &delay)
		if r != nil || err != nil {
			return r, err
		}
	}
	defer h.release()
	if state := k.state(); t.ready() == nil && !state.paused.Load() {
		h.slot = q.limiter.tryAcquire(&state.pool, q.enclosingSlot(ctx))
	}
	first := fresh.passed(s.id)
	if h.slot != nil {
		first = fresh.begun(s.id)
	}
	applied, err := h.swap(ctx, first)
	if applied {
		q.events.job(Enqueued, fresh)
		goesOn := first.State == Waiting
		if !goesOn {
			goesOn = h.attempt(ctx, s, t, s.id)
		}
		if goesOn {
			// The job exists now, so resume will meet any error again and return it.
			_ = h.runToEnd(ctx, s)
		}
	}
	return h.latest.Load(), err
}

// resume runs r here unless somebody else owns it, and returns the last version seen.
func (q *Queue) resume(ctx context.Context, k handler, r *record) (*record, error) {
	if ctx.Err() != nil {
		return r, nil
	}
	s, err := q.session(ctx)
	if err != nil {
		return r, err
	}
	if r.Owner != "" && r.Owner != s.id {
		if live, err := query(ctx, q.store, q.store.Sessions); err != nil || slices.Contains(live, r.Owner) {
			return r, err
		}
	}
	h := q.hold(k, r.ID)
	if h == nil {
		return r, nil
	}
	defer h.release()
	h.latest.Store(r)
	applied, err := h.adopt(ctx, s, s.id)
	r = h.latest.Load()
	if applied && r.State == Waiting {
		q.events.job(Resumed, r)
		err = h.runToEnd(ctx, s)
	}
	return h.latest.Load(), err
}

// runToEnd takes the waits and makes the attempts of a job that s owns, until it
// has finished or is no longer ours.
func (h *holder) runToEnd(ctx context.Context, s *session) error {
	for r := h.latest.Load(); r.State == Waiting; r = h.latest.Load() {
		t, err := h.bind(r)
		if err != nil {
			h.handBack(ctx)
			return err
		}
		applied, err := h.proceed(ctx, s, t, s.id)
		if errors.Is(err, errNotBegun) {
			h.handBack(ctx)
			return nil
		}
		if !applied {
			return err
		}
	}
	return nil
}
