package durable

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/resilient/resilient/internal/clock"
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

// runningAttempt is what a handler's context holds of its attempt.
type runningAttempt struct {
	q      *Queue
	record *record
	slot   *slot
}

type runningAttemptKey struct{}

// keyEscaper keeps the id "a/b" from having the key of the step b of the job a.
var keyEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// Current returns the attempt that ctx was made for, if any.
func Current(ctx context.Context) (Info, bool) {
	a, ok := ctx.Value(runningAttemptKey{}).(*runningAttempt)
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

// proceed makes the next attempt of a job that is due, or ends its step if the
// policy no longer allows one. If the job goes on it belongs to owner afterwards.
// proceed reports whether the outcome was stored. It stores nothing if the job
// must be given up before the attempt can begin, and then returns errNotBegun.
func (h *holder) proceed(ctx context.Context, s *session, t task, owner string) (applied bool, err error) {
	leave, err := h.awaitTurn(ctx, s, t, owner)
	if err != nil {
		return false, errNotBegun
	}
	defer leave()
	r := h.latest.Load()
	if c, expired := r.expired(t, owner); expired {
		h.releaseSlot()
		applied, err = h.swapDespiteCancel(ctx, c.next)
		if applied {
			t.notify(c)
			h.q.events.ended(h.kind.state(), c.next)
		}
		return applied, err
	}
	applied, err = h.swapDespiteCancel(ctx, r.begun(s.id))
	if !applied {
		return false, err
	}
	return h.attempt(ctx, s, t, owner), nil
}

var errNotBegun = errors.New("the attempt could not begin")

// awaitTurn waits until the job is due, may run as a suspect, and has a slot. A
// job that stays with an owner also waits for a pause to end. Call leave after the attempt.
func (h *holder) awaitTurn(ctx context.Context, s *session, t task, owner string) (leave func(), err error) {
	r, k := h.latest.Load(), h.kind.state()
	mayBegin := func() bool { return ctx.Err() == nil && s.alive() && !k.paused.Load() }
	if h.slot != nil && r.Crashes == 0 && mayBegin() {
		return func() {}, nil
	}
	ctx, cancel := h.whileOwned(ctx, s)
	defer cancel()
	for ctx.Err() == nil && s.alive() && (owner != "" || !k.paused.Load()) {
		if left := time.Until(r.Due); left > 0 {
			_ = clock.Sleep(ctx, min(left, time.Minute)) // timers stand still while a machine sleeps
			continue
		}
		if k.paused.Load() {
			_ = clock.Sleep(ctx, pausePoll)
			continue
		}
		leave, err := h.isolate(ctx, t)
		if err != nil {
			return nil, err
		}
		if h.slot == nil {
			h.slot = h.q.limiter.acquire(ctx, &k.pool, h.q.enclosingSlot(ctx))
		}
		if mayBegin() {
			return leave, nil
		}
		h.releaseSlot()
		leave()
	}
	return nil, errNotBegun
}

// attempt makes the attempt that the latest version counts, and stores its
// outcome. It reports whether that was applied.
func (h *holder) attempt(ctx context.Context, s *session, t task, owner string) bool {
	q, r := h.q, h.latest.Load()
	mayBegin := func() bool { return ctx.Err() == nil && s.alive() }
	if mayBegin() {
		q.events.job(AttemptStarted, r)
	}
	if !mayBegin() { // a subscriber may have taken long
		h.handBack(ctx)
		return false
	}
	traced, endSpan := q.traceAttempt(context.WithValue(ctx, runningAttemptKey{}, &runningAttempt{q, r, h.slot}), r.Trace)
	e := h.runHandler(traced, s, r, t)
	if e.err != nil && ctx.Err() != nil {
		endSpan(Event{Kind: HandedBack, Err: e.err})
		h.handBack(ctx)
		return false
	}
	c := r.concluded(t, e, owner, q.options.MaxCrashes)
	endSpan(c.event())
	return h.save(ctx, change{c.next, func(applied bool) {
		if applied {
			q.events.concluded(h.kind.state(), t, c)
		} else {
			q.events.job(Fenced, r)
		}
	}})
}

// runHandler runs the handler under its time limit. The handler keeps the
// holder's slot until it returns, even if it is left behind.
func (h *holder) runHandler(ctx context.Context, s *session, r *record, t task) ending {
	q, k, slot := h.q, h.kind.state(), h.slot
	h.slot = nil
	ctx, cancel := h.whileOwned(ctx, s)
	defer cancel()

	q.running.Add(1)
	k.running.Add(1)
	e, returned := q.callWithinLimit(ctx, k.timeout, limitedCall{
		where: "a job's handler",
		run: func(ctx context.Context) ([]byte, error) {
			if err := q.awaitEarlierHandlers(ctx, r.ID); err != nil {
				return nil, err
			}
			return t.run(ctx)
		},
		done: func() {
			k.running.Add(-1)
			q.limiter.release(slot)
		},
	})
	q.running.Add(-1)
	if !returned {
		q.limiter.abandon(slot, r.ID)
		_, own := q.limiter.usage(&k.pool)
		q.events.abandoned(r, own)
	}
	return e
}

// maxAbandoned is how many handlers one job may leave running in a process.
// Without a bound, the retries of a few jobs that hang would fill their kind's pool.
const maxAbandoned = 3

var errEarlierHandlers = errors.New("not run, because its earlier attempts ignored their context and are still running")

// awaitEarlierHandlers holds an attempt back while its job is at that bound.
func (q *Queue) awaitEarlierHandlers(ctx context.Context, id string) error {
	for q.limiter.abandonedOf(id) >= maxAbandoned {
		if err := clock.Sleep(ctx, sweepEvery); err != nil {
			return errEarlierHandlers
		}
	}
	return nil
}
