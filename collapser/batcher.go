package collapser

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// ErrNoResult is the error for a key that a batch's answer left out.
var ErrNoResult = errors.New("the batch returned no result for this key")

// Result is a batch's answer for one key.
type Result[V any] struct {
	Value V
	Err   error
}

// BatchFunc fetches distinct keys together. Its error fails them all.
type BatchFunc[K comparable, V any] = func(ctx context.Context, keys []K) (map[K]Result[V], error)

// Batcher turns single-key calls into batches. It is safe for concurrent use,
// and has a goroutine only while a batch runs.
type Batcher[K comparable, V any] struct {
	fn BatchFunc[K, V]

	mu       sync.Mutex
	settings Settings
	open     *batch[K, V] // the batch that takes keys
}

type batch[K comparable, V any] struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	keys    []K
	wanted  map[K]int // callers waiting for each key
	waiters int

	done    chan struct{}
	results map[K]Result[V]
	err     error
}

// NewBatcher returns a Batcher that fetches through fn, which may be a
// command's Execute. fn's context has the values of the batch's first caller,
// and is cancelled when its last caller has left.
func NewBatcher[K comparable, V any](s Settings, fn BatchFunc[K, V]) (*Batcher[K, V], error) {
	if fn == nil {
		return nil, errors.New("collapser: the batch function is nil: pass the call that fetches many keys")
	}
	b := &Batcher[K, V]{fn: fn}
	if err := b.Configure(s); err != nil {
		return nil, err
	}
	return b, nil
}

// Configure changes the settings. A batch that is open keeps its window.
func (b *Batcher[K, V]) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settings = s
	return nil
}

// Get returns key's part of the next batch. If ctx ends first, the error is
// ctx's. A panic in the batch function is logged and reaches every caller as a
// *command.PanicError.
func (b *Batcher[K, V]) Get(ctx context.Context, key K) (none V, _ error) {
	if ctx.Err() != nil {
		return none, errs.Ended(ctx)
	}
	bt := b.add(ctx, key)
	select {
	case <-bt.done:
	case <-ctx.Done():
		b.leave(bt, key, errs.LastLeft(ctx))
		return none, errs.Ended(ctx)
	}
	if bt.err != nil {
		return none, bt.err
	}
	if r, ok := bt.results[key]; ok {
		return r.Value, r.Err
	}
	return none, ErrNoResult
}

func (b *Batcher[K, V]) add(ctx context.Context, key K) *batch[K, V] {
	b.mu.Lock()
	defer b.mu.Unlock()
	bt := b.open
	if bt == nil {
		bt = &batch[K, V]{wanted: make(map[K]int), done: make(chan struct{})}
		bt.ctx, bt.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	}
	if _, known := bt.wanted[key]; !known {
		bt.keys = append(bt.keys, key)
	}
	bt.wanted[key]++
	bt.waiters++
	switch b.open = bt; {
	case !b.settings.Batch || len(bt.keys) >= b.settings.BatchSize:
		b.shut(bt)
		go b.run(bt)
	case bt.timer == nil:
		bt.timer = time.AfterFunc(b.settings.BatchWindow, func() { b.due(bt) })
	}
	return bt
}

// shut closes bt to new keys, drops those that nobody waits for any more, and
// reports whether it was open. The lock is held.
func (b *Batcher[K, V]) shut(bt *batch[K, V]) bool {
	if b.open != bt {
		return false
	}
	if b.open = nil; bt.timer != nil {
		bt.timer.Stop()
	}
	keys := bt.keys[:0]
	for _, key := range bt.keys {
		if bt.wanted[key] > 0 {
			keys = append(keys, key)
		}
	}
	bt.keys = keys
	return true
}

func (b *Batcher[K, V]) due(bt *batch[K, V]) {
	b.mu.Lock()
	mine := b.shut(bt)
	b.mu.Unlock()
	if mine {
		b.run(bt)
	}
}

func (b *Batcher[K, V]) run(bt *batch[K, V]) {
	guard.Run("a batch", func() { bt.results, bt.err = b.fn(bt.ctx, bt.keys) }, func(e *guard.PanicError) {
		if e != nil {
			bt.err = e
		}
		bt.cancel(nil)
		close(bt.done)
	})
}

func (b *Batcher[K, V]) leave(bt *batch[K, V], key K, cause error) {
	b.mu.Lock()
	bt.wanted[key]--
	bt.waiters--
	last := bt.waiters == 0
	if last {
		b.shut(bt)
	}
	b.mu.Unlock()
	if last {
		bt.cancel(cause)
	}
}
