package durable

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

const (
	sweepEvery = 500 * time.Millisecond
	sweepPage  = 1024
)

// sweepLoop repeats the sweep, so no failure of the store can strand a job.
func (q *Queue) sweepLoop() {
	for ok := true; ok; ok = clock.Sleep(q.ctx, sweepEvery) == nil {
		if s := q.liveSession(); s != nil {
			q.sweep(q.ctx, s, q.working() != nil)
		}
	}
}

// sweep compares the owned jobs in the store with the holders of this process. It
// tells holders that their job was canceled or taken over, hands back jobs of s
// that have no holder and, if it is to look at others too, frees those of ended sessions.
func (q *Queue) sweep(ctx context.Context, s *session, others bool) {
	for _, k := range q.kinds() {
		if err := q.sweepKind(ctx, s, k, others); err != nil && ctx.Err() == nil {
			q.events.storeFailed(err)
		}
	}
}

func (q *Queue) sweepKind(ctx context.Context, s *session, k handler, others bool) error {
	prefix := k.Name() + ownedSection
	if !others {
		prefix += s.id + "/"
	}
	unseen := q.owned(k, s)
	for keys, err := range q.store.pages(ctx, prefix, beyond(prefix), sweepPage) {
		if err != nil {
			return err
		}
		// Asked after the scan, so that an owner it leaves out has ended rather than not begun.
		sessions := sync.OnceValues(func() ([]string, error) { return query(ctx, q.store, q.store.Sessions) })
		var stranded []string
		for _, key := range q.events.withoutIgnored(keys) {
			owner, id := splitKey(key)
			if owner != s.id {
				live, err := sessions()
				if err != nil {
					return err
				}
				if slices.Contains(live, owner) {
					continue
				}
			} else if _, held := unseen[id]; held {
				delete(unseen, id)
				continue
			}
			stranded = append(stranded, key)
		}
		each(stranded, func(_ int, key string) { q.free(ctx, s, k, key) })
	}
	for id, r := range unseen {
		if h := q.holderOf(id); h != nil && h.latest.Load() == r {
			h.outdate(r)
		}
	}
	return nil
}

// owned returns, by id, the jobs of a kind that holders believe s to own.
func (q *Queue) owned(k handler, s *session) map[string]*record {
	q.mu.Lock()
	defer q.mu.Unlock()
	owned := map[string]*record{}
	for id, h := range q.holders {
		if r := h.latest.Load(); r != nil && r.Owner == s.id && h.kind == k {
			owned[id] = r
		}
	}
	return owned
}

// free makes a stranded job wait for a worker again.
func (q *Queue) free(ctx context.Context, s *session, k handler, key string) {
	_, id := splitKey(key)
	h := q.hold(k, id)
	if h == nil {
		return
	}
	defer h.release()
	if !h.load(ctx, key) {
		return
	}
	if _, err := h.adopt(ctx, s, ""); err != nil && !errors.Is(err, ErrUnreadable) {
		q.events.storeFailed(err)
	}
}

// readKey reads the job that an index key names, for work that has no caller to
// tell of an error.
func (q *Queue) readKey(ctx context.Context, key string) (*record, error) {
	_, id := splitKey(key)
	r, err := q.store.read(ctx, id)
	if errors.Is(err, ErrUnreadable) {
		q.events.unreadable(key, err)
	} else if err != nil && ctx.Err() == nil {
		q.events.storeFailed(err)
	}
	return r, err
}

// each calls fn for the items, a batch of them at once, so that their requests are grouped.
func each(items []string, fn func(int, string)) {
	for first := 0; first < len(items); first += maxBatch {
		var calls sync.WaitGroup
		for i := first; i < min(first+maxBatch, len(items)); i++ {
			calls.Go(func() { fn(i, items[i]) })
		}
		calls.Wait()
	}
}
