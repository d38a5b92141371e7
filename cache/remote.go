package cache

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// remote keeps a cache's entries in a Store. Invalidations hold across processes
// through the store's versions if it has them, and otherwise through markers.
type remote[T any] struct {
	cache     *Cache[T]
	store     Store[T]
	versioned VersionedStore[T] // the store, if it has versions
	local     LocalStore[T]     // the store, if it has copies in this process
	requests  requests[T]

	allMarker     string       // the key of the marker for InvalidateAll
	allMarkerRead atomic.Int64 // when it was last read

	// These are under the cache's lock.
	invalidated *invalidations
	undelivered undelivered
	longestTTL  time.Duration // of the entries seen that have their own
}

func newRemote[T any](c *Cache[T]) *remote[T] {
	r := &remote[T]{cache: c, store: c.options.Store, invalidated: newInvalidations(), allMarker: allMarkerPrefix + c.options.Name}
	r.versioned, _ = r.store.(VersionedStore[T])
	r.local, _ = r.store.(LocalStore[T])
	r.allMarkerRead.Store(int64(longAgo))
	r.requests.init(c)
	if closable, ok := r.store.(ClosableStore); ok {
		closable.TrackUndelivered(r.listUndelivered)
	}
	return r
}

func (r *remote[T]) anchor() *clock.Anchor { return r.cache.clock.Anchor(r.cache.clock.Now()) }

// getLocal returns the store's copy in this process, if it has one.
func (r *remote[T]) getLocal(key string, now time.Duration) (entry[T], bool) {
	if r.local == nil || r.isMarker(key) {
		return entry[T]{}, false
	}
	var e Entry[T]
	var found bool
	r.cache.guard.Contain("a cache store", func() { e, found = r.local.GetLocal(key) })
	if !found {
		return entry[T]{}, false
	}
	return r.accept(key, &e, r.cache.clock.Anchor(now))
}

// get asks the store for key's entry. The version is for set, and may come without an entry.
func (r *remote[T]) get(ctx context.Context, key string) (_ entry[T], version string, found bool) {
	// Until the store has heard of an invalidation, the key's version is still
	// that of the runs which it cancelled.
	if r.versioned != nil && r.isUndelivered(key) || r.isMarker(key) {
		return entry[T]{}, "", false
	}
	answer, ok := r.read(ctx, key)
	if !ok || !answer.found || !r.knowsAllMarker(ctx) {
		return entry[T]{}, answer.version, false
	}
	e, found := r.accept(key, &answer.entry, r.anchor())
	return e, answer.version, found
}

func (r *remote[T]) read(ctx context.Context, key string) (request[T], bool) {
	return r.requests.run(ctx, &r.requests.reads, "get", func(ctx context.Context, q *request[T]) (err error) {
		if r.versioned != nil {
			q.entry, q.found, q.version, err = r.versioned.GetVersioned(ctx, key)
		} else {
			q.entry, q.found, err = r.store.Get(ctx, key)
		}
		return err
	})
}

// accept converts an entry of the store, unless this process knows it to be invalid.
func (r *remote[T]) accept(key string, e *Entry[T], anchor *clock.Anchor) (entry[T], bool) {
	if e.Stored.IsZero() {
		return entry[T]{}, false
	}
	accepted := entry[T]{value: e.Value, stored: anchor.Reading(e.Stored), ttl: max(e.TTL, 0)}
	return accepted, r.isValid(key, &accepted)
}

func (r *remote[T]) isValid(key string, e *entry[T]) bool {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	r.longestTTL = max(r.longestTTL, e.ttl)
	return !r.invalidated.covers(key, e.stored)
}

// set stores what a fill fetched, unless any process has invalidated its key since it began.
func (r *remote[T]) set(ctx context.Context, f *Fill[T], e *entry[T]) {
	ctx = context.WithoutCancel(ctx)
	switch {
	case r.requests.reads.isHung():
		return
	case r.versioned != nil && f.version == "":
		return
	case r.versioned == nil && r.mayBeMarked(ctx, f.key, f.began):
		return
	}
	s := r.cache.settings.Load()
	keep := clock.Add(cmp.Or(e.ttl, s.TTL), s.StaleIfError)
	stored := Entry[T]{Value: e.value, Stored: r.anchor().Time(e.stored), TTL: e.ttl}
	r.requests.run(ctx, &r.requests.writes, "set", func(limited context.Context, _ *request[T]) error {
		if r.versioned != nil {
			return r.versioned.SetVersioned(limited, f.key, f.version, stored, keep)
		}
		err := r.store.Set(limited, f.key, stored, keep)
		go r.undoIfOvertaken(ctx, f, e)
		return err
	})
}

// delete removes an entry that a newer result has outdated.
func (r *remote[T]) delete(ctx context.Context, key string) {
	r.requests.run(context.WithoutCancel(ctx), &r.requests.writes, "delete", r.deletion(key))
}

func (r *remote[T]) deletion(key string) step[T] {
	return func(ctx context.Context, _ *request[T]) error { return r.store.Delete(ctx, key) }
}
