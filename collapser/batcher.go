package collapser

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/resilient/resilient/internal/check"
)

// ErrNoResult is the error for a key that a batch's answer left out.
var ErrNoResult = errors.New("the batch returned no result for this key")

// Result is a batch's answer for one key.
type Result[V any] struct {
	Value V     // what was found
	Err   error // goes only to the callers of this key
}

// BatchFunc fetches distinct keys together. Its error fails them all.
type BatchFunc[K comparable, V any] = func(ctx context.Context, keys []K) (map[K]Result[V], error)

// Batcher turns single-key calls into batches. It is safe for concurrent use,
// and has a goroutine only while a batch runs.
type Batcher[K comparable, V any] struct {
	settings atomic.Pointer[Settings]
	batches  Gatherer[struct{}, K, map[K]Result[V]]
}

// NewBatcher returns a Batcher that fetches through fn. fn's context has the
// values of the batch's first caller, and is cancelled when its last caller has
// left. To fetch through a command, use command.NewBatch, which keeps the
// command's partitions apart.
func NewBatcher[K comparable, V any](s Settings, fn BatchFunc[K, V]) (*Batcher[K, V], error) {
	if fn == nil {
		return nil, errors.New("collapser: the batch function is nil: pass the call that fetches many keys")
	}
	off := DefaultSettings()
	off.Batch = false
	b := new(Batcher[K, V])
	b.batches.Run = func(ctx context.Context, _ struct{}, keys []K) (map[K]Result[V], error) { return fn(ctx, keys) }
	if err := cmp.Or(b.Configure(s), check.On("collapser.batch", "Batch", s.Batch || s == off)); err != nil {
		return nil, err
	}
	return b, nil
}

// Configure changes the settings. A batch that is open keeps its window.
func (b *Batcher[K, V]) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	b.settings.Store(&s)
	return nil
}

// Get returns key's part of the next batch. If ctx ends first, the error is
// ctx's. A panic in the batch function is logged and reaches every caller as a
// *command.PanicError.
func (b *Batcher[K, V]) Get(ctx context.Context, key K) (none V, _ error) {
	results, _, err := b.batches.Get(ctx, struct{}{}, key, *b.settings.Load())
	if err != nil {
		return none, err
	}
	if r, ok := results[key]; ok {
		return r.Value, r.Err
	}
	return none, ErrNoResult
}
