package cache

import (
	"context"
	"time"

	"github.com/resilient/resilient/internal/layers/caching"
)

// Store is a cache shared between processes, such as Redis or memcached. Its
// methods are called concurrently. An error, a panic or a call slower than
// [Settings.StoreTimeout] counts as a miss.
type Store[T any] interface {
	// Get returns the entry that Set was given, or false if there is none.
	Get(ctx context.Context, key string) (Entry[T], bool, error)
	// Set stores e, which is of no use after keep.
	Set(ctx context.Context, key string, e Entry[T], keep time.Duration) error
	// Delete removes key's entry. It is no error if there is none.
	Delete(ctx context.Context, key string) error
}

// Entry is what a [Store] holds.
type Entry[T any] struct {
	Value T
	// Stored is when the value was stored. Keep it to the nanosecond.
	Stored time.Time
	// TTL is what [Options.TTL] chose, or 0 if the entry follows [Settings.TTL].
	TTL time.Duration
}

func adaptStore[T any](s Store[T]) *caching.Store[T] {
	if s == nil {
		return nil
	}
	return &caching.Store[T]{
		Get: func(ctx context.Context, key string) (caching.Entry[T], bool, error) {
			e, found, err := s.Get(ctx, key)
			return caching.Entry[T](e), found, err
		},
		Set: func(ctx context.Context, key string, e caching.Entry[T], keep time.Duration) error {
			return s.Set(ctx, key, Entry[T](e), keep)
		},
		Delete: s.Delete,
	}
}
