package fleetconfig

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/clock"
)

// retryEvery is the time to wait after a failure.
const retryEvery = 250 * time.Millisecond

// Watch applies the document to target as that of source, and returns. Until ctx
// ends it applies each later change. What it cannot read or apply goes to target's
// Reject, once, and the last good settings stay.
//
// An outage at the start is no error: it is rejected and logged, and the document is
// applied when the store is back. If the document is broken or the store refuses
// to give it, Watch returns an error and watches nothing.
func Watch(ctx context.Context, s Store, source config.Source, target config.Target) error {
	w := &watcher{store: s, source: source, target: target}
	v, err := s.Read(ctx)
	switch {
	case err == nil:
		w.judged = v
		if err := w.apply(v); err != nil {
			return err
		}
	case ctx.Err() != nil || !s.IsOutage(err):
		return err
	default:
		slog.WarnContext(ctx, "resilient: starting without the fleet's settings, which will apply once they can be read", "error", err)
		w.rejectRead(err)
	}
	go w.follow(ctx)
	return nil
}

// watcher gives a target each version of a document.
type watcher struct {
	store  Store
	source config.Source
	target config.Target
	judged Version // the last one that was applied or rejected
	good   Version // the last one that was applied
	// Of the reads that have failed since the last one that did not, rejected says
	// whether one was told of, and refused whether that was more than an outage.
	rejected, refused bool
}

func (w *watcher) follow(ctx context.Context) {
	for {
		if !w.rejected {
			w.store.AwaitChange(ctx, w.judged)
		}
		v := w.readUntilAnswered(ctx)
		if ctx.Err() != nil {
			return
		}
		if err := w.judge(ctx, v); err != nil {
			w.target.Reject(err)
		}
	}
}

// readUntilAnswered reads the document, or tries until ctx ends.
func (w *watcher) readUntilAnswered(ctx context.Context) Version {
	for failures := 1; ; failures++ {
		v, err := w.store.Read(ctx)
		if err == nil {
			w.rejected, w.refused = false, false
			return v
		}
		if err := clock.Sleep(ctx, retryEvery); err != nil {
			return v
		}
		if failures > 1 { // an election can cause one
			w.rejectRead(err)
		}
	}
}

// rejectRead tells of an outage once, and once more if the store comes back and refuses.
func (w *watcher) rejectRead(err error) {
	refused := !w.store.IsOutage(err)
	if !w.rejected || refused && !w.refused {
		w.rejected, w.refused = true, refused
		w.target.Reject(fmt.Errorf("%v cannot be read: %w", w.store, err))
	}
}

func (w *watcher) judge(ctx context.Context, v Version) error {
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

func (w *watcher) apply(v Version) error {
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
