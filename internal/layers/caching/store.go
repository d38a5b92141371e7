package caching

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	TTL    time.Duration
}

// maxAbandoned bounds the goroutines that a hung store can hold.
const maxAbandoned = 256

var errStoreHung = errors.New("too many earlier operations have not returned")

// remote runs a Store's operations under a time limit.
type remote[T any] struct {
	cache       *Cache[T]
	store       *Store[T]
	runner      attempt.Runner[operation[T]]
	abandoned   atomic.Int64
	invalidated *invalidations // under the cache's lock
}

type operation[T any] struct {
	do    func(context.Context, *operation[T]) error
	entry Entry[T]
	found bool
	err   error
}

func newRemote[T any](c *Cache[T]) *remote[T] {
	r := &remote[T]{cache: c, store: c.options.Store, invalidated: newInvalidations()}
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

func (r *remote[T]) isInvalid(key string, stored time.Duration) bool {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	return r.invalidated.covers(key, stored)
}

func (r *remote[T]) anchor() *clock.Anchor { return r.cache.clock.Anchor(r.cache.clock.Now()) }

func (r *remote[T]) get(ctx context.Context, key string) *entry[T] {
	op := r.run(ctx, "get", func(ctx context.Context, op *operation[T]) (err error) {
		op.entry, op.found, err = r.store.Get(ctx, key)
		return err
	})
	if !op.found || op.entry.Stored.IsZero() {
		return nil
	}
	stored := r.anchor().Reading(op.entry.Stored)
	if r.isInvalid(key, stored) {
		return nil
	}
	return &entry[T]{value: op.entry.Value, stored: stored, ttl: max(op.entry.TTL, 0)}
}

func (r *remote[T]) set(ctx context.Context, key string, e *entry[T]) {
	s, stored := r.cache.settings.Load(), r.anchor().Time(e.stored)
	r.run(context.WithoutCancel(ctx), "set", func(ctx context.Context, _ *operation[T]) error {
		err := r.store.Set(ctx, key, Entry[T]{Value: e.value, Stored: stored, TTL: e.ttl}, clock.Add(cmp.Or(e.ttl, s.TTL), s.StaleIfError))
		if r.isInvalid(key, e.stored) { // an invalidation overtook this
			r.delete(ctx, key)
		}
		return err
	})
}

func (r *remote[T]) delete(ctx context.Context, key string) {
	r.run(context.WithoutCancel(ctx), "delete", func(ctx context.Context, _ *operation[T]) error {
		return r.store.Delete(ctx, key)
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
	if report := r.cache.options.OnStoreError; report != nil && ctx.Err() == nil {
		r.cache.guard.Contain("a cache's OnStoreError", func() { report(ctx, fmt.Errorf("cache store: %s: %w", name, op.err)) })
	}
	return operation[T]{}
}
