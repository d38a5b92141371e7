package durable

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/internal/clock"
)

// Pruning starts with one page of keys. While it is behind, it doubles the pages
// that it takes at once, and deletes them side by side. Otherwise it could not keep
// up with many callers, and each count of what is left would take longer.
const (
	prunePage     = 4096
	maxPrunePages = 4
)

var finishedSections = []string{canceledSection, succeededSection, failedSection, format1FinishedSection}

// pruner deletes old finished jobs. It leaves the kinds that are not registered here
// alone, since their limits are not known.
type pruner struct {
	store   *storage
	kinds   *kindSet
	options Options
	// deleted holds by kind how far the last round got. Starting from there spares the
	// store a walk over what it has deleted and not yet cleaned up.
	deleted map[string]string
}

// loop prunes each minute, and sooner when this process has finished a tenth of
// what is kept. It also runs the migration.
func (p *pruner) loop(ctx context.Context) {
	every, enough := min(p.options.KeepFor/2, time.Minute), int64(max(p.options.KeepCount/10, 1))
	migration, migrating := migration{store: p.store, kinds: p.kinds, cursors: map[string]string{}}, false
	var last time.Time
	for ok := true; ok; ok = clock.Sleep(ctx, sweepEvery) == nil {
		due := time.Since(last) >= every
		if due {
			last, migrating, p.deleted = time.Now(), true, map[string]string{}
		}
		for _, k := range p.kinds.all() {
			if finished := &k.state().finished; due || finished.Load() >= enough {
				finished.Store(0)
				p.store.events.backgroundFailure(ctx, p.prune(ctx, k.Name()))
			}
		}
		if migrating {
			more, err := migration.step(ctx)
			p.store.events.backgroundFailure(ctx, err)
			migrating = more
		}
	}
}

// prune deletes the oldest finished jobs of a kind.
func (p *pruner) prune(ctx context.Context, kind string) error {
	expiry := sortableTime(now().Add(-p.options.KeepFor))
	for pages := 1; ; pages = min(2*pages, maxPrunePages) {
		keys, newer, err := p.oldestFinished(ctx, kind, p.deleted[kind], pages*prunePage)
		if err != nil || len(keys) == 0 {
			return err
		}
		expired := sort.Search(len(keys), func(i int) bool { return finishOrder(keys[i]) >= expiry })
		n := min(max(expired, len(keys)+newer-p.options.KeepCount), len(keys))
		if n == 0 {
			return nil
		}
		next := after(finishOrder(keys[n-1]))
		if err := p.deleteJobs(ctx, p.store.events.withoutIgnored(keys[:n])); err != nil {
			return err
		}
		if p.deleted[kind] = next; n < len(keys) || newer == 0 {
			return nil
		}
	}
}

// oldestFinished returns up to limit keys of a kind's finished jobs, oldest
// first, and how many follow them. It counts those each time and after reading
// the keys, so that two processes that prune at once never delete too many.
func (p *pruner) oldestFinished(ctx context.Context, kind, from string, limit int) (keys []string, newer int, err error) {
	var inUse []string
	for _, section := range finishedSections {
		page, err := p.store.scan(ctx, kind+section+from, prefixEnd(kind+section), limit)
		if err != nil {
			return nil, 0, err
		}
		if len(page) > 0 {
			keys, inUse = append(keys, page...), append(inUse, kind+section)
		}
	}
	slices.SortFunc(keys, func(a, b string) int { return cmp.Compare(finishOrder(a), finishOrder(b)) })
	if len(keys) < limit {
		return keys, 0, nil
	}
	keys = keys[:limit]
	for _, prefix := range inUse {
		n, err := query(ctx, p.store, func(ctx context.Context) (int, error) {
			return p.store.Count(ctx, prefix+after(finishOrder(keys[limit-1])), prefixEnd(prefix))
		})
		if err != nil {
			return nil, 0, err
		}
		newer += n
	}
	return keys, newer, nil
}

// finishOrder returns the time and id in the key of a finished job.
func finishOrder(key string) string { return key[len(Section(key)):] }

func (p *pruner) deleteJobs(ctx context.Context, keys []string) error {
	var group errgroup.Group
	for page := range slices.Chunk(keys, prunePage) {
		group.Go(func() error { return p.deletePage(ctx, page) })
	}
	return group.Wait()
}

func (p *pruner) deletePage(ctx context.Context, keys []string) error {
	deleter, ok := p.store.Store.(KeyDeleter)
	if !ok {
		return firstError(len(keys), func(i int) error { return p.deleteJob(ctx, keys[i]) })
	}
	_, err := callStore(ctx, p.store.guard, &p.store.writes, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, deleter.DeleteKeys(ctx, keys)
	})
	return err // the next round tries again
}

func (p *pruner) deleteJob(ctx context.Context, key string) error {
	r, err := p.store.readKey(ctx, key)
	if r == nil {
		return err
	}
	return p.store.remove(ctx, r)
}
