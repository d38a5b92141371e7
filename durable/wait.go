package durable

import (
	"context"
	"time"

	"github.com/resilient/resilient/internal/errs"
)

// pollDelay spaces the reads of a job that is run by somebody else: none before the
// first, then pauses that double from 5ms to 250ms.
type pollDelay struct{ pause time.Duration }

func (p *pollDelay) next() time.Duration {
	pause := p.pause
	p.pause = min(max(2*pause, 5*time.Millisecond), 250*time.Millisecond)
	return pause
}

// poll reads a job again after a pause. The pause ends early if a holder in this
// process releases the job.
func (q *Queue) poll(ctx context.Context, id string, p *pollDelay) (*record, error) {
	var released <-chan struct{}
	h := q.holderOf(id)
	if h != nil {
		released = h.released
	}
	pause := time.NewTimer(p.next())
	defer pause.Stop()
	select {
	case <-released:
		if r := h.latest.Load(); r != nil && r.State.Finished() {
			return r, nil
		}
	case <-pause.C:
	case <-ctx.Done():
		return nil, errs.Ended(ctx)
	}
	return q.store.read(ctx, id)
}

// wait returns the job once it has finished. Unless kind is empty, it must be of that kind.
func (q *Queue) wait(ctx context.Context, id, kind string) (*record, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	ctx, leave, err := q.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	var delay pollDelay
	if q.holderOf(id) != nil {
		delay.pause = 100 * time.Millisecond // its holder ends the pause early
	}
	var r *record
	for r == nil || !r.State.Finished() {
		next, err := q.poll(ctx, id, &delay)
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
		if err := q.fatal(ctx, err); err != nil && !r.State.Finished() {
			return r, err
		}
	}
	return r, nil
}
