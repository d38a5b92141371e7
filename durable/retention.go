package durable

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

const prunePage = 4096

// pruneLoop deletes old finished jobs: each minute, and sooner when this process
// has finished a tenth of what is kept. It leaves unknown kinds to those who know
// how long to keep them.
func (q *Queue) pruneLoop() {
	every, enough := min(q.options.KeepFor/2, time.Minute), int64(max(q.options.KeepCount/10, 1))
	var last time.Time
	for ok := true; ok; ok = clock.Sleep(q.ctx, sweepEvery) == nil {
		if time.Since(last) < every && q.finished.Load() < enough {
			continue
		}
		last = time.Now()
		q.finished.Store(0)
		for _, k := range q.kinds() {
			if err := q.prune(q.ctx, k.Name()+finishedSection); err != nil && q.ctx.Err() == nil {
				q.events.storeFailed(err)
			}
		}
	}
}

func (q *Queue) prune(ctx context.Context, prefix string) error {
	expiry := prefix + stamp(now().Add(-q.options.KeepFor))
	for keys, err := range q.store.pages(ctx, prefix, beyond(prefix), prunePage) {
		if err != nil {
			return err
		}
		// Counted for each page, so that two processes at it never delete too many.
		newer, err := query(ctx, q.store, func(ctx context.Context) (int, error) {
			return q.store.Count(ctx, after(keys[len(keys)-1]), beyond(prefix))
		})
		if err != nil {
			return err
		}
		expired, _ := slices.BinarySearch(keys, expiry)
		n := min(max(expired, len(keys)+newer-q.options.KeepCount), len(keys))
		problems := each(q.events.withoutIgnored(keys[:n]), func(_ int, key string) error { return q.forget(ctx, key) })
		if err := cmp.Or(problems...); err != nil || n < len(keys) {
			return err
		}
	}
	return nil
}

func (q *Queue) forget(ctx context.Context, key string) error {
	r, err := q.readKey(ctx, key)
	if r == nil {
		return err
	}
	return q.store.remove(ctx, r)
}
