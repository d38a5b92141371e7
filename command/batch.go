package command

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/events"
)

// Batch is a command that fetches many keys at once, with a front for callers
// that want one. The collapser.batch* settings say how keys are gathered.
type Batch[K comparable, V any] struct {
	*Command[[]K, map[K]collapser.Result[V]]

	batcher  *collapser.Batcher[K, V]
	tuned    atomic.Pointer[snapshot]
	retuning sync.Mutex
}

// NewBatch is [New] for a Run that takes distinct keys and returns a result for
// each. Its error fails the batch, and is what the circuit and retry see; an
// error in a result goes only to that key's callers.
//
// Run gets the context values of a batch's first caller, so whatever differs
// between callers, such as the tenant, belongs in the key.
func NewBatch[K comparable, V any](reg *Registry, spec Spec[[]K, map[K]collapser.Result[V]]) (*Batch[K, V], error) {
	cmd, err := New(reg, spec)
	if err != nil {
		return nil, err
	}
	return &Batch[K, V]{Command: cmd, batcher: Must(collapser.NewBatcher(collapser.DefaultSettings(), cmd.Execute))}, nil
}

// Get adds key to the next batch and returns its result, which for a key that
// Run left out is collapser.ErrNoResult. If ctx ends first, the error is ctx's.
func (b *Batch[K, V]) Get(ctx context.Context, key K) (V, error) {
	if b.tuned.Load() != b.entry.snapshot.Load() {
		b.retune()
	}
	(&origin{entry: b.entry}).note(ctx, events.Batched, 0, nil)
	return b.batcher.Get(ctx, key)
}

func (b *Batch[K, V]) retune() {
	b.retuning.Lock()
	defer b.retuning.Unlock()
	s := b.entry.snapshot.Load()
	_ = b.batcher.Configure(s.Collapser) // a snapshot is valid
	b.tuned.Store(s)
}
