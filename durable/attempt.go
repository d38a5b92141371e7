package durable

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/retrypolicy"
)

// Info tells a handler about the attempt that it is making.
type Info struct {
	ID, Kind, Step string
	// Attempt counts from 1 in each step.
	Attempt int
	// Key is the same for every attempt of a step: the job's id, with "/" and the
	// step's name after the first. Send it as an idempotency key.
	Key string
	// Token is higher for each later attempt of the job, wherever it runs. A
	// resource that refuses tokens below the highest it has seen for the job is
	// safe from a worker that was paused past its lease.
	Token int64
}

type infoKey struct{}

// Current returns the attempt that ctx was made for, if any.
func Current(ctx context.Context) (Info, bool) {
	r, ok := ctx.Value(infoKey{}).(*record)
	if !ok {
		return Info{}, false
	}
	info := Info{ID: r.ID, Kind: r.Kind, Step: r.Step, Attempt: r.Attempt, Key: r.ID, Token: r.revision}
	if r.Step != RunStep {
		info.Key += "/" + r.Step
	}
	return info, true
}

// attempt makes the attempt that the latest version counts, and stores its
// outcome. It reports whether that was applied.
func (h *holder) attempt(ctx context.Context, s *session, t task, keeper string) bool {
	q, r := h.q, h.latest.Load()
	if ctx.Err() != nil || !s.alive() {
		h.handBack(ctx)
		return false
	}
	q.events.job(AttemptStarted, r)
	e := h.supervise(ctx, s, r, t)
	if e.err != nil && ctx.Err() != nil {
		h.handBack(ctx)
		return false
	}
	c := r.concluded(t, e, keeper, q.options.MaxCrashes)
	return h.settle(ctx, change{c.next, func(applied bool) {
		if applied {
			q.events.concluded(t, c)
		} else {
			q.events.job(Fenced, r)
		}
	}})
}

// supervise runs the handler, which takes the slot with it, and ends its context
// when the attempt may not go on. A success counts even then, within the grace.
func (h *holder) supervise(ctx context.Context, s *session, r *record, t task) ending {
	ctx, interrupt := context.WithCancelCause(context.WithValue(ctx, infoKey{}, r))
	defer interrupt(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout(), ErrTimedOut)
	defer cancel()

	var e ending
	done := make(chan ending, 1)
	h.slot = false
	h.q.running.Add(1)
	go guard.Run("a job's handler", func() { e.result, e.err = t.run(ctx) }, func(p *guard.PanicError) {
		if p != nil {
			e.err = retrypolicy.Permanent(p)
		}
		h.q.running.Add(-1)
		h.q.freeSlot()
		done <- e
	})
	for {
		select {
		case e := <-done:
			return explained(ctx, e)
		case <-s.ctx.Done():
			interrupt(errLeaseLost)
		case old := <-h.outdated:
			if old == r {
				interrupt(errOutdated)
			}
		case <-ctx.Done():
			grace := time.NewTimer(h.q.options.Grace)
			defer grace.Stop()
			select {
			case e := <-done:
				return explained(ctx, e)
			case <-grace.C:
				return explained(ctx, ending{err: ctx.Err()})
			}
		}
	}
}

// explained names, in the error of an attempt whose context has ended, why it has.
func explained(ctx context.Context, e ending) ending {
	if e.err == nil || ctx.Err() == nil {
		return e
	}
	cause := context.Cause(ctx)
	if e.interrupted = errors.Is(cause, ErrInterrupted); errors.Is(e.err, ctx.Err()) {
		e.err = cause
	} else {
		e.err = errs.After(cause, e.err)
	}
	return e
}
