package durable

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/resilient/resilient/internal/clock"
)

// holder is the one goroutine of this process that acts on a job as its owner,
// or to become that. So a job that is stored as ours and has no holder was left
// by a write whose answer got lost.
type holder struct {
	q    *Queue
	kind handler
	id   string

	latest   atomic.Pointer[record] // the last version seen; nil if there is none
	outdated chan *record           // a version that somebody else has replaced
	released chan struct{}

	slot    chan struct{} // where it has put a token for the next attempt, if it has
	unsaved *change       // an outcome that the store has yet to take
}

// change is a write that must not be dropped. done is told whether it was applied.
type change struct {
	next *record
	done func(applied bool)
}

// hold returns nil if the job has a holder.
func (q *Queue) hold(k handler, id string) *holder {
	h := &holder{q: q, kind: k, id: id, outdated: make(chan *record, 1), released: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.holders[id] != nil {
		return nil
	}
	q.holders[id] = h
	return h
}

func (q *Queue) holderOf(id string) *holder {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.holders[id]
}

// release ends the hold. With an outcome unsaved, a goroutine keeps it and goes
// on trying until the queue closes.
func (h *holder) release() {
	h.dropSlot()
	if h.unsaved == nil {
		h.leave()
		return
	}
	h.q.busy.Go(func() {
		defer h.leave()
		for h.unsaved != nil && clock.Sleep(h.q.ctx, resendEvery) == nil {
			h.settle(h.q.ctx, *h.unsaved)
		}
	})
}

func (h *holder) leave() {
	h.q.mu.Lock()
	delete(h.q.holders, h.id)
	h.q.mu.Unlock()
	close(h.released)
	if r := h.latest.Load(); r != nil {
		h.q.stored(r)
	}
}

// trySlot takes a place in slots if one is free.
func (h *holder) trySlot(slots chan struct{}) bool {
	if offer(slots, struct{}{}) {
		h.slot = slots
	}
	return h.slot != nil
}

func (h *holder) dropSlot() {
	if h.slot != nil {
		<-h.slot
		h.slot = nil
	}
}

// outdate tells the holder that r is no longer current. It makes no difference
// if the holder has replaced r itself.
func (h *holder) outdate(r *record) { offer(h.outdated, r) }

// load reads the job, and reports whether it still has that index key.
func (h *holder) load(ctx context.Context, key string) (found bool, err error) {
	r, err := h.q.readKey(ctx, key)
	if r == nil {
		return false, err
	}
	h.latest.Store(r)
	return true, nil
}

// bind readies an attempt of r, which is stored, and reports it if this process cannot make it.
func (h *holder) bind(r *record) (task, error) {
	t, err := h.kind.bind(r)
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrUnreadable, err)
	} else if err = t.ready(); err != nil {
		err = notReady{err}
	}
	if err != nil {
		h.q.events.unreadable(r.key(), err)
	}
	return t, err
}

// swap replaces the latest version with next, or learns what has replaced it.
func (h *holder) swap(ctx context.Context, next *record) (applied bool, err error) {
	current, err := h.q.store.swap(ctx, h.latest.Load(), next)
	if err != nil {
		return false, err
	}
	h.latest.Store(current)
	return current == next, nil
}

// swapFirmly is swap for a write whose outcome matters even if ctx has ended.
func (h *holder) swapFirmly(ctx context.Context, next *record) (applied bool, err error) {
	if ctx.Err() == nil {
		if applied, err = h.swap(ctx, next); err == nil || ctx.Err() == nil {
			return applied, err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	return h.swap(ctx, next)
}

// settle makes a change, or keeps it for release. It reports whether it was applied.
func (h *holder) settle(ctx context.Context, c change) bool {
	applied, err := h.swapFirmly(ctx, c.next)
	if err != nil && !errors.Is(err, ErrUnreadable) {
		h.q.events.storeFailed(err)
		h.unsaved = &c
		return false
	}
	h.unsaved = nil
	c.done(applied)
	return applied
}

// handBack gives the job up, and with it the count of an attempt under way.
func (h *holder) handBack(ctx context.Context) {
	next := h.latest.Load().passed("")
	h.settle(ctx, change{next, func(applied bool) {
		if applied {
			h.q.events.job(HandedBack, next)
		}
	}})
}

// adopt passes the job to keeper, or to nobody. It has no owner, or one whose
// session has ended, or it is stored as s's own without having had a holder.
func (h *holder) adopt(ctx context.Context, s *session, keeper string) (applied bool, err error) {
	r := h.latest.Load()
	t, err := h.bind(r)
	if err != nil {
		return false, err
	}
	c := conclusion{next: r.passed(keeper)}
	crashed := r.State == Running && r.Owner != s.id
	if crashed {
		c = r.concluded(t, ending{err: errOwnerDied, interrupted: true, crashed: true}, keeper, h.q.options.MaxCrashes)
	}
	if applied, err = h.swapFirmly(ctx, c.next); !applied {
		return false, err
	}
	if r.Owner != "" && r.Owner != s.id {
		h.q.events.job(TakenOver, r)
	}
	if crashed {
		h.q.events.concluded(t, c)
	}
	return true, nil
}
