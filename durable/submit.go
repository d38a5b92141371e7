package durable

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// submission is a job that a caller wants to be stored.
type submission struct {
	q     *Queue
	kind  handler
	fresh *record
	task  task // of its first attempt
}

// create stores the job, and returns what is stored under its id then. If the shift
// can take the job on, it is stored as the session's own, and create also returns
// its driver, to be run and released. sh and s may be nil.
func (sub *submission) create(ctx context.Context, sh *shift, s *session) (*record, *driver, error) {
	first, d := sub.firstVersion(ctx, sh, s)
	stored, err := sub.q.store.swap(ctx, nil, first)
	if d != nil && stored == first {
		d.latest.Store(stored)
	}
	if d != nil && !d.owns() {
		d.release()
		d = nil
	} else if d == nil && stored == first {
		sub.kind.state().stored(first)
	}
	if stored == first {
		sub.q.events.job(Enqueued, sub.fresh)
	}
	return stored, d, err
}

// firstVersion returns the job as running if its attempt can begin at once, which
// saves a commit and two reads, and otherwise as waiting.
func (sub *submission) firstVersion(ctx context.Context, sh *shift, s *session) (*record, *driver) {
	fresh, k := sub.fresh, sub.kind.state()
	if sh == nil || s == nil || fresh.Due.After(fresh.Created) {
		return fresh, nil
	}
	d := sub.q.drive(sub.kind, fresh.ID, sh, s)
	if d == nil {
		return fresh, nil
	}
	if k.pauseKnown.Load() && !k.paused.Load() && sub.task.ready() == nil {
		d.ticket = sub.q.gate.admitSoon(ctx, d.request())
	}
	switch {
	case d.ticket != nil:
		d.task = sub.task
		return fresh.begun(s.id), d
	case sh.keeps:
		return fresh.passed(s.id), d
	}
	return fresh, d
}

// matches checks that what is stored is the job that was submitted.
func (sub *submission) matches(stored *record) error {
	if stored == nil {
		return ErrNotFound
	}
	if err := sameKind(stored, sub.fresh.Kind); err != nil {
		return err
	}
	if !bytes.Equal(stored.Input, sub.fresh.Input) && !sub.kind.sameInput(stored.Input, sub.fresh.Input) {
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

// enqueue stores the job, and lets this process's worker start it if it has room.
func (sub *submission) enqueue(ctx context.Context) error {
	q := sub.q
	if err := q.life.begin(ctx); err != nil {
		return err
	}
	defer q.life.chores.Done()
	var sh *shift
	w := q.worker.Load()
	if w != nil && w.enlist() {
		defer w.end()
		sh = &w.shift
	}
	stored, d, err := sub.create(ctx, sh, q.lease.live())
	if err != nil {
		return err
	}
	if d != nil {
		w.spawn(d, d.run)
	}
	return sub.matches(stored)
}

// enqueueMany stores the jobs a batch at a time, and stops at a failure of the store.
func enqueueMany(ctx context.Context, subs []*submission) error {
	var firstRefusal error
	refused := 0
	for batch := range slices.Chunk(subs, maxBatch) {
		for _, err := range inBatches(len(batch), func(i int) error { return jobError(batch[i].fresh.ID, batch[i].enqueue(ctx)) }) {
			switch {
			case errors.Is(err, ErrConflict) || errors.Is(err, ErrUnreadable):
				firstRefusal = cmp.Or(firstRefusal, err)
				refused++
			case err != nil:
				return err
			}
		}
	}
	if refused > 0 {
		return fmt.Errorf("%d of %d jobs were refused, and the others are stored: %w", refused, len(subs), firstRefusal)
	}
	return nil
}

// do runs the job, or the stored one with its id, to its end. With an error it
// also returns the last version seen.
func (sub *submission) do(ctx context.Context) (*record, error) {
	q := sub.q
	sh := &shift{handlers: ctx, keeps: true, parent: enclosingTicket(ctx, q)}
	ctx, leave, err := q.life.enter(ctx, sh.parent != nil)
	if err != nil {
		return nil, err
	}
	defer leave()
	sh.ctx = ctx
	s, err := q.sessionFor(ctx, sub.kind)
	if err != nil {
		return nil, err
	}
	r, d, err := sub.create(ctx, sh, s)
	if err != nil {
		return nil, err
	}
	if d != nil {
		_ = d.run() // the job exists now, so resume will meet any error again
		r = d.job()
		d.release()
	}
	return sub.follow(sh, r)
}

// follow resumes a stored job whenever it can, and otherwise waits for its owner.
func (sub *submission) follow(sh *shift, r *record) (*record, error) {
	for p := (poller{q: sub.q, id: sub.fresh.ID}); ; {
		if err := sub.matches(r); err != nil {
			return nil, err
		}
		if r.State.Finished() {
			return r, nil
		}
		next, err := sub.resume(sh, r)
		if next == r && err == nil {
			next, err = p.poll(sh.ctx)
		}
		if err == nil {
			r = next
		}
		if r != nil && !r.State.Finished() {
			if err := p.fatal(sh.ctx, err); err != nil {
				return r, err
			}
		}
	}
}

// resume runs r here unless somebody else owns it, and returns the last version seen.
func (sub *submission) resume(sh *shift, r *record) (*record, error) {
	q := sub.q
	if sh.ctx.Err() != nil {
		return r, nil
	}
	s, err := q.lease.session(sh.ctx)
	if err != nil {
		return r, err
	}
	if r.Owner != "" && r.Owner != s.id {
		if live, err := query(sh.ctx, q.store, q.store.Sessions); err != nil || slices.Contains(live, r.Owner) {
			return r, err
		}
	}
	d := q.drive(sub.kind, r.ID, sh, s)
	if d == nil {
		return r, nil
	}
	defer d.release()
	d.latest.Store(r)
	applied, err := d.adopt()
	if applied && d.owns() {
		q.events.job(Resumed, d.job())
		err = d.run()
	}
	return d.job(), err
}

// sessionFor returns the session in which to begin attempts of k, once it is known whether k is paused.
func (q *Queue) sessionFor(ctx context.Context, k handler) (*session, error) {
	s, err := q.lease.session(ctx)
	if err != nil {
		return nil, err
	}
	return s, q.pauses.learn(ctx, k.state())
}
