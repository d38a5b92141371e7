package command

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/layers/batch"
)

// Batch is a command that fetches many keys at once, with a front for callers
// that want one. The collapser.batch* settings say how keys are gathered.
type Batch[K comparable, V any] struct {
	*Command[[]K, map[K]collapser.Result[V]]

	batches batch.Gatherer[batchScope, K, *fetched[K, V]]
	sample  atomic.Pointer[K] // the first key for which the Spec gave a cache or collapse key
}

// batchScope is what callers must have in common to share a batch.
type batchScope struct {
	partition, quota string
	priority         bulkhead.Priority
	// What the Spec's key functions give for the sample key under the caller's
	// context. These differ between callers if the functions read, say, the user.
	cacheKey, collapseKey string
}

// fetched is the answer to one batch.
type fetched[K comparable, V any] struct {
	keys []K
	answer[map[K]collapser.Result[V]]
}

// NewBatch is [New] for a Run that takes distinct keys and returns a result for
// each. Its error fails the batch, and is what the circuit and retry see. An
// error in a result goes only to that key's callers, and is never cached.
//
// Run gets the context values of a batch's first caller. Callers share a batch
// only if Partition, Quota, CacheKey and CollapseKey cannot tell them apart,
// so whatever else differs between them belongs in the key.
func NewBatch[K comparable, V any](reg *Registry, spec Spec[[]K, map[K]collapser.Result[V]]) (*Batch[K, V], error) {
	if run := spec.Run; run != nil { // it may sort its keys, while a hedge or a retry reads them
		spec.Run = func(ctx context.Context, keys []K) (map[K]collapser.Result[V], error) {
			return run(ctx, slices.Clone(keys))
		}
	}
	cmd, err := New(reg, spec)
	if err != nil {
		return nil, err
	}
	cmd.whole = allFound[K, V]
	b := &Batch[K, V]{Command: cmd}
	b.batches.Run, b.batches.After = b.fetch, b.discardUnreceived
	return b, nil
}

func allFound[K comparable, V any](keys []K, results map[K]collapser.Result[V]) bool {
	return !slices.ContainsFunc(keys, func(key K) bool {
		r, ok := results[key]
		return !ok || r.Err != nil
	})
}

// Get adds key to the next batch and returns its result, which for a key that
// Run left out is collapser.ErrNoResult. If ctx is cancelled first, the error is
// ctx's. If its deadline passes first, a stale entry or the fallback may answer
// for this key alone, and that counts as a call of its own.
func (b *Batch[K, V]) Get(ctx context.Context, key K) (value V, err error) {
	// This call is counted only if it ends apart from its batch.
	c := call[[]K, map[K]collapser.Result[V]]{cmd: b.Command, ctx: ctx, settings: b.entry.snapshot.Load()}
	var own answer[map[K]collapser.Result[V]]
	returned := false
	defer func() {
		if !returned {
			c.crash(&own, c.recovered(recover()))
			err = own.err
		}
	}()
	value, err = b.get(&c, key, &own)
	returned = true
	if own.complete {
		c.tellEnd(&own)
	}
	return value, err
}

func (b *Batch[K, V]) get(c *call[[]K, map[K]collapser.Result[V]], key K, own *answer[map[K]collapser.Result[V]]) (none V, _ error) {
	if c.ctx.Err() != nil {
		return none, errs.MarkNotRun(errs.Ended(c.ctx), true)
	}
	scope, s := b.scopeOf(c.ctx, key), &c.settings.Collapser
	c.partition, own.begun = scope.partition, true
	c.tell(events.Batched, 0, 0, nil)
	f, received, err := b.batches.Get(c.ctx, scope, key, batch.LimitsOf(s.Batch, s.BatchWindow, s.BatchSize))
	switch {
	case f != nil:
		return b.share(&f.answer, key)
	case received || errs.Canceled(c.ctx):
		return none, err
	}
	c.in = []K{key}
	c.begin()
	c.findKeys()
	own.status = status{verdict: interrupted, err: err, entered: true}
	if c.cacheKey != "" {
		c.stale(own)
	}
	if c.needsAnswer(&own.status) {
		c.fallback(own)
	}
	own.complete = true
	return b.share(own, key)
}

func (b *Batch[K, V]) scopeOf(ctx context.Context, key K) batchScope {
	scope := batchScope{priority: bulkhead.PriorityOf(ctx)}
	if b.spec.Partition != nil {
		scope.partition = b.spec.Partition(ctx, []K{key})
	}
	if b.spec.Quota != nil {
		scope.quota = b.spec.Quota(ctx, []K{key})
	}
	for b.flights != nil {
		sample := b.sample.Load()
		asked := []K{key}
		if sample != nil {
			asked[0] = *sample
		}
		scope.cacheKey, scope.collapseKey = b.sharingKeys(ctx, asked, scope.partition, true, true)
		if sample != nil || scope.cacheKey == "" && scope.collapseKey == "" {
			break
		}
		b.sample.CompareAndSwap(nil, new(key))
	}
	return scope
}

func (b *Batch[K, V]) fetch(ctx context.Context, _ batchScope, keys []K) (*fetched[K, V], error) { //nolint:unparam // it is the Gatherer's Run
	f := &fetched[K, V]{keys: keys}
	b.execute(ctx, keys, &f.answer)
	return f, nil
}

// share returns one caller's part of an answer. As from any command, a result
// that Check refused comes beside the error.
func (b *Batch[K, V]) share(a *answer[map[K]collapser.Result[V]], key K) (none V, _ error) {
	r, ok := a.value[key]
	if ok && b.spec.Clone != nil {
		r = b.spec.Clone(map[K]collapser.Result[V]{key: r})[key]
	}
	switch {
	case a.err != nil:
		return r.Value, a.err
	case !ok:
		return none, collapser.ErrNoResult
	}
	return r.Value, r.Err
}

// discardUnreceived gives Discard the part of a batch's result that no caller
// gets, unless the cache may have it.
func (b *Batch[K, V]) discardUnreceived(f *fetched[K, V], received func(K) bool) {
	if f == nil || !f.holding || b.spec.Discard == nil || b.cache != nil {
		return
	}
	rest := maps.Clone(f.value)
	maps.DeleteFunc(rest, func(key K, _ collapser.Result[V]) bool { return received(key) })
	if len(rest) > 0 {
		b.callDiscard(slices.DeleteFunc(slices.Clone(f.keys), received), rest)
	}
}

// Invalidate removes every cached result that may include one of keys. Results
// are cached by the batch, so that is all of them, as by InvalidateAll.
func (b *Batch[K, V]) Invalidate(ctx context.Context, keys []K) {
	b.InvalidateAll()
	b.Command.Invalidate(ctx, keys)
}
