package durable

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// A paused kind has a record of its own in the store. Its id begins with a
// control character, so it is no job's, and it sorts below firstJobID.
const (
	pauseIDPrefix = "\x01pause/"
	firstJobID    = " "
	pausePoll     = 250 * time.Millisecond // how often a Do looks whether it may go on
)

// Pause stops every process that shares the store from beginning attempts of a
// kind, within a second and until [Queue.Resume]. Attempts under way run to their
// end. Jobs can still be submitted, and Do and Drain wait. The time counts
// towards a policy's MaxElapsed. The kind need not be registered here.
func (q *Queue) Pause(ctx context.Context, kind string) error { return q.setPaused(ctx, kind, true) }

// Resume undoes [Queue.Pause]. It is no error if the kind is not paused.
func (q *Queue) Resume(ctx context.Context, kind string) error { return q.setPaused(ctx, kind, false) }

func (q *Queue) setPaused(ctx context.Context, kind string, paused bool) error {
	if err := checkName("kind", kind); err != nil {
		return err
	}
	if err := q.admit(ctx); err != nil {
		return err
	}
	defer q.busy.Done()
	id, key := pauseIDPrefix+kind, kind+pausedSection
	stored, err := q.store.get(ctx, id)
	for err == nil && paused != (stored.Revision != 0) {
		w := Write{ID: id, Revision: stored.Revision, OldKey: key}
		if paused {
			w = Write{ID: id, Key: key, Data: fmt.Appendf(nil, `{"format":%d,"paused":true}`, format)}
		}
		var outcome Outcome
		outcome, err = q.store.commit(ctx, w)
		if outcome.Applied {
			break
		}
		stored = outcome.Record
	}
	if err != nil {
		return fmt.Errorf("job kind %q: %w", kind, err)
	}
	if k := q.kind(kind); k != nil {
		q.notePaused(k.state(), paused)
	}
	return nil
}

// learnPause reads whether a kind is paused, unless that has been read before.
func (q *Queue) learnPause(ctx context.Context, k *kindState) error {
	if k.pauseKnown.Load() {
		return nil
	}
	select {
	case read := <-q.opening.DoChan(pauseIDPrefix+k.name, func() (any, error) { return nil, q.readPause(q.ctx, k) }):
		return read.Err
	case <-ctx.Done():
		return errs.Ended(ctx)
	}
}

func (q *Queue) readPause(ctx context.Context, k *kindState) error {
	stored, err := q.store.get(ctx, pauseIDPrefix+k.name)
	if err == nil {
		q.notePaused(k, stored.Revision != 0)
	}
	return err
}

func (q *Queue) notePaused(k *kindState, paused bool) {
	was := k.paused.Swap(paused)
	k.pauseKnown.Store(true)
	if was != paused {
		q.events.pauseChanged(k.name, paused)
		k.wake()
	}
}

// pauseLoop keeps what this process knows of pauses up to date. While the store
// fails, the last answer stands.
func (q *Queue) pauseLoop() {
	for clock.Sleep(q.ctx, sweepEvery) == nil {
		kinds := q.kinds()
		q.reportFailure(cmp.Or(inBatches(len(kinds), func(i int) error { return q.readPause(q.ctx, kinds[i].state()) })...))
	}
}
