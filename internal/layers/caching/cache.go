// Package caching is the mechanism of the cache layer. Commands use it step by
// step, and package cache wraps it for use alone.
package caching

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
)

// Settings is cache.Settings, which documents and validates it.
type Settings struct {
	Enabled      bool
	TTL          time.Duration
	MaxEntries   int
	MaxBytes     int
	StaleIfError time.Duration
	StoreTimeout time.Duration
}

// Options is cache.Options, which documents it.
type Options[T any] struct {
	TTL          func(value T, usual time.Duration) time.Duration
	Size         func(T) int
	Store        *Store[T]
	OnStoreError func(context.Context, error)
}

// Cache holds values of type T by key. It is safe for concurrent use.
type Cache[T any] struct {
	settings atomic.Pointer[Settings]
	options  Options[T]
	clock    *clock.Clock
	guard    guard.Guard

	mu     sync.Mutex
	memory *memory[T] // nil with a Store
	remote *remote[T] // nil without one
	fills  map[string]*Fill[T]
}

type entry[T any] struct {
	value  T
	stored time.Duration // on the cache's clock
	ttl    time.Duration // 0 if it follows the setting
}

// New returns an empty cache. The settings must be valid.
func New[T any](s Settings, o Options[T]) *Cache[T] {
	c := &Cache[T]{options: o, clock: clock.New()}
	if o.Store != nil {
		c.remote = newRemote(c)
	} else {
		c.memory = newMemory[T]()
	}
	c.Configure(s)
	return c
}

// Configure changes the settings, for stored entries too. They must be valid.
func (c *Cache[T]) Configure(s Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings.Store(&s)
	if c.remote != nil {
		c.remote.invalidated.resize(s.MaxEntries)
	} else {
		c.memory.resize(&s)
	}
	if !s.Enabled {
		c.clear()
	}
}

// Get returns the value for key and its age, if it is fresh. If it is not, version
// is for [Cache.Begin]. It is empty unless the [Store] has versions.
func (c *Cache[T]) Get(ctx context.Context, key string) (value T, age time.Duration, version string, ok bool) {
	return c.lookup(ctx, c.settings.Load(), key, 0)
}

// Stale is Get for a call that failed: it accepts an entry up to StaleIfError
// past its TTL, and nothing if that setting is off.
func (c *Cache[T]) Stale(ctx context.Context, key string) (value T, age time.Duration, ok bool) {
	if s := c.settings.Load(); s.StaleIfError > 0 {
		value, age, _, ok = c.lookup(context.WithoutCancel(ctx), s, key, s.StaleIfError)
	}
	return value, age, ok
}

// lookup accepts an entry up to overdue past its TTL.
func (c *Cache[T]) lookup(ctx context.Context, s *Settings, key string, overdue time.Duration) (none T, age time.Duration, version string, ok bool) {
	var e *entry[T]
	now := c.clock.Now()
	if c.remote == nil {
		c.mu.Lock()
		c.memory.removeExpired(c.settings.Load(), now)
		e = c.memory.get(key)
		c.mu.Unlock()
	} else if s.Enabled {
		shared, found := c.remote.getLocal(key, now)
		if !found || !shared.answers(s, now, overdue) {
			shared, version, found = c.remote.get(ctx, key)
			now = c.clock.Now()
		}
		if found {
			e = &shared
		}
	}
	if e == nil || !e.answers(s, now, overdue) {
		return none, 0, version, false
	}
	return e.value, max(now-e.stored, 0), "", true
}

func (e *entry[T]) answers(s *Settings, now, overdue time.Duration) bool {
	return now-e.stored < clock.Add(cmp.Or(e.ttl, s.TTL), overdue)
}

// Invalidate removes key's entry, fresh or stale, and cancels its fills, in every
// process that shares the [Store]. If the store fails, this cache ignores the
// entry all the same, and tells the store later.
func (c *Cache[T]) Invalidate(ctx context.Context, key string) {
	c.mu.Lock()
	delete(c.fills, key)
	if c.remote == nil {
		c.memory.remove(key)
	} else {
		c.remote.invalidated.add(key, c.clock.Now())
	}
	c.mu.Unlock()
	if c.remote != nil && key != everyKey {
		c.remote.invalidate(ctx, key)
	}
}

// InvalidateAll is Invalidate for every key.
func (c *Cache[T]) InvalidateAll() {
	c.Clear()
	if c.remote != nil {
		c.remote.invalidate(context.Background(), everyKey)
	}
}

// Clear is InvalidateAll for this process only.
func (c *Cache[T]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clear()
}

func (c *Cache[T]) clear() {
	c.fills = nil
	if c.remote == nil {
		c.memory.clear()
	} else {
		c.remote.invalidated.addAll(c.clock.Now())
	}
}
