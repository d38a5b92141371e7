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
	if stored == first {
		sub.q.events.job(Enqueued, sub.fresh)
	}
	if stored == first && first.Owner != "" {
		d.latest.Store(first)
		return first, d, nil
	}
	if d != nil {
		d.release()
	}
	if stored == first {
		sub.kind.state().stored(first)
	}
	return stored, nil, err
}

// firstVersion returns the job as running if its attempt can begin at once, which
// saves a commit and two reads, and otherwise as waiting.
func (sub *submission) firstVersion(ctx context.Context, sh *shift, s *session) (*record, *driver) {
	fresh, k := sub.fresh, sub.kind.state()
	if sh == nil || s == nil || fresh.Due.After(fresh.Created) {
		return fresh, nil
	}
	mayBegin := k.pauseKnown.Load() && !k.paused.Load() && sub.task.ready() == nil
	d := sub.q.drive(sub.kind, fresh.ID, sh, s)
	if d == nil {
		return fresh, nil
	}
	if mayBegin {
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
