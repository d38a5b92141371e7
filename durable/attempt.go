package durable

import (
	"context"
	"errors"
	"strings"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/witness"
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
	// Checkpoint is the latest that an attempt left with [Info.WithCheckpoint].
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
	ticket *ticket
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

// withAttempt returns the context for the handler of r's running attempt.
func withAttempt(ctx context.Context, q *Queue, r *record, t *ticket) context.Context {
	return context.WithValue(ctx, runningAttemptKey{}, &runningAttempt{q, r, t})
}

// enclosingTicket returns the ticket of q's handler that ctx was made for, or nil.
func enclosingTicket(ctx context.Context, q *Queue) *ticket {
	if a, ok := ctx.Value(runningAttemptKey{}).(*runningAttempt); ok && a.q == q {
		return a.ticket
	}
	return nil
}

// callHandler runs the handler under its time limit. The handler keeps the ticket's
// places until it returns, even if it is left behind.
func (d *driver) callHandler(ctx context.Context, t task, ticket *ticket) ending {
	q, r := d.q, d.job()
	// Only a command that is the whole handler can prove that nothing was done. Any
	// other handler may have done work of its own, so it must be one that may run twice.
	mayRunTwice := t.rules().MaxAttempts > 1
	ctx, calls := witness.With(ctx, t.isCommand() || mayRunTwice)
	ctx, cancel := d.whileOwned(ctx)
	abandoned := q.gate.start(ticket, r.ID)
	e, returned := q.caller.call(ctx, d.kind.state().timeout, limitedCall{
		where: "a job's handler",
		run: func(ctx context.Context) ([]byte, error) {
			if abandoned >= maxAbandoned && !awaitEarlierHandlers(ctx, q.gate, r.ID) {
				return nil, errEarlierHandlers
			}
			return t.run(ctx)
		},
		done: func() { q.gate.vacate(ticket) },
	})
	cancel() // so no call that the witness has missed can still run
	e.rejected = e.rejected && calls.PutsOff()
	e.throttled = e.throttled && mayRunTwice && calls.OnlyThrottled()
	if !returned {
		q.gate.abandon(ticket, r.ID)
		q.events.abandoned(r, q.gate.usage(ticket.kind))
	}
	return e
}

// maxAbandoned is how many handlers one job may leave running in a process.
// Without a bound, the retries of a few jobs that hang would fill their kind's pool.
const maxAbandoned = 3

var errEarlierHandlers = errors.New("not run, because its earlier attempts ignored their context and are still running")

// awaitEarlierHandlers waits while the job is at that bound. It returns false if ctx ends first.
func awaitEarlierHandlers(ctx context.Context, g *gate, id string) bool {
	for g.abandonedOf(id) >= maxAbandoned {
		if clock.Sleep(ctx, sweepEvery) != nil {
			return false
		}
	}
	return true
}
