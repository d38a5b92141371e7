package cache

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
)

// Options are the parts of a cache that do not change. All are optional.
type Options[T any] struct {
	// TTL says for how long a result is fresh: zero or less means that it is not
	// cached. usual is [Settings.TTL]; an entry for which it is returned follows
	// later changes of that setting.
	TTL func(value T, usual time.Duration) time.Duration
	// Size returns the bytes that a value holds, for [Settings.MaxBytes]. Strings
	// and byte slices need none.
	Size func(T) int
	// Store holds the entries in place of the LRU.
	Store Store[T]
	// Name keeps [Cache.InvalidateAll] from reaching the caches of other names in a Store
	// that is no [VersionedStore]. It does not keep their keys apart.
	Name string
	// OnStoreError is called for each operation on Store that failed or was too slow.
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

// New returns an empty cache. It refuses settings that would do nothing: those
// that are switched off, unless they are otherwise the defaults, and MaxBytes
// for values whose size it cannot tell.
func New[T any](s Settings, o Options[T]) (*Cache[T], error) {
	off := DefaultSettings()
	off.Enabled = false
	if err := errors.Join(check.Acts("cache", s.Enabled, s == off), s.Validate()); err != nil {
		return nil, err
	}
	if o.Size == nil {
		o.Size = lengthOf[T]()
	}
	if s.MaxBytes > 0 && o.Size == nil && o.Store == nil {
		return nil, errors.New("cache.max_bytes: the size of the values is not known: set Options.Size")
	}
	c := &Cache[T]{options: o, clock: clock.New()}
	if o.Store != nil {
		c.remote = newRemote(c)
	} else {
		c.memory = newMemory[T]()
	}
	return c, c.Configure(s)
}

// Configure changes the settings, for stored entries too.
func (c *Cache[T]) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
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
	return nil
}

// Do returns key's fresh value, or else calls fn and stores its success. If fn
// fails and ctx was not cancelled, a stale entry may answer. An empty key is
// never cached. [Cache.Get], [Cache.Begin] and [Cache.Stale] are its steps.
func (c *Cache[T]) Do(ctx context.Context, key string, fn func(context.Context) (T, error)) (T, error) {
	if key == "" {
		return fn(ctx)
	}
	value, _, version, ok := c.Get(ctx, key)
	if ok {
		return value, nil
	}
	fill := c.Begin(key, version)
	defer fill.End()
	value, err := fn(ctx)
	if err == nil {
		fill.Store(ctx, value)
	} else if !errors.Is(ctx.Err(), context.Canceled) {
		if stale, _, ok := c.Stale(ctx, key); ok {
			return stale, nil
		}
	}
	return value, err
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

// Invalidate removes key's entry, fresh or stale. A call of Do that is in flight
// for key does not store its result, in any process that shares the [Store]. If
// the store fails, OnStoreError is called; this cache ignores the entry all the
// same, and tells the store once it answers.
func (c *Cache[T]) Invalidate(ctx context.Context, key string) {
	c.mu.Lock()
	delete(c.fills, key)
	if c.remote == nil {
		c.memory.remove(key)
	} else {
		c.remote.invalidated.add(key, c.clock.Now())
	}
	c.mu.Unlock()
	if c.remote != nil && key != everyKey && !c.remote.isMarker(key) {
		c.remote.invalidate(ctx, key)
	}
}

// InvalidateAll is Invalidate for every key. It reaches the other processes that
// share the [Store] within a second.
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
