package durable

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// This file is the path of a job through a process:
//
//	submit.go, worker.go  a new job is stored, or a due one is found, and gets a driver
//	driver.begin          it is decoded, gets a ticket from the gate, and is stored as running
//	driver.attempt        its handler runs, and the outcome is stored
//
// A new job that gets its ticket at once is stored as running, and so has begun.

// shift is the call on whose behalf jobs are driven: a Do, or a Run or Drain.
type shift struct {
	ctx      context.Context // no attempt begins once it has ended
	handlers context.Context // the parent of each handler's context
	// keeps is for Do: a job stays this process's own between its attempts.
	keeps  bool
	parent *ticket // of the handler inside which the call was made, if any
	// attempting is the job of a Do, while its handler may be running.
	attempting atomic.Pointer[record]
}

func (sh *shift) noteAttempt(r *record) {
	if sh.keeps {
		sh.attempting.Store(r)
	}
}

// driver is the one goroutine of this process that works on a job.
type driver struct {
	q       *Queue
	kind    handler
	id      string
	shift   *shift
	session *session

	task   task    // of the next attempt, once the job is decoded
	ticket *ticket // for the next attempt, once the gate has given one

	latest   atomic.Pointer[record] // the last version seen; nil if there is none
	unsaved  *change                // an outcome that is not yet stored
	released chan struct{}
	alarm    alarm
}

func (d *driver) job() *record { return d.latest.Load() }

// owns reports whether the job is stored as this session's.
func (d *driver) owns() bool { return d.job() != nil && d.job().Owner == d.session.id }

// run takes the job on for as long as it stays this session's own: through one
// attempt for a worker, and to its end for Do. Its error is the store's, or says
// why this process cannot make the attempt.
func (d *driver) run() (err error) {
	for goesOn := true; goesOn; goesOn = goesOn && d.owns() {
		if d.job().State == Running {
			goesOn = d.attempt()
		} else {
			goesOn, err = d.begin()
		}
	}
	return err
}

// begin stores a waiting job as running, or ends its step if the policy allows no
// further attempt. It reports whether it has done either.
func (d *driver) begin() (applied bool, err error) {
	waiting := d.job()
	d.task, err = d.decode()
	if d.task == nil || !d.awaitTurn() {
		d.putBack(waiting)
		return false, err
	}
	c, expired := d.job().expired(d.task, d.nextOwner())
	if !expired {
		return d.swapDespiteCancel(d.job().begun(d.session.id))
	}
	d.dropTicket()
	applied, err = d.swapDespiteCancel(c.next)
	if applied {
		d.task.notify(c)
		d.q.events.ended(d.kind.state(), c.next)
	}
	return applied, err
}

// awaitTurn waits until the job is due and has the ticket that it needs. A job that
// the shift keeps also waits for a pause to end. It reports whether the job may go on.
func (d *driver) awaitTurn() bool {
	paused := &d.kind.state().paused
	mayBegin := func() bool { return d.ticket != nil && d.onDuty() && !paused.Load() }
	if mayBegin() && d.ticket.request == d.request() {
		return true
	}
	ctx, cancel := d.whileOwned(d.shift.ctx)
	defer cancel()
	for ctx.Err() == nil && d.onDuty() && (d.shift.keeps || !paused.Load()) {
		d.dropTicket()
		switch left := time.Until(d.job().Due); {
		case left > 0:
			_ = clock.Sleep(ctx, min(left, time.Minute)) // timers stand still while a machine sleeps
		case paused.Load():
			_ = clock.Sleep(ctx, pausePoll)
		default:
			d.ticket = d.q.gate.admit(ctx, d.request())
		}
		if mayBegin() {
			return true
		}
	}
	return false
}

// request returns what the next attempt needs of the gate, as far as is known.
func (d *driver) request() request {
	want := request{kind: &d.kind.state().pool, parent: d.shift.parent}
	// A Do inside a handler must not wait for that handler to end.
	if r := d.job(); r != nil && r.Crashes > 0 && want.parent == nil {
		lastChance := r.Crashes+1 >= d.q.options.MaxCrashes || d.task != nil && r.Attempt+1 >= d.task.rules().MaxAttempts
		want.suspicion = suspicionOf(r.Crashes, lastChance)
	}
	return want
}

func (d *driver) dropTicket() {
	d.q.gate.release(d.ticket)
	d.ticket = nil
}

// onDuty reports whether the shift and the session still allow an attempt to begin.
func (d *driver) onDuty() bool { return d.shift.ctx.Err() == nil && d.session.alive() }

// nextOwner returns who owns the job while it waits for its next attempt.
func (d *driver) nextOwner() string {
	if d.shift.keeps && d.shift.ctx.Err() == nil {
		return d.session.id
	}
	return ""
}

// attempt makes the attempt that the stored job counts, and stores its outcome. It
// reports whether that was applied.
func (d *driver) attempt() bool {
	q, r := d.q, d.job()
	d.shift.noteAttempt(r) // before the look at the shift, which Do ends before it looks here
	if d.onDuty() {
		q.events.job(AttemptStarted, r)
	}
	if !d.onDuty() { // a subscriber may have taken long
		d.handBack()
		return false
	}
	t, ticket := d.task, d.ticket
	d.task, d.ticket = nil, nil
	defer q.gate.acquit(ticket)

	ctx, endSpan := q.tracing.attempt(withAttempt(d.shift.handlers, q, r, ticket), r.Trace)
	e := d.callHandler(ctx, t, ticket)
	d.shift.noteAttempt(nil)
	c := r.concluded(t, e, d.nextOwner(), q.options.MaxCrashes)
	endSpan(c.event())
	return d.save(change{c.next, func(applied bool) {
		if applied {
			q.events.concluded(d.kind.state(), t, c)
		} else {
			q.events.job(Fenced, r)
		}
	}})
}

// putBack leaves a job whose attempt could not begin to others. waiting is the job
// as it was before decoding.
func (d *driver) putBack(waiting *record) {
	d.dropTicket()
	switch {
	case !d.owns():
	case d.job().Decoding:
		d.save(change{next: waiting.unchanged()})
	default:
		d.handBack()
	}
}

// handBack stores the job as having no owner. Its handler has not been called.
func (d *driver) handBack() {
	next := d.job().passed("")
	d.save(change{next, func(applied bool) {
		if applied {
			d.q.events.job(HandedBack, next)
		}
	}})
}

// adopt passes the job to its next owner. It has no owner now, or one whose session
// has ended, or it is stored as this session's own and had no driver.
func (d *driver) adopt() (applied bool, err error) {
	r, k, owner, maxCrashes := d.job(), d.kind.state(), d.nextOwner(), d.q.options.MaxCrashes
	var t task
	if !d.shift.keeps && k.decodingRunsUserCode {
		t = d.kind.bindUndecoded(r) // the next claim applies the policy's limits
	} else if t, err = d.bind(r); err != nil {
		return false, err
	}
	c, orphaned := conclusion{next: r.passed(owner)}, r.Owner != "" && !d.owns()
	switch {
	case orphaned && r.State == Running:
		c = r.concluded(t, ending{err: errOwnerDied, interrupted: true, crashed: true}, owner, maxCrashes)
	case orphaned && r.Decoding:
		c.next = r.crashedDecoding(owner, maxCrashes)
	}
	applied, err = d.swapDespiteCancel(c.next)
	if !applied || !orphaned {
		return applied, err
	}
	k.takeovers.Add(1)
	d.q.events.job(TakenOver, r)
	if r.State == Running {
		d.q.events.concluded(k, t, c)
	} else {
		d.q.events.ended(k, c.next)
	}
	return true, nil
}
