package durable

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/internal/clock"
)

// holder is the one goroutine of this process that owns a job or is claiming it.
// So if a job is stored as ours and has no holder, the answer to a write was lost.
type holder struct {
	q    *Queue
	kind handler
	id   string

	latest   atomic.Pointer[record] // the last version seen; nil if there is none
	released chan struct{}

	slot    *slot   // for the next attempt, if it has one
	unsaved *change // an outcome that is not yet stored

	mu        sync.Mutex
	outdated  *record // a version that somebody else has replaced
	watched   *record // the version that interrupt belongs to
	interrupt context.CancelCauseFunc
}

// change is a write that must not be dropped. done, unless nil, is told whether it was applied.
type change struct {
	next *record
	done func(applied bool)
}

// hold makes the caller the job's holder. It returns nil if the job has one already.
func (q *Queue) hold(k handler, id string) *holder {
	h := &holder{q: q, kind: k, id: id, released: make(chan struct{})}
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

// release gives up the job in this process. If an outcome is not yet stored, a
// goroutine first keeps trying to store it, until the queue closes.
func (h *holder) release() {
	h.releaseSlot()
	if h.unsaved == nil {
		h.leave()
		return
	}
	h.q.busy.Go(func() {
		defer h.leave()
		for h.unsaved != nil && clock.Sleep(h.q.ctx, resendEvery) == nil {
			h.save(h.q.ctx, *h.unsaved)
		}
	})
}

func (h *holder) leave() {
	h.q.mu.Lock()
	delete(h.q.holders, h.id)
	h.q.mu.Unlock()
	close(h.released)
	if r := h.latest.Load(); r != nil {
		h.q.stored(h.kind, r)
	}
}

func (h *holder) releaseSlot() {
	h.q.limiter.release(h.slot)
	h.slot = nil
}

// outdate tells the holder that r is no longer current. It makes no difference
// if the holder has replaced r itself.
func (h *holder) outdate(r *record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r == h.latest.Load() {
		h.outdated = r
	}
	if r == h.watched {
		h.interrupt(errOutdated)
	}
}

// whileOwned returns a context that also ends when s does, or when somebody else
// replaces the latest version of the job.
func (h *holder) whileOwned(ctx context.Context, s *session) (context.Context, context.CancelFunc) {
	ctx, interrupt := context.WithCancelCause(ctx)
	detach := context.AfterFunc(s.ctx, func() { interrupt(errLeaseLost) })
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watched, h.interrupt = h.latest.Load(), interrupt
	if h.watched == h.outdated {
		interrupt(errOutdated)
	}
	return ctx, func() {
		detach()
		interrupt(nil)
	}
}

// load reads the job, and reports whether it still has that index key.
func (h *holder) load(ctx context.Context, key string) (found bool, err error) {
	r, err := h.q.readKey(ctx, key)
	if r == nil {
		return false, err
	}
	h.latest.Store(r)
	return true, nil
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

// swapDespiteCancel is swap for a write whose outcome matters even if ctx has ended.
func (h *holder) swapDespiteCancel(ctx context.Context, next *record) (applied bool, err error) {
	if ctx.Err() == nil {
		applied, err = h.swap(ctx, next)
		if err == nil || ctx.Err() == nil {
			return applied, err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	return h.swap(ctx, next)
}

// save makes a change, or keeps it for release. It reports whether it was applied.
func (h *holder) save(ctx context.Context, c change) bool {
	applied, err := h.swapDespiteCancel(ctx, c.next)
	if err != nil && !errors.Is(err, ErrUnreadable) {
		h.q.events.storeFailed(err)
		h.unsaved = &c
		return false
	}
	h.unsaved = nil
	if c.done != nil {
		c.done(applied)
	}
	return applied
}

// handBack stores the job as having no owner. An attempt under way is not counted.
func (h *holder) handBack(ctx context.Context) {
	next := h.latest.Load().passed("")
	h.save(ctx, change{next, func(applied bool) {
		if applied {
			h.q.events.job(HandedBack, next)
		}
	}})
}

// adopt passes the job to owner, or to nobody. The job has no owner now, or one
// whose session has ended, or it is stored as s's own and had no holder.
func (h *holder) adopt(ctx context.Context, s *session, owner string) (applied bool, err error) {
	r, k, maxCrashes := h.latest.Load(), h.kind.state(), h.q.options.MaxCrashes
	var t task
	if owner == "" && k.decodingRunsUserCode {
		t = h.kind.bindUndecoded(r) // the next claim applies the policy's limits
	} else {
		t, err = h.bind(r)
		if err != nil {
			return false, err
		}
	}
	c, orphaned := conclusion{next: r.passed(owner)}, r.Owner != "" && r.Owner != s.id
	switch {
	case orphaned && r.State == Running:
		c = r.concluded(t, ending{err: errOwnerDied, interrupted: true, crashed: true}, owner, maxCrashes)
	case orphaned && r.Decoding:
		c.next = r.crashedDecoding(owner, maxCrashes)
	}
	applied, err = h.swapDespiteCancel(ctx, c.next)
	if !applied || !orphaned {
		return applied, err
	}
	k.takeovers.Add(1)
	h.q.events.job(TakenOver, r)
	if r.State == Running {
		h.q.events.concluded(k, t, c)
	} else {
		h.q.events.ended(k, c.next)
	}
	return true, nil
}
