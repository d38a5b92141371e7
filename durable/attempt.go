package durable

import (
	"context"
	"errors"
	"strings"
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
	// Key is the same for every attempt of a step, and for no other step or job:
	// the job's id with any "/" and "%" percent-encoded, and after the first step
	// "/" and the step's name. Send it as an idempotency key.
	Key string
	// Token is higher for each later attempt of the job, wherever it runs. A
	// resource that refuses tokens below the highest it has seen for the job is
	// safe from a worker that was paused past its lease.
	Token int64
	// Checkpoint is the latest text that an attempt left with [Info.WithCheckpoint].
	// It is kept until a step succeeds, also through OnGiveUp and [Queue.Retry].
	Checkpoint string
	// Interrupted means that an attempt since the last step that succeeded was cut
	// off by a crash, a shutdown or [Queue.Cancel], so its work may have been done.
	Interrupted bool
}

// underWay is what a handler's context holds of its attempt.
type underWay struct {
	q      *Queue
	record *record
	loan   chan struct{} // is full while a Do inside the handler has borrowed its slot, and once it has returned
}

type underWayKey struct{}

// keyEscaper keeps the id "a/b" from having the key of the step b of the job a.
var keyEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// Current returns the attempt that ctx was made for, if any.
func Current(ctx context.Context) (Info, bool) {
	a, ok := ctx.Value(underWayKey{}).(*underWay)
	if !ok {
		return Info{}, false
	}
	r := a.record
	info := Info{ID: r.ID, Kind: r.Kind, Step: r.Step, Attempt: r.Attempt, Key: keyEscaper.Replace(r.ID), Token: r.revision}
	info.Checkpoint, info.Interrupted = r.Checkpoint, r.Interrupted
	if r.Step != RunStep {
		info.Key += "/" + r.Step
	}
	return info, true
}

// proceed counts and makes the next attempt of a job that is due, or ends its step
// if the policy no longer allows one. It reports whether the outcome was applied.
func (h *holder) proceed(ctx context.Context, s *session, t task, keeper string) (applied bool, err error) {
	r := h.latest.Load()
	if c, lapsed := r.expired(t, keeper); lapsed {
		h.dropSlot()
		if applied, err = h.swapFirmly(ctx, c.next); applied {
			t.notify(c)
			h.q.events.ended(c.next)
		}
		return applied, err
	}
	applied, err = h.swapFirmly(ctx, r.begun(s.id))
	return applied && h.attempt(ctx, s, t, keeper), err
}

// attempt makes the attempt that the latest version counts, and stores its
// outcome. It reports whether that was applied.
func (h *holder) attempt(ctx context.Context, s *session, t task, keeper string) bool {
	q, r := h.q, h.latest.Load()
	mayBegin := func() bool { return ctx.Err() == nil && s.alive() }
	if mayBegin() {
		q.events.job(AttemptStarted, r)
	}
	if !mayBegin() { // a subscriber may have taken long
		h.handBack(ctx)
		return false
	}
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
	loan := make(chan struct{}, 1)
	ctx, interrupt := context.WithCancelCause(context.WithValue(ctx, underWayKey{}, &underWay{h.q, r, loan}))
	defer interrupt(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout(), ErrTimedOut)
	defer cancel()

	var e ending
	done := make(chan ending, 1)
	slot := h.slot
	h.slot = nil
	h.q.running.Add(1)
	go h.q.guard.Run("a job's handler", func() {
		e.result, e.err = t.run(ctx)
		errs.Walk(e.err)
	}, func(p *guard.PanicError) {
		if p != nil {
			e.err = retrypolicy.Permanent(p)
		}
		h.q.running.Add(-1)
		if offer(loan, struct{}{}) {
			<-slot
			done <- e
			return
		}
		done <- e
		loan <- struct{}{} // a Do that outlives the handler has the slot
		<-slot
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
		e.err = cutOff{cause, e.err}
	} else {
		e.err = errs.After(cause, e.err)
	}
	return e
}
