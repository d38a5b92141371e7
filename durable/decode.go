package durable

import (
	"context"
	"errors"
	"fmt"
)

// bind decodes r, which is stored, for an attempt. If this process cannot make
// the attempt, bind reports that and returns an error that matches ErrUnreadable.
func (h *holder) bind(r *record) (task, error) {
	t, err := bindStored(h.kind, r)
	if err != nil {
		h.q.events.unreadable(r, err)
	}
	return t, err
}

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

// bindWaiting is bind for a worker. It returns no task if the job is not for
// this process to run now. Its error is the store's.
//
// Decoding can run the user's code, which can kill the process. So for such a
// kind the worker first stores that it is decoding, and whoever takes the job
// over counts the crash.
func (h *holder) bindWaiting(ctx context.Context) (task, error) {
	r := h.latest.Load()
	if !h.kind.state().decodingRunsUserCode {
		t, _ := h.bind(r)
		return t, nil
	}
	leave, ended := h.isolate(ctx, nil)
	if ended != nil {
		return nil, nil
	}
	defer leave()
	s := h.q.liveSession()
	if s == nil || ctx.Err() != nil {
		return nil, nil
	}
	applied, err := h.swapDespiteCancel(ctx, r.decoding(s.id))
	if !applied {
		return nil, err
	}

	t, unfit := h.bindWithinLimit(ctx, r)
	if unfit != nil && ctx.Err() == nil {
		defer h.q.events.unreadable(r, unfit)
	}
	// A suspect may have to wait next, and must not be blamed for a crash meanwhile.
	if unfit != nil || r.Crashes > 0 {
		restored := h.save(ctx, change{next: r.unchanged()})
		if !restored {
			return nil, nil
		}
	}
	return t, nil
}

// bindWithinLimit is bindStored for code that may hang or call runtime.Goexit.
func (h *holder) bindWithinLimit(ctx context.Context, r *record) (task, error) {
	var t task
	end, returned := h.q.callWithinLimit(ctx, h.kind.state().timeout, limitedCall{
		where: "decoding a job",
		run: func(context.Context) (_ []byte, err error) {
			t, err = bindStored(h.kind, r)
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
