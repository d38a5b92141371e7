package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// directSlotWait is how long a job that was stored as running waits for a slot before it is handed back.
const directSlotWait = 20 * time.Millisecond

// enqueue stores fresh, which t was bound to. If the worker of this process has
// room, it stores the job as running and starts it directly, which saves a commit
// and two reads.
func (q *Queue) enqueue(ctx context.Context, k handler, t task, fresh *record) (err error) {
	if err := q.admit(ctx); err != nil {
		return err
	}
	defer q.busy.Done()
	var current *record
	w, s, h := q.reserve(k, t, fresh)
	if h != nil {
		current, err = w.startDirectly(ctx, s, h, t, fresh)
	} else {
		current, err = q.store.swap(ctx, nil, fresh)
	}
	if err != nil {
		return err
	}
	if current == fresh {
		q.events.job(Enqueued, fresh)
		q.stored(k, fresh)
	}
	return sameJob(k, current, fresh)
}

// enqueueMany stores the records a batch at a time, and stops at a failure of the store.
func (q *Queue) enqueueMany(ctx context.Context, k handler, tasks []task, records []*record) error {
	var firstRefusal error
	refused := 0
	for first := 0; first < len(records); first += maxBatch {
		problems := inBatches(min(maxBatch, len(records)-first), func(i int) error {
			r := records[first+i]
			return jobError(r.ID, q.enqueue(ctx, k, tasks[first+i], r))
		})
		for _, err := range problems {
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
		return fmt.Errorf("%d of %d jobs were refused, and the others are stored: %w", refused, len(records), firstRefusal)
	}
	return nil
}

// reserve prepares the worker to run fresh at once, if it is due and there is
// room. If it returns a holder, startDirectly must follow.
//
// It takes no slot yet. Callers would fill the slots while their commits are in
// flight, and the jobs of further callers could not start directly.
func (q *Queue) reserve(k handler, t task, fresh *record) (*worker, *session, *holder) {
	s := q.liveSession()
	if s == nil || fresh.Due.After(fresh.Created) || q.working() == nil || !q.mayStart(k.state()) || t.ready() != nil {
		return nil, nil, nil
	}
	h := q.hold(k, fresh.ID)
	if h == nil {
		return nil, nil, nil
	}
	q.mu.Lock()
	w := q.worker
	admitted := w != nil && trySend(w.directStarts, struct{}{})
	if admitted {
		w.begin()
	}
	q.mu.Unlock()
	if !admitted {
		h.release()
		return nil, nil, nil
	}
	return w, s, h
}

// mayStart reports whether k is not paused and a slot is free, or will be within
// a commit because most are held for claims in flight and not by handlers.
func (q *Queue) mayStart(k *kindState) bool {
	hasRoom := func(p pool, running int64) bool { return p.used < p.limit || 2*running < int64(p.limit)-1 }
	shared, own := q.limiter.usage(&k.pool)
	return k.pauseKnown.Load() && !k.paused.Load() && hasRoom(shared, q.running.Load()) && hasRoom(own, k.running.Load())
}

// startDirectly stores fresh as running and makes its attempt in the background.
// It returns the job that is stored under the id.
func (w *worker) startDirectly(ctx context.Context, s *session, h *holder, t task, fresh *record) (*record, error) {
	applied, err := h.swap(ctx, fresh.begun(s.id))
	<-w.directStarts
	current := h.latest.Load()
	if !applied {
		h.release()
		w.end()
		return current, err
	}
	go func() {
		defer w.end()
		defer h.release()
		w.q.events.job(Enqueued, fresh)
		kind := &h.kind.state().pool
		h.slot = w.q.limiter.tryAcquire(kind, nil)
		if h.slot == nil {
			briefly, cancel := context.WithTimeout(w.ctx, directSlotWait)
			h.slot = w.q.limiter.acquire(briefly, kind, nil)
			cancel()
		}
		if h.slot == nil {
			h.handBack(w.ctx)
			return
		}
		h.attempt(w.ctx, s, t, "")
	}()
	return current, nil
}
