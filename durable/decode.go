package durable

import (
	"context"
	"errors"
	"fmt"
)

// decode returns the task of a waiting job's next attempt, or nil if this process
// is not to make it. If the job is the reason, the error matches [ErrUnreadable].
//
// Decoding can run the user's code, which can kill the process. So for such a
// kind a worker first stores that it is decoding, and whoever takes the job over
// counts the crash. Do need not: its caller has brought the same input.
func (d *driver) decode() (task, error) {
	r := d.job()
	if d.shift.keeps || !d.kind.state().decodingRunsUserCode {
		return d.bind(r)
	}
	if !d.awaitTurn() {
		return nil, nil
	}
	if applied, err := d.swapDespiteCancel(r.decoding(d.session.id)); !applied {
		return nil, err
	}
	t, err := d.bindWithinLimit(r)
	if err != nil && d.shift.ctx.Err() == nil {
		d.q.events.unreadable(r, err)
	}
	// A suspect may have to wait next, and must not be blamed for a crash meanwhile.
	if err == nil && r.Crashes > 0 && !d.save(change{next: r.unchanged()}) {
		return nil, nil
	}
	return t, err
}

// bind is bindStored that reports its error.
func (d *driver) bind(r *record) (task, error) {
	t, err := bindStored(d.kind, r)
	if err != nil {
		d.q.events.unreadable(r, err)
	}
	return t, err
}

// bindStored decodes r for an attempt. Its error matches [ErrUnreadable].
func bindStored(k handler, r *record) (task, error) {
	t, err := k.bind(r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	if err := t.ready(); err != nil {
		return nil, notReadyError{err}
	}
	return t, nil
}

// bindWithinLimit is bindStored for code that may hang or call runtime.Goexit.
func (d *driver) bindWithinLimit(r *record) (task, error) {
	var t task
	end, returned := d.q.caller.call(d.shift.ctx, d.kind.state().timeout, limitedCall{
		where: "decoding a job",
		run: func(context.Context) (_ []byte, err error) {
			t, err = bindStored(d.kind, r)
			return nil, err
		},
	})
	switch {
	case returned && end.err == nil:
		return t, nil
	case errors.Is(end.err, ErrUnreadable):
		return nil, end.err
	}
	return nil, fmt.Errorf("%w: decoding it failed: %w", ErrUnreadable, end.err)
}
