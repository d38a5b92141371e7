package durable

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/internal/guard"
)

// Queue is one process's view of the jobs in a store. It is safe for concurrent
// use. It holds a lease from its first Do or Run until [Queue.Close].
type Queue struct {
	options Options
	guard   guard.Guard // of all the user's code, and of the store's
	life    *lifetime
	close   func() error

	store   *storage
	storeID atomic.Pointer[string]
	lease   *lease
	kinds   kindSet
	pauses  *pauses

	gate    *gate
	drivers roster
	caller  *caller
	worker  atomic.Pointer[worker] // while Run or Drain takes jobs

	events  *reporter
	tracing tracing
}

// New returns a queue on store. It starts nothing, and does not contact the store.
func New(store Store, options Options) (*Queue, error) {
	if store == nil {
		return nil, errors.New("durable: the store is nil: open one with sqlitestore, pgstore or etcdstore")
	}
	options.setDefaults()
	if err := options.validate(); err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	q := &Queue{options: options, life: newLifetime(), gate: newGate(options.Concurrency, options.Lease)}
	q.events = newReporter(options.Logger, &q.guard)
	q.store = newStorage(store, options.Lease, &q.guard, q.events)
	q.lease = &lease{store: q.store, life: q.life, ttl: options.Lease, opened: sync.OnceFunc(q.startUpkeep)}
	q.pauses = &pauses{store: q.store, life: q.life, kinds: &q.kinds}
	q.caller = newCaller(options.Grace, &q.guard)
	q.tracing.guard = &q.guard
	q.close = sync.OnceValue(q.shutDown)
	return q, nil
}

// startUpkeep starts what a process does in the background once it may own jobs.
func (q *Queue) startUpkeep() {
	for _, loop := range []func(context.Context){(&sweeper{q: q}).loop, (&pruner{store: q.store, kinds: &q.kinds, options: q.options}).loop, q.pauses.loop} {
		q.life.chores.Go(func() { loop(q.life.closed) })
	}
}

// Close stops the queue. No further attempt begins, and those under way have
// [Options.ShutdownTimeout] to finish, during which their handlers can still use
// q. Close then hands its waiting jobs back and gives up the lease. Close the
// store afterwards. A handler or subscriber must not call it.
func (q *Queue) Close() error { return q.close() }

// Abort is [Queue.Close] without the wait: it cancels the running handlers at
// once, and their attempts count. It also cuts short a Close or a Run that is
// waiting for them.
func (q *Queue) Abort() error {
	q.life.abort()
	return q.close()
}

func (q *Queue) shutDown() error {
	q.life.end(q.options.ShutdownTimeout)
	defer q.store.abort()
	s := q.lease.current.Load()
	if s == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastWriteTimeout)
	defer cancel()
	var err error
	if q.store.lastFailedWrite.Load() != nil && s.held() {
		// A caller that gave up waiting may have left a job in this session's name.
		q.store.commits.flush(ctx)
		err = (&sweeper{q: q}).sweep(ctx, s, false)
	}
	return errors.Join(q.lease.giveUp(ctx, s), err)
}
