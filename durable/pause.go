package durable

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"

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
func (q *Queue) Pause(ctx context.Context, kind string) error { return q.pauses.set(ctx, kind, true) }

// Resume undoes [Queue.Pause]. It is no error if the kind is not paused.
func (q *Queue) Resume(ctx context.Context, kind string) error { return q.pauses.set(ctx, kind, false) }

// pauses stores which kinds are paused, and keeps what this process knows of that up to date.
type pauses struct {
	store    *storage
	life     *lifetime
	kinds    *kindSet
	learning singleflight.Group
}

func (p *pauses) set(ctx context.Context, kind string, paused bool) error {
	if err := checkName("kind", kind); err != nil {
		return err
	}
	if err := p.life.begin(ctx); err != nil {
		return err
	}
	defer p.life.chores.Done()
	id, key := pauseIDPrefix+kind, kind+pausedSection
	stored, err := p.store.getConfirmed(ctx, id)
	for err == nil && paused != (stored.Revision != 0) {
		w := Write{ID: id, Revision: stored.Revision, OldKey: key}
		if paused {
			w = Write{ID: id, Key: key, Data: fmt.Appendf(nil, `{"format":%d,"paused":true}`, format)}
		}
		var outcome Outcome
		outcome, err = p.store.commit(ctx, w)
		if outcome.Applied {
			break
		}
		stored = outcome.Record
	}
	if err != nil {
		return fmt.Errorf("job kind %q: %w", kind, err)
	}
	if k := p.kinds.named(kind); k != nil {
		p.note(k, paused)
	}
	return nil
}

// learn reads whether a kind is paused, unless that has been read before.
func (p *pauses) learn(ctx context.Context, k *kindState) error {
	if k.pauseKnown.Load() {
		return nil
	}
	select {
	case read := <-p.learning.DoChan(k.name, func() (any, error) { return nil, p.read(p.life.closed, k) }):
		return read.Err
	case <-ctx.Done():
		return errs.Ended(ctx)
	}
}

func (p *pauses) read(ctx context.Context, k *kindState) error {
	stored, err := p.store.get(ctx, pauseIDPrefix+k.name)
	if err == nil {
		p.note(k, stored.Revision != 0)
	}
	return err
}

func (p *pauses) note(k *kindState, paused bool) {
	was := k.paused.Swap(paused)
	k.pauseKnown.Store(true)
	if was != paused {
		p.store.events.pauseChanged(k.name, paused)
		k.wake()
	}
}

// loop reads the pauses again and again. While the store fails, the last answer stands.
func (p *pauses) loop(ctx context.Context) {
	for clock.Sleep(ctx, sweepEvery) == nil {
		kinds := p.kinds.all()
		err := firstError(len(kinds), func(i int) error { return p.read(ctx, kinds[i].state()) })
		p.store.events.backgroundFailure(ctx, err)
	}
}
