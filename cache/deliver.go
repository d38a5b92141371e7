package cache

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// everyKey stands for InvalidateAll. The empty key is never cached.
const everyKey = ""

// undelivered has the invalidations that the store has not confirmed. They are
// sent again until it does, or until the entries that they concern have expired.
type undelivered struct {
	since     map[string]time.Duration // by key; no two times are the same
	scheduled bool                     // a call of redeliver is due or running
}

// invalidate tells the store, and through it the other processes, of an invalidation.
func (r *remote[T]) invalidate(ctx context.Context, key string) {
	ctx = context.WithoutCancel(ctx)
	err := errStoreHung
	if !r.requests.reads.isHung() && !r.requests.writes.isHung() {
		err = r.deliver(ctx, key)
	}
	if err != nil {
		r.postpone(key)
		r.requests.report(ctx, "delete", err)
	}
}

func (r *remote[T]) deliver(ctx context.Context, key string) error {
	send := func(do step[T]) error { return r.requests.send(ctx, &r.requests.writes, do).err }
	switch {
	case r.versioned != nil && key == everyKey:
		return send(func(ctx context.Context, _ *request[T]) error { return r.versioned.DeleteAll(ctx) })
	case r.versioned != nil:
		return send(r.deletion(key))
	case key == everyKey:
		return send(r.marking(r.allMarker, allMarkerLife))
	}
	marked := send(r.marking(keyMarkerPrefix+key, max(r.cache.settings.Load().TTL, minKeyMarkerLife)))
	return cmp.Or(send(r.deletion(key)), marked)
}

func (r *remote[T]) postpone(key string) {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	u := &r.undelivered
	if len(u.since) >= r.cache.settings.Load().MaxEntries {
		key = everyKey
	}
	if u.since == nil || key == everyKey {
		u.since = make(map[string]time.Duration)
	}
	u.since[key] = r.invalidated.timestamp(r.cache.clock.Now())
	if !u.scheduled {
		u.scheduled = true
		time.AfterFunc(probeInterval, r.redeliver)
	}
}

func (r *remote[T]) isUndelivered(key string) bool {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	_, one := r.undelivered.since[key]
	_, all := r.undelivered.since[everyKey]
	return one || all
}

func (r *remote[T]) listUndelivered() (keys []string, all bool) {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	for key := range r.undelivered.since {
		if key == everyKey {
			all = true
		} else {
			keys = append(keys, key)
		}
	}
	return keys, all
}

// redeliver stops at the first failure. It takes the keys in a new order each
// time, so one that the store always refuses does not hold up the others.
func (r *remote[T]) redeliver() {
	c, u := r.cache, &r.undelivered
	c.mu.Lock()
	due := maps.Clone(u.since)
	c.mu.Unlock()

	delivered := make(map[string]time.Duration)
	for key, since := range due {
		if err := r.deliver(context.Background(), key); err != nil {
			break
		}
		delivered[key] = since
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.settings.Load()
	expired := c.clock.Now() - clock.Add(max(s.TTL, r.longestTTL), s.StaleIfError)
	maps.DeleteFunc(u.since, func(key string, since time.Duration) bool { return delivered[key] == since || since < expired })
	u.scheduled = len(u.since) > 0
	if u.scheduled {
		time.AfterFunc(probeInterval, r.redeliver)
	}
}
