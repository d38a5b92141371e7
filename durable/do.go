package durable

import (
	"context"
	"errors"
	"slices"

	"github.com/resilient/resilient/internal/errs"
)

var errExited = errors.New("code of the program's, such as a subscriber, called runtime.Goexit")

// do runs the job, or the stored one with its id, to its end. With an error it
// also returns the last version seen.
//
// A caller that leaves does not take an attempt with it. The job stays stored and
// will be run, so to cancel the handler would only have its work done twice.
func (sub *submission) do(caller context.Context) (*record, error) {
	sh := &shift{handlers: context.WithoutCancel(caller), keeps: true, parent: enclosingTicket(caller, sub.q)}
	ctx, leave, err := sub.q.life.enter(caller, sh.parent != nil)
	if err != nil {
		return nil, err
	}
	sh.ctx = ctx
	last, failure, done := (*record)(nil), errExited, make(chan struct{})
	go func() {
		defer close(done)
		defer leave()
		last, failure = sub.start(sh)
	}()
	select {
	case <-done:
	case <-caller.Done():
		<-ctx.Done() // from here on no attempt begins
		if running := sh.attempting.Load(); running != nil {
			return running, errs.Ended(caller)
		}
		<-done
	}
	return last, failure
}

// start stores the job, and sees it to its end.
func (sub *submission) start(sh *shift) (*record, error) {
	s, err := sub.q.sessionFor(sh.ctx, sub.kind)
	if err != nil {
		return nil, err
	}
	r, d, err := sub.create(sh.ctx, sh, s)
	if err != nil {
		return nil, err
	}
	if d != nil {
		r = runHere(d)
	}
	return sub.follow(sh, r)
}

// runHere runs a new job, and returns the last version seen.
func runHere(d *driver) *record {
	defer d.release()
	_ = d.run() // the job exists now, so resume will meet any error again
	return d.job()
}

// follow resumes a stored job whenever it can, and otherwise waits for its owner.
func (sub *submission) follow(sh *shift, r *record) (*record, error) {
	for p := (poller{q: sub.q, id: sub.fresh.ID}); ; {
		if err := sub.matches(r); err != nil {
			return nil, err
		}
		if r.State.Finished() {
			return r, nil
		}
		next, err := sub.resume(sh, r)
		if next == r && err == nil {
			next, err = p.poll(sh.ctx)
		}
		if err == nil {
			r = next
		}
		if r != nil && !r.State.Finished() {
			if err := p.fatal(sh.ctx, err); err != nil {
				return r, err
			}
		}
	}
}

// resume runs r here unless somebody else owns it, and returns the last version seen.
func (sub *submission) resume(sh *shift, r *record) (*record, error) {
	q := sub.q
	if sh.ctx.Err() != nil {
		return r, nil
	}
	s, err := q.lease.session(sh.ctx)
	if err != nil {
		return r, err
	}
	if r.Owner != "" && r.Owner != s.id {
		if live, err := query(sh.ctx, q.store, q.store.Sessions); err != nil || slices.Contains(live, r.Owner) {
			return r, err
		}
	}
	d := q.drive(sub.kind, r.ID, sh, s)
	if d == nil {
		return r, nil
	}
	defer d.release()
	d.latest.Store(r)
	applied, err := d.adopt()
	if applied && d.owns() {
		q.events.job(Resumed, d.job())
		err = d.run()
	}
	return d.job(), err
}

// sessionFor returns the session in which to begin attempts of k, once it is known whether k is paused.
func (q *Queue) sessionFor(ctx context.Context, k handler) (*session, error) {
	s, err := q.lease.session(ctx)
	if err != nil {
		return nil, err
	}
	return s, q.pauses.learn(ctx, k.state())
}
