package cache

import (
	"context"
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/layers/caching"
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
	// OnStoreError is called for each operation on Store that failed or was too slow.
	OnStoreError func(context.Context, error)
}

// Cache holds values of type T by key. It is safe for concurrent use.
type Cache[T any] caching.Cache[T]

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
	c := caching.New(caching.Settings(s), caching.Options[T]{TTL: o.TTL, Size: o.Size, Store: adaptStore(o.Store), OnStoreError: o.OnStoreError})
	return (*Cache[T])(c), nil
}

func (c *Cache[T]) inner() *caching.Cache[T] { return (*caching.Cache[T])(c) }

// Configure changes the settings, for stored entries too.
func (c *Cache[T]) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	c.inner().Configure(caching.Settings(s))
	return nil
}

// Do returns key's fresh value, or else calls fn and stores its success. If fn
// fails and ctx was not cancelled, a stale entry may answer. An empty key is
// never cached.
func (c *Cache[T]) Do(ctx context.Context, key string, fn func(context.Context) (T, error)) (T, error) {
	if key == "" {
		return fn(ctx)
	}
	value, _, version, ok := c.inner().Get(ctx, key)
	if ok {
		return value, nil
	}
	fill := c.inner().Begin(key, version)
	defer fill.End()
	value, err := fn(ctx)
	if err == nil {
		fill.Store(ctx, value)
	} else if !errors.Is(ctx.Err(), context.Canceled) {
		if stale, _, ok := c.inner().Stale(ctx, key); ok {
			return stale, nil
		}
	}
	return value, err
}

// Invalidate removes key's entry, fresh or stale. A call of Do that is in flight
// for key does not store its result, in any process that shares the [Store]. If
// the store fails, OnStoreError is called; this cache ignores the entry all the
// same, and tells the store once it answers.
func (c *Cache[T]) Invalidate(ctx context.Context, key string) { c.inner().Invalidate(ctx, key) }

// InvalidateAll is Invalidate for every key. It reaches the other processes that
// share the [Store] within a second.
func (c *Cache[T]) InvalidateAll() { c.inner().InvalidateAll() }
