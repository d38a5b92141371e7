package fleetdoc

import (
	"context"
	"fmt"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/clock"
)

// Pause is the time to wait after a failure.
const Pause = 250 * time.Millisecond

// Watcher gives a target each version of a document.
type Watcher struct {
	store  Store
	source config.Source
	target config.Target
	judged Version // the last one that was applied or rejected
	good   Version // the last one that was applied
}

// NewWatcher applies the document as it is now, or fails.
func NewWatcher(ctx context.Context, s Store, source config.Source, target config.Target) (*Watcher, error) {
	v, err := s.Read(ctx)
	if err != nil {
		return nil, err
	}
	w := &Watcher{store: s, source: source, target: target, judged: v}
	return w, w.apply(v)
}

// Follow applies each change until ctx ends. What cannot be read or applied goes
// to the target's Reject, once.
func (w *Watcher) Follow(ctx context.Context) {
	for v := w.judged; ; {
		w.store.AwaitChange(ctx, v)
		v = w.readUntilAnswered(ctx)
		if ctx.Err() != nil {
			return
		}
		if err := w.judge(ctx, v); err != nil {
			w.target.Reject(err)
		}
	}
}

// readUntilAnswered reads the document, or tries until ctx ends.
func (w *Watcher) readUntilAnswered(ctx context.Context) Version {
	for failures := 1; ; failures++ {
		v, err := w.store.Read(ctx)
		if err == nil {
			return v
		}
		if err := clock.Sleep(ctx, Pause); err != nil {
			return v
		}
		if failures == 2 { // an election can cause one
			w.target.Reject(fmt.Errorf("%v cannot be read: %w", w.store, err))
		}
	}
}

func (w *Watcher) judge(ctx context.Context, v Version) error {
	before := w.judged
	w.judged = v
	if !v.Exists && w.good.Exists {
		lost := w.store.Vanished(ctx, w.good, before, v)
		if lost != nil && before.Exists {
			return lost
		}
	}
	if v.same(before) {
		return nil
	}
	return w.apply(v)
}

func (w *Watcher) apply(v Version) error {
	doc, err := parse(w.store, v)
	if err != nil {
		return err
	}
	if err := w.target.Apply(w.source, doc); err != nil {
		return fmt.Errorf("%v: %w", w.store, err)
	}
	w.good = v
	return nil
}
