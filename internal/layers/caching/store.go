package caching

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/guard"
)

// Store is a cache.Store in the terms of this package.
type Store[T any] struct {
	Get    func(ctx context.Context, key string) (Entry[T], bool, error)
	Set    func(ctx context.Context, key string, e Entry[T], keep time.Duration) error
	Delete func(ctx context.Context, key string) error
}

// Entry is cache.Entry.
type Entry[T any] struct {
	Value  T
	Stored time.Time
}

// maxAbandoned bounds the goroutines that a hung store can hold.
const maxAbandoned = 256

var errStoreHung = errors.New("too many earlier operations have not returned")

// remote runs a Store's operations under a time limit. Since a Delete can fail,
// or be overtaken by a slow Set, it also remembers when keys were invalidated
// here, and ignores entries from before that.
type remote[T any] struct {
	cache     *Cache[T]
	options   Options[T]
	runner    attempt.Runner[operation[T]]
	abandoned atomic.Int64

	// Under the cache's lock:
	last    time.Duration // the latest stamp
	horizon time.Duration // entries stored until then are ignored
}

type operation[T any] struct {
	do    func(context.Context, *operation[T]) error
	entry Entry[T]
	found bool
	err   error
}

func newRemote[T any](c *Cache[T], o Options[T]) *remote[T] {
	r := &remote[T]{cache: c, options: o, horizon: math.MinInt64}
	r.runner.Clock = c.clock
	r.runner.Late = func(*operation[T]) { r.abandoned.Add(-1) }
	r.runner.Work = func(op *operation[T], ctx *attempt.Context) {
		c.guard.Run("a cache store", func() { op.err = op.do(ctx, op) }, func(e *guard.PanicError) {
			if e != nil {
				op.err = e
			}
		})
	}
	return r
}

// stamp returns the time, made later than any stamp before.
func (r *remote[T]) stamp() time.Duration {
	r.last = max(r.cache.clock.Now(), r.last+1)
	return r.last
}

// bury notes that key is invalid as of now. A note that no longer fits moves
// the horizon, which errs on the side of a miss.
func (r *remote[T]) bury(key string) {
	notes := r.cache.entries
	if notes.Len() >= r.cache.settings.Load().MaxEntries && !notes.Contains(key) {
		_, oldest, _ := notes.RemoveOldest()
		r.horizon = max(r.horizon, oldest.at)
	}
	notes.Add(key, entry[T]{at: r.stamp()})
}

func (r *remote[T]) buried(key string, at time.Duration) bool {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	note, ok := r.cache.entries.Peek(key)
	return at <= r.horizon || ok && at <= note.at
}

func (r *remote[T]) anchor() *clock.Anchor { return r.cache.clock.Anchor(r.cache.clock.Now()) }

func (r *remote[T]) get(ctx context.Context, key string) (entry[T], bool) {
	op := r.run(ctx, "get", func(ctx context.Context, op *operation[T]) (err error) {
		op.entry, op.found, err = r.options.Store.Get(ctx, key)
		return err
	})
	if !op.found || op.entry.Stored.IsZero() {
		return entry[T]{}, false
	}
	at := r.anchor().Reading(op.entry.Stored)
	return entry[T]{value: op.entry.Value, at: at}, !r.buried(key, at)
}

func (r *remote[T]) set(ctx context.Context, key string, e entry[T]) {
	s, stored := r.cache.settings.Load(), r.anchor().Time(e.at)
	r.run(context.WithoutCancel(ctx), "set", func(ctx context.Context, _ *operation[T]) error {
		err := r.options.Store.Set(ctx, key, Entry[T]{Value: e.value, Stored: stored}, clock.Add(s.TTL, s.StaleIfError))
		if r.buried(key, e.at) { // an invalidation overtook this
			r.delete(ctx, key)
		}
		return err
	})
}

func (r *remote[T]) delete(ctx context.Context, key string) {
	r.run(context.WithoutCancel(ctx), "delete", func(ctx context.Context, _ *operation[T]) error {
		return r.options.Store.Delete(ctx, key)
	})
}

// run returns the finished operation, or an empty one if it failed.
func (r *remote[T]) run(ctx context.Context, name string, do func(context.Context, *operation[T]) error) operation[T] {
	op := operation[T]{do: do, err: errStoreHung}
	if r.abandoned.Load() < maxAbandoned {
		now := r.cache.clock.Now()
		limits := attempt.Limits{Now: now, Deadline: clock.Add(now, r.cache.settings.Load().StoreTimeout)}
		run, _, returned := r.runner.Do(ctx, &op, limits)
		if !returned {
			r.abandoned.Add(1)
		}
		if run.End() != attempt.Returned {
			op.err = run.Err()
		}
	}
	if op.err == nil {
		return op
	}
	if report := r.options.OnStoreError; report != nil && ctx.Err() == nil {
		r.cache.guard.Contain("a cache's OnStoreError", func() { report(ctx, fmt.Errorf("cache store: %s: %w", name, op.err)) })
	}
	return operation[T]{}
}
