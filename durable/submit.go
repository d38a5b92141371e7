package durable

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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

// do sees fresh, or the job that has its id, to its end. Beside an error it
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
	for pace := (pace{}); ; {
		if err := sameJob(k, r, fresh); err != nil {
			return nil, err
		}
		if r.State.Finished() {
			return r, nil
		}
		next, err := q.resume(ctx, k, r)
		if next == r && err == nil {
			next, err = q.follow(ctx, r.ID, &pace)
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
// any. A failing store is borne for as long as a lease.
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
	s, err := q.session(ctx)
	if err != nil {
		return nil, err
	}
	h := q.hold(k, fresh.ID)
	for pace := (pace{}); h == nil; h = q.hold(k, fresh.ID) {
		if r, err := q.follow(ctx, fresh.ID, &pace); r != nil || err != nil {
			return r, err
		}
	}
	defer h.release()
	var first *record
	if t.ready() == nil && (h.trySlot(q.callersSlot(ctx)) || h.trySlot(q.slots)) {
		first = fresh.begun(s.id)
	} else {
		first = fresh.passed(s.id)
	}
	applied, err := h.swap(ctx, first)
	if applied {
		q.events.job(Enqueued, fresh)
		if first.State == Waiting || h.attempt(ctx, s, t, s.id) {
			// An error here is met again by resume, now that the job is known to exist.
			_ = h.drive(ctx, s)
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
	if r = h.latest.Load(); applied && r.State == Waiting {
		q.events.job(Resumed, r)
		err = h.drive(ctx, s)
	}
	return h.latest.Load(), err
}

// drive takes the waits and makes the attempts of a job that s owns, until it
// has finished or is no longer ours.
func (h *holder) drive(ctx context.Context, s *session) error {
	for r := h.latest.Load(); r.State == Waiting; r = h.latest.Load() {
		t, err := h.bind(r)
		if err != nil || !h.awaitTurn(ctx, s, r) {
			h.handBack(ctx)
			return err
		}
		if applied, err := h.proceed(ctx, s, t, s.id); !applied {
			return err
		}
	}
	return nil
}

// awaitTurn waits until r is due and takes a slot, unless the job must be given up first.
func (h *holder) awaitTurn(ctx context.Context, s *session, r *record) bool {
	for ctx.Err() == nil && s.alive() {
		var slots, borrowed chan struct{}
		var due <-chan time.Time
		if left := time.Until(r.Due); left > 0 {
			due = time.After(min(left, time.Minute)) // timers stand still while a machine sleeps
		} else {
			slots, borrowed = h.q.slots, h.q.callersSlot(ctx)
		}
		select {
		case slots <- struct{}{}:
			h.slot = slots
			return true
		case borrowed <- struct{}{}:
			h.slot = borrowed
			return true
		case old := <-h.outdated:
			if old == r {
				return false
			}
		case <-due:
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
	}
	return false
}

// pace spaces the reads of a job that is run by somebody else: none before the
// first, then pauses that double from 5ms to 250ms.
type pace struct{ pause time.Duration }

func (p *pace) next() time.Duration {
	pause := p.pause
	p.pause = min(max(2*pause, 5*time.Millisecond), 250*time.Millisecond)
	return pause
}

// follow returns a newer look at a job after a pause, which ends early if a
// holder in this process lets go of it.
func (q *Queue) follow(ctx context.Context, id string, p *pace) (*record, error) {
	var released <-chan struct{}
	h := q.holderOf(id)
	if h != nil {
		released = h.released
	}
	pause := time.NewTimer(p.next())
	defer pause.Stop()
	select {
	case <-released:
		if r := h.latest.Load(); r != nil && r.State.Finished() {
			return r, nil
		}
	case <-pause.C:
	case <-ctx.Done():
		return nil, errs.Ended(ctx)
	}
	return q.store.read(ctx, id)
}

// wait returns the job once it has finished. Unless kind is empty, it must be of that kind.
func (q *Queue) wait(ctx context.Context, id, kind string) (*record, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	ctx, leave, err := q.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	var pace pace
	if q.holderOf(id) != nil {
		pace.pause = 100 * time.Millisecond // its holder will tell
	}
	var r *record
	for r == nil || !r.State.Finished() {
		next, err := q.follow(ctx, id, &pace)
		switch {
		case err != nil && r == nil:
			return nil, err
		case err == nil && next == nil:
			return nil, ErrNotFound
		case err == nil:
			if err := sameKind(next, kind); err != nil {
				return nil, err
			}
			r = next
		}
		if err := q.fatal(ctx, err); err != nil && !r.State.Finished() {
			return r, err
		}
	}
	return r, nil
}
