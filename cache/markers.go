package cache

import (
	"context"
	"strings"
	"time"
)

// A store with only Get, Set and Delete cannot refuse an outdated write. So an
// invalidation first sets a marker, an entry with a zero value whose Stored is
// the time of the invalidation, and then deletes. A fill reads the markers before
// its Set and again after it. Either the second reading finds the marker and the
// fill deletes what it wrote, or the invalidation's Delete comes after the Set.

const (
	// No command's key begins like this, because its name is path-escaped.
	markerPrefix    = "%invalidated"
	keyMarkerPrefix = markerPrefix + "/"
	allMarkerPrefix = markerPrefix + "-all/"

	// A key's marker must outlast the runs in flight, and the other marker every
	// entry. Memcached takes more than 30 days for a date.
	minKeyMarkerLife = time.Minute
	allMarkerLife    = 29 * 24 * time.Hour

	// allMarkerAge is for how long hits rely on one reading of the marker for all keys.
	allMarkerAge = 900 * time.Millisecond
)

// isMarker reports whether key is among the cache's own, which no caller may read, write or delete.
func (r *remote[T]) isMarker(key string) bool {
	return r.versioned == nil && strings.HasPrefix(key, markerPrefix)
}

func (r *remote[T]) marking(marker string, keep time.Duration) step[T] {
	return func(ctx context.Context, _ *request[T]) error {
		r.cache.mu.Lock()
		now := r.invalidated.timestamp(r.cache.clock.Now())
		r.cache.mu.Unlock()
		return r.store.Set(ctx, marker, Entry[T]{Stored: r.anchor().Time(now)}, keep)
	}
}

// readMarker returns a marker's time, which is long ago if there is none.
func (r *remote[T]) readMarker(ctx context.Context, marker string) (at time.Duration, ok bool) {
	answer, ok := r.read(ctx, marker)
	if !ok || !answer.found || answer.entry.Stored.IsZero() {
		return longAgo, ok
	}
	return r.anchor().Reading(answer.entry.Stored), true
}

// readAllMarker also makes this process ignore the entries from before the marker.
func (r *remote[T]) readAllMarker(ctx context.Context) (at time.Duration, ok bool) {
	asked := r.cache.clock.Now()
	at, ok = r.readMarker(ctx, r.allMarker)
	if ok {
		r.cache.mu.Lock()
		r.invalidated.addAllUntil(at)
		r.cache.mu.Unlock()
		r.allMarkerRead.Store(int64(asked))
	}
	return at, ok
}

// knowsAllMarker reads the marker for all keys unless that was done a moment ago.
func (r *remote[T]) knowsAllMarker(ctx context.Context) bool {
	if r.versioned != nil || time.Duration(r.allMarkerRead.Load()) > r.cache.clock.Now()-allMarkerAge {
		return true
	}
	_, ok := r.readAllMarker(ctx)
	return ok
}

// mayBeMarked reports whether key has been invalidated since a time, or the store did not say.
func (r *remote[T]) mayBeMarked(ctx context.Context, key string, since time.Duration) bool {
	all := make(chan bool, 1)
	go func() {
		defer close(all) // an OnStoreError may end the goroutine
		at, ok := r.readAllMarker(ctx)
		all <- ok && at < since
	}()
	at, ok := r.readMarker(ctx, keyMarkerPrefix+key)
	return !<-all || !ok || at >= since
}

// undoIfOvertaken deletes the entry that f has set, if an invalidation came between
// its reading of the markers and its Set.
func (r *remote[T]) undoIfOvertaken(ctx context.Context, f *Fill[T], e *entry[T]) {
	if !r.isValid(f.key, e) || r.mayBeMarked(ctx, f.key, f.began) {
		r.requests.send(ctx, &r.requests.writes, r.deletion(f.key))
	}
}
