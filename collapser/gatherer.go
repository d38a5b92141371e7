package collapser

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Gatherer is a [Batcher] that keeps callers apart: only those with equal scopes S,
// such as the same user, share a batch. A batch has keys K, and its result is an R.
// A Gatherer is safe for concurrent use, and has a goroutine only while a batch runs.
type Gatherer[S, K comparable, R any] struct {
	// Run fetches one batch. Its context has the values of the batch's first
	// caller, and is cancelled when the last one has left. Required.
	Run func(ctx context.Context, scope S, keys []K) (R, error)
	// After, unless nil, gets what Run returned once the callers have been woken.
	// received tells whether some caller gets a key's part of it.
	After func(result R, received func(K) bool)

	guard guard.Guard
	mu    sync.Mutex
	open  map[S]*batch[S, K, R] // the batches that take keys
}

type batch[S, K comparable, R any] struct {
	scope  S
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}

	// These change under the gatherer's lock, and no more once ended is set.
	timer   *time.Timer
	keys    []K
	wanted  map[K]int // how many callers wait for each key
	waiters int
	ended   bool

	result R
	err    error
}

// Get adds key to the scope's next batch, which is sent as s says, and returns the
// batch's result. If ctx ends first, received is false and the error is ctx's. A panic
// in Run is logged and becomes every caller's error.
func (g *Gatherer[S, K, R]) Get(ctx context.Context, scope S, key K, s Settings) (result R, received bool, _ error) {
	if ctx.Err() != nil {
		return result, false, errs.Ended(ctx)
	}
	b := g.add(ctx, scope, key, s)
	select {
	case <-b.done:
	case <-ctx.Done():
		left := g.leave(b, key, errs.LastLeft(ctx))
		if left {
			return result, false, errs.Ended(ctx)
		}
	}
	return b.result, true, b.err
}

func (g *Gatherer[S, K, R]) add(ctx context.Context, scope S, key K, s Settings) *batch[S, K, R] {
	g.mu.Lock()
	defer g.mu.Unlock()
	b := g.open[scope]
	if b == nil {
		b = &batch[S, K, R]{scope: scope, wanted: make(map[K]int), done: make(chan struct{})}
		b.ctx, b.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	}
	if _, known := b.wanted[key]; !known {
		b.keys = append(b.keys, key)
	}
	b.wanted[key]++
	b.waiters++
	switch {
	case !s.Batch || len(b.keys) >= s.BatchSize:
		g.close(b)
		go g.run(b)
	case b.timer == nil:
		if g.open == nil {
			g.open = make(map[S]*batch[S, K, R])
		}
		g.open[scope] = b
		b.timer = time.AfterFunc(s.BatchWindow, func() { g.due(b) })
	}
	return b
}

// close lets no more keys into b, and drops those that nobody waits for any
// more. It reports whether b was open. The lock is held.
func (g *Gatherer[S, K, R]) close(b *batch[S, K, R]) bool {
	if g.open[b.scope] != b {
		return false
	}
	delete(g.open, b.scope)
	b.timer.Stop()
	b.keys = slices.DeleteFunc(b.keys, func(key K) bool { return b.wanted[key] == 0 })
	return true
}

func (g *Gatherer[S, K, R]) due(b *batch[S, K, R]) {
	g.mu.Lock()
	wasOpen := g.close(b)
	g.mu.Unlock()
	if wasOpen {
		g.run(b)
	}
}

func (g *Gatherer[S, K, R]) run(b *batch[S, K, R]) {
	g.guard.Run("a batch", func() { b.result, b.err = g.Run(b.ctx, b.scope, b.keys) }, func(e *guard.PanicError) {
		if e != nil {
			b.err = e
		}
		g.mu.Lock()
		b.ended = true
		g.mu.Unlock()
		close(b.done)
		b.cancel(nil)
		if g.After != nil {
			g.After(b.result, func(key K) bool { return b.wanted[key] > 0 })
		}
	})
}

// leave takes a caller out of b, and reports whether it could. Once b has ended,
// the caller counts as having received its part, and so must take it.
func (g *Gatherer[S, K, R]) leave(b *batch[S, K, R], key K, cause error) bool {
	g.mu.Lock()
	if b.ended {
		g.mu.Unlock()
		return false
	}
	b.wanted[key]--
	b.waiters--
	last := b.waiters == 0
	if last {
		g.close(b)
	}
	g.mu.Unlock()
	if last {
		b.cancel(cause)
	}
	return true
}
