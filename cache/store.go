package cache

import (
	"context"
	"time"
)

// Store is a cache shared between processes, such as Redis or memcached. Its
// methods are called concurrently. An error, a panic or a call slower than
// [Settings.StoreTimeout] counts as a miss.
//
// The cache also stores entries of its own there, with a zero Value and a key that
// begins with "%invalidated", to tell other processes of invalidations. A run reads
// those markers before it stores its result, and again afterwards, when it deletes the
// result if it was overtaken. That has limits, of which a [VersionedStore] has none:
//
//   - A miss costs four more reads, two of which the caller waits for, side by side.
//   - Markers are compared by wall clock. One for a key lasts for the TTL, but at least a minute.
//   - An overtaken result can be read until it is deleted, and InvalidateAll takes up to
//     a second to reach other processes.
//   - With a collapser, a later call can still join a run that another process has invalidated.
type Store[T any] interface {
	// Get returns the entry that Set was given, or false if there is none.
	Get(ctx context.Context, key string) (Entry[T], bool, error)
	// Set stores e, which is of no use after keep.
	Set(ctx context.Context, key string, e Entry[T], keep time.Duration) error
	// Delete removes key's entry. It is no error if there is none.
	Delete(ctx context.Context, key string) error
}

// VersionedStore is a [Store] that can refuse an outdated write. That makes
// invalidation exact, with fewer requests and without comparing clocks. The cache
// calls GetVersioned and SetVersioned in place of Get and Set.
type VersionedStore[T any] interface {
	Store[T]
	// GetVersioned is Get, and also returns key's version, whether or not it has an
	// entry. A version is not empty. It changes when Delete or DeleteAll is called
	// in any process, and never comes back. With an error it may be empty; if it is
	// not, the entry could not be read and may be replaced.
	GetVersioned(ctx context.Context, key string) (e Entry[T], found bool, version string, err error)
	// SetVersioned is Set, except that e is never returned if key's version has changed.
	SetVersioned(ctx context.Context, key, version string, e Entry[T], keep time.Duration) error
	// DeleteAll is Delete for every key.
	DeleteAll(ctx context.Context) error
}

// LocalStore is a [Store] that keeps copies of some entries in the process.
type LocalStore[T any] interface {
	Store[T]
	// GetLocal returns the copy of key's entry, if there is one. It is asked before
	// Get and has no time limit, so it must not block.
	GetLocal(key string) (Entry[T], bool)
}

// ClosableStore is a [VersionedStore] that sends the last invalidations when it is closed.
type ClosableStore interface {
	// TrackUndelivered is called once by each cache that uses the store. undelivered
	// returns the invalidations that the store has not confirmed: the keys for Delete,
	// and whether DeleteAll is due.
	TrackUndelivered(undelivered func() (keys []string, all bool))
}

// Entry is what a [Store] holds.
type Entry[T any] struct {
	// Value is the cached result.
	Value T
	// Stored is when the value was stored. Keep it to the nanosecond.
	Stored time.Time
	// TTL is what [Options.TTL] chose, or 0 if the entry follows [Settings.TTL].
	TTL time.Duration
}
