package durable

import (
	"context"
	"time"
)

// slotPatience is how long a job that was born running waits for a slot before it is handed back.
const slotPatience = 20 * time.Millisecond

// enqueue stores fresh. If the worker of this process has room, the job is born
// running, which saves a commit and two reads.
func (q *Queue) enqueue(ctx context.Context, k handler, fresh *record) error {
	t, err := k.bind(fresh)
	if err != nil {
		return err
	}
	if err := q.admit(ctx); err != nil {
		return err
	}
	defer q.busy.Done()
	var current *record
	if w, s, h := q.reserve(k, t, fresh); h != nil {
		current, err = w.startFresh(ctx, s, h, t, fresh)
	} else if current, err = q.store.swap(ctx, nil, fresh); current == fresh {
		q.events.job(Enqueued, fresh)
		q.stored(fresh)
	}
	if err != nil {
		return err
	}
	return sameJob(k, current, fresh)
}

// reserve readies the worker to run fresh at once, if it is due and there is
// room. If it returns a holder, startFresh must follow.
//
// It takes no slot yet: callers would fill the slots while their commits are in
// flight, and send each other's jobs the long way round.
func (q *Queue) reserve(k handler, t task, fresh *record) (*worker, *session, *holder) {
	s := q.liveSession()
	if s == nil || fresh.Due.After(fresh.Created) || !q.hasRoom() || q.working() == nil || t.ready() != nil {
		return nil, nil, nil
	}
	h := q.hold(k, fresh.ID)
	if h == nil {
		return nil, nil, nil
	}
	q.mu.Lock()
	w := q.worker
	admitted := w != nil && offer(w.births, struct{}{})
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

// hasRoom reports whether a slot is free, or will be within a commit: most are
// then held for claims in flight, not by handlers.
func (q *Queue) hasRoom() bool {
	return len(q.slots) < cap(q.slots) || 2*q.running.Load() < int64(cap(q.slots))-1
}

// startFresh stores fresh as running and makes its attempt in the background. It
// returns the job that is stored under the id.
func (w *worker) startFresh(ctx context.Context, s *session, h *holder, t task, fresh *record) (*record, error) {
	applied, err := h.swap(ctx, fresh.begun(s.id))
	<-w.births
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
		if !h.trySlot(w.q.slots) {
			select {
			case w.q.slots <- struct{}{}:
				h.slot = w.q.slots
			case <-time.After(slotPatience):
				h.handBack(w.ctx)
				return
			}
		}
		h.attempt(w.ctx, s, t, "")
	}()
	return current, nil
}
