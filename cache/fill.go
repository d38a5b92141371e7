package cache

import (
	"context"
	"time"
)

// A Fill is the right to store a value that is being fetched. Invalidating its
// key cancels it, because the value may have been read before that.
type Fill[T any] struct {
	cache *Cache[T]
	key   string
	// The fills of one key that overlap are valid while cache.fills has the first.
	first *Fill[T]
	users int // of the first: how many have not ended

	// These let a Store's other processes cancel the fill.
	version string
	began   time.Duration
}

// Begin announces a fetch for key, for which [Cache.Get] gave version. Call
// [Fill.End] when it is over.
func (c *Cache[T]) Begin(key, version string) *Fill[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fills == nil {
		c.fills = make(map[string]*Fill[T])
	}
	f := &Fill[T]{cache: c, key: key, version: version, first: c.fills[key]}
	if f.first == nil {
		f.first, c.fills[key] = f, f
	}
	f.first.users++
	if c.remote != nil {
		f.began = c.remote.invalidated.timestamp(c.clock.Now())
	}
	return f
}

// Store stores the fetched value, unless the fill was cancelled. A value that is
// not to be cached removes the key's older entry, which it has outdated.
func (f *Fill[T]) Store(ctx context.Context, value T) {
	c := f.cache
	it := c.newItem(f.key, value)
	now := c.clock.Now()

	c.mu.Lock()
	s := c.settings.Load()
	valid := c.fills[f.key] == f.first && s.Enabled
	switch {
	case !valid:
	case c.remote == nil:
		c.memory.remove(f.key)
		if it != nil {
			it.stored = now
			c.memory.add(s, it)
		}
	case it != nil:
		it.stored = c.remote.invalidated.timestamp(now)
		c.remote.longestTTL = max(c.remote.longestTTL, it.ttl)
	}
	c.mu.Unlock()

	switch {
	case !valid || c.remote == nil || c.remote.isMarker(f.key):
	case it != nil:
		c.remote.set(ctx, f, &it.entry)
	case s.StaleIfError > 0: // otherwise the older entry has expired for good
		c.remote.delete(ctx, f.key)
	}
}

// newItem asks the user's functions about value. It returns nil if the value is
// not to be cached, or if one of them panics.
func (c *Cache[T]) newItem(key string, value T) (accepted *item[T]) {
	c.guard.Contain("a cache's TTL or Size function", func() {
		it := &item[T]{entry: entry[T]{value: value}, key: key, size: len(key)}
		if rule := c.options.TTL; rule != nil {
			usual := c.settings.Load().TTL
			ttl := rule(value, usual)
			if ttl <= 0 {
				return
			}
			if ttl != usual {
				it.ttl = ttl
			}
		}
		if size := c.options.Size; size != nil && c.remote == nil {
			it.size += max(size(value), 0)
		}
		accepted = it
	})
	return accepted
}

// End gives the fill up.
func (f *Fill[T]) End() {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	f.first.users--
	if f.first.users == 0 && c.fills[f.key] == f.first {
		delete(c.fills, f.key)
	}
}
