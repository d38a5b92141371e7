// Package caching is the mechanism of the cache layer. Commands use it step by
// step, and package cache wraps it for use alone.
package caching

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
)

// Settings is cache.Settings, which documents and validates it.
type Settings struct {
	Enabled      bool
	TTL          time.Duration
	MaxEntries   int
	StaleIfError time.Duration
	StoreTimeout time.Duration
}

// Options are the parts of a cache that do not change. All are optional.
type Options[T any] struct {
	// Store holds the entries in place of the LRU.
	Store *Store[T]
	// OnStoreError hears of each operation on Store that failed or was too slow.
	OnStoreError func(context.Context, error)
}

// Cache holds values of type T by key. It is safe for concurrent use.
type Cache[T any] struct {
	settings atomic.Pointer[Settings]
	clock    *clock.Clock
	guard    guard.Guard
	remote   *remote[T] // nil without a Store

	mu      sync.Mutex
	entries *simplelru.LRU[string, entry[T]] // with a Store: when each key was invalidated
	fills   map[string]*Fill[T]
}

type entry[T any] struct {
	value T
	at    time.Duration
}

// New returns an empty cache.
func New[T any](s Settings, o Options[T]) *Cache[T] {
	c := &Cache[T]{clock: clock.New()}
	c.entries, _ = simplelru.NewLRU[string, entry[T]](1, nil) // fails only for a size below 1
	if o.Store != nil {
		c.remote = newRemote(c, o)
	}
	c.Configure(s)
	return c
}

// Configure changes the settings, for stored entries too.
func (c *Cache[T]) Configure(s Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings.Store(&s)
	c.entries.Resize(s.MaxEntries)
	if !s.Enabled {
		c.clear()
	}
}

// Get returns the value for key and its age, if it is fresh.
func (c *Cache[T]) Get(ctx context.Context, key string) (value T, age time.Duration, ok bool) {
	s := c.settings.Load()
	return c.lookup(ctx, s, key, s.TTL)
}

// Stale is Get for a call that failed: it accepts an entry up to StaleIfError
// past its TTL, and nothing if that setting is off.
func (c *Cache[T]) Stale(ctx context.Context, key string) (value T, age time.Duration, ok bool) {
	s := c.settings.Load()
	if s.StaleIfError == 0 {
		return value, 0, false
	}
	return c.lookup(context.WithoutCancel(ctx), s, key, clock.Add(s.TTL, s.StaleIfError))
}

func (c *Cache[T]) lookup(ctx context.Context, s *Settings, key string, maxAge time.Duration) (none T, age time.Duration, ok bool) {
	var e entry[T]
	if c.remote == nil {
		c.mu.Lock()
		e, ok = c.entries.Get(key)
		c.mu.Unlock()
	} else if s.Enabled {
		e, ok = c.remote.get(ctx, key)
	}
	if !ok {
		return none, 0, false
	}
	if age = max(c.clock.Now()-e.at, 0); age >= maxAge {
		return none, 0, false
	}
	return e.value, age, true
}

// A Fill is the right to store a value that is being fetched. It lapses when
// its key is invalidated, because the value may be from before that.
type Fill[T any] struct {
	cache *Cache[T]
	key   string
	users int // fetches of one key share a Fill; it is valid while cache.fills has it
}

// Begin announces a fetch for key. Call [Fill.End] when it is over.
func (c *Cache[T]) Begin(key string) *Fill[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.fills[key]
	if f == nil {
		if f = (&Fill[T]{cache: c, key: key}); c.fills == nil {
			c.fills = make(map[string]*Fill[T])
		}
		c.fills[key] = f
	}
	f.users++
	return f
}

// Store stores the fetched value, unless the fill has lapsed.
func (f *Fill[T]) Store(ctx context.Context, value T) {
	c := f.cache
	e := entry[T]{value: value, at: c.clock.Now()}
	c.mu.Lock()
	valid := c.fills[f.key] == f && c.settings.Load().Enabled
	if valid && c.remote == nil {
		c.entries.Add(f.key, e)
	} else if valid {
		e.at = c.remote.stamp()
	}
	c.mu.Unlock()
	if valid && c.remote != nil {
		c.remote.set(ctx, f.key, e)
	}
}

// End gives the fill up.
func (f *Fill[T]) End() {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.users--; f.users == 0 && c.fills[f.key] == f {
		delete(c.fills, f.key)
	}
}

// Invalidate removes key's entry, fresh or stale, and lets its fills lapse. If
// a [Store] fails to delete it, OnStoreError hears of that, and this cache
// ignores the entry all the same.
func (c *Cache[T]) Invalidate(ctx context.Context, key string) {
	c.mu.Lock()
	delete(c.fills, key)
	if c.remote == nil {
		c.entries.Remove(key)
	} else {
		c.remote.bury(key)
	}
	c.mu.Unlock()
	if c.remote != nil {
		c.remote.delete(ctx, key)
	}
}

// InvalidateAll is Invalidate for every key. A [Store] keeps its entries for
// other processes, but this cache ignores those stored until now.
func (c *Cache[T]) InvalidateAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clear()
}

func (c *Cache[T]) clear() {
	c.entries.Purge()
	c.fills = nil
	if c.remote != nil {
		c.remote.horizon = c.remote.stamp()
	}
}
