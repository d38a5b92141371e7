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
	"github.com/resilient/resilient/internal/witness"
)

// Batch is a command that fetches many keys at once, with a front for callers
// that want one. The collapser.batch* settings say how keys are gathered.
type Batch[K comparable, V any] struct {
	*Command[[]K, map[K]collapser.Result[V]]

	batches collapser.Gatherer[batchScope[K], wanted[K], *fetched[K, V]]
	// sample is the latest key for which the Spec's key functions told callers apart,
	// or else the first for which they gave anything.
	sample atomic.Pointer[K]
}

// identity is what the Spec's key functions give for one key, under a caller's
// context. It differs between callers if the functions read, say, the user.
type identity struct{ cacheKey, collapseKey string }

// wanted is a key as one caller sees it. A batch fetches it only if the caller
// whose context the batch has would see the same.
type wanted[K comparable] struct {
	key K
	identity
}

// batchScope is what callers must have in common to share a batch.
type batchScope[K comparable] struct {
	partition, quota string
	priority         bulkhead.Priority
	putsOff          bool      // a rejection puts the callers' jobs off
	sample           identity  // it keeps most callers who differ from meeting in a batch
	only             wanted[K] // with exact, what each caller wants
	exact            bool      // the callers were excluded from another batch
}

// fetched is the answer to one batch.
type fetched[K comparable, V any] struct {
	keys     []wanted[K]
	excluded map[wanted[K]]bool // those that were not fetched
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
	w := witness.Of(ctx)
	putsOff := w.PutsOff()
	w.Begin()
	var own answer[map[K]collapser.Result[V]]
	returned := false
	defer func() {
		if !returned {
			c.crash(&own, own.reach, c.recovered(recover()))
			err = own.err
		}
	}()
	value, err = b.get(&c, key, putsOff, &own)
	returned = true
	if own.verdict != pending {
		c.tellEnd(&own)
	}
	if own.reach < sent {
		w.Clear()
	}
	return value, errs.MarkNotRun(err, own.reach == notRun)
}

// get gives own the reach of the key's batch, and the rest of an answer only if
// the call ends apart from that.
func (b *Batch[K, V]) get(c *call[[]K, map[K]collapser.Result[V]], key K, putsOff bool, own *answer[map[K]collapser.Result[V]]) (none V, _ error) {
	if c.ctx.Err() != nil {
		return none, errs.Ended(c.ctx)
	}
	scope, want := b.scopeOf(c.ctx, key)
	c.partition, scope.putsOff, own.reach = scope.partition, putsOff, final
	c.tell(events.Batched, 0, 0, nil)
	f, received, err := b.batches.Get(c.ctx, scope, want, c.settings.Collapser)
	if f != nil && f.excluded[want] {
		scope.only, scope.exact = want, true
		f, received, err = b.batches.Get(c.ctx, scope, want, c.settings.Collapser)
	}
	switch {
	case f != nil:
		if f.err != nil && errs.NotRun(f.err) {
			own.reach = notRun
		}
		return b.share(&f.answer, key)
	case received || errs.Canceled(c.ctx):
		return none, err
	}
	c.in = []K{key}
	c.begin()
	c.findKeys()
	own.verdict, own.err = interrupted, err
	if c.cacheKey != "" {
		c.stale(own)
	}
	if c.needsAnswer(&own.status) {
		c.fallback(own)
	}
	return b.share(own, key)
}

func (b *Batch[K, V]) scopeOf(ctx context.Context, key K) (batchScope[K], wanted[K]) {
	scope := batchScope[K]{priority: bulkhead.PriorityOf(ctx), partition: b.partitionOf(ctx, key)}
	if b.spec.Quota != nil {
		scope.quota = b.spec.Quota(ctx, []K{key})
	}
	want := wanted[K]{key, b.identityOf(ctx, scope.partition, key)}
	if want.identity != (identity{}) && b.sample.Load() == nil {
		b.sample.CompareAndSwap(nil, new(key))
	}
	if sample := b.sample.Load(); sample != nil {
		scope.sample = b.identityOf(ctx, scope.partition, *sample)
	}
	return scope, want
}

func (b *Batch[K, V]) partitionOf(ctx context.Context, key K) string {
	if b.spec.Partition == nil {
		return ""
	}
	return b.spec.Partition(ctx, []K{key})
}

func (b *Batch[K, V]) identityOf(ctx context.Context, partition string, key K) (id identity) {
	if b.flights != nil {
		id.cacheKey, id.collapseKey = b.sharingKeys(ctx, []K{key}, partition, true, true)
	}
	return id
}

// fetch makes the call for a batch, whose context is that of its first caller.
func (b *Batch[K, V]) fetch(ctx context.Context, scope batchScope[K], all []wanted[K]) (*fetched[K, V], error) { //nolint:unparam // it is the Gatherer's Run
	f, keys := &fetched[K, V]{keys: all}, make([]K, 0, len(all))
	for _, want := range all {
		if scope.exact || want.identity == b.identityOf(ctx, scope.partition, want.key) {
			keys = append(keys, want.key)
			continue
		}
		if f.excluded == nil {
			f.excluded = make(map[wanted[K]]bool)
			b.sample.Store(new(want.key))
		}
		f.excluded[want] = true
	}
	if len(keys) > 0 {
		ctx = witness.Apart(ctx, scope.putsOff)
		b.execute(ctx, keys, witness.Enter(ctx), &f.answer)
	}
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
func (b *Batch[K, V]) discardUnreceived(f *fetched[K, V], received func(wanted[K]) bool) {
	if f == nil || f.content != owned || b.spec.Discard == nil || b.cache != nil {
		return
	}
	var keys []K
	rest := maps.Clone(f.value)
	for _, want := range f.keys {
		switch {
		case f.excluded[want]:
		case received(want):
			delete(rest, want.key)
		default:
			keys = append(keys, want.key)
		}
	}
	if len(rest) > 0 {
		b.callDiscard(keys, rest)
	}
}

// Invalidate removes every cached result that may include one of keys. Results
// are cached by the batch, so that is all of them, as by InvalidateAll.
func (b *Batch[K, V]) Invalidate(ctx context.Context, keys []K) {
	b.InvalidateAll()
	b.Command.Invalidate(ctx, keys)
}
