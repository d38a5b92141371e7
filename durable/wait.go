package durable

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// Wait returns a job once it has finished, in whichever way: see [Job.Err]. It
// runs nothing. Its error says why it could not wait.
func (q *Queue) Wait(ctx context.Context, id string) (job Job, err error) {
	r, err := (&poller{q: q, id: id}).wait(ctx, "")
	if r != nil {
		job = r.job()
	}
	return job, jobError(id, err)
}

// pollDelay spaces the reads of a job that is run by somebody else: none before the
// first, then pauses that double from 5ms to 250ms.
type pollDelay struct{ pause time.Duration }

func (p *pollDelay) next() time.Duration {
	pause := p.pause
	p.pause = min(max(2*pause, 5*time.Millisecond), 250*time.Millisecond)
	return pause
}

// poller follows a job that somebody else runs.
type poller struct {
	q     *Queue
	id    string
	delay pollDelay
}

// poll reads the job again after a pause, which ends early if its driver in this
// process releases it. A job that it returns as finished cannot be lost.
func (p *poller) poll(ctx context.Context) (*record, error) {
	var released <-chan struct{}
	d := p.q.drivers.of(p.id)
	if d != nil {
		released = d.released
	}
	select {
	case <-released:
		if r := d.job(); r != nil && r.State.Finished() && r.confirmed {
			return r, nil
		}
	case <-clock.After(p.delay.next()):
	case <-ctx.Done():
		return nil, errs.Ended(ctx)
	}
	r, err := p.q.store.read(ctx, p.id)
	if r != nil && r.State.Finished() && !r.confirmed {
		return p.q.store.readConfirmed(ctx, p.id)
	}
	return r, err
}

// fatal returns the error with which a caller should stop waiting for the job, if
// any. It tolerates a failing store for as long as a lease.
func (p *poller) fatal(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return errs.After(errs.Ended(ctx), err)
	case errors.Is(err, ErrUnreadable) || errors.Is(err, ErrClosed):
		return err
	case err != nil:
		p.q.events.storeFailed(err)
	}
	return p.q.store.down()
}

// wait returns the job once it has finished. Unless kind is empty, it must be of that kind.
func (p *poller) wait(ctx context.Context, kind string) (*record, error) {
	if err := checkID(p.id); err != nil {
		return nil, err
	}
	ctx, leave, err := p.q.life.enter(ctx, enclosingTicket(ctx, p.q) != nil)
	if err != nil {
		return nil, err
	}
	defer leave()
	if p.q.drivers.of(p.id) != nil {
		p.delay.pause = 100 * time.Millisecond // its driver ends the pause early
	}
	var r *record
	for r == nil || !r.State.Finished() {
		next, err := p.poll(ctx)
		switch {
		case err != nil && r == nil:
			return nil, err
		case err == nil && next == nil:
			return nil, ErrNotFound
		case err == nil:
			if err := sameKind(next, kind); err != nil {
				return nil, err
			}
			r = next
		}
		if err := p.fatal(ctx, err); err != nil && !r.State.Finished() {
			return r, err
		}
	}
	return r, nil
}
