package durable

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Queue is one process's view of the jobs in a store. It is safe for concurrent
// use. It holds a lease from its first Do or Run until [Queue.Close].
type Queue struct {
	options Options
	store   *storage
	events  *reporter
	guard   guard.Guard // of all the user's code, and of the store's

	ctx   context.Context // ends with Close
	stop  context.CancelFunc
	busy  sync.WaitGroup // calls and goroutines that Close waits for
	close func() error

	runner     attempt.Runner[limitedCall]
	tracer     atomic.Pointer[Tracer]
	searchEnds searchEnds
	storeID    atomic.Pointer[string]

	limiter  limiter
	isolator *isolator
	running  atomic.Int64 // handlers
	finished atomic.Int64 // jobs finished here since the last pruning

	opening  singleflight.Group
	current  atomic.Pointer[session]
	maintain sync.Once

	mu       sync.Mutex
	handlers []handler // only appended to
	holders  map[string]*holder
	worker   *worker // while Run or Drain is at work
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
	q := &Queue{
		options:  options,
		limiter:  limiter{shared: pool{limit: options.Concurrency}, abandoned: map[string]int{}},
		isolator: newIsolator(options.Lease),
		holders:  map[string]*holder{},
	}
	q.store = newStorage(store, rand.Text()[:12], options.Lease, &q.guard)
	q.events = newReporter(options.Logger, &q.guard)
	q.runner.Clock, q.runner.Work, q.runner.Late = clock.New(), q.runLimited, func(*limitedCall) {}
	q.ctx, q.stop = context.WithCancel(context.Background())
	q.close = sync.OnceValue(q.shutDown)
	return q, nil
}

// Close ends every Do, Wait and Run, hands their jobs back and gives up the
// lease. Close the store afterwards. A handler or subscriber must not call it.
func (q *Queue) Close() error { return q.close() }

func (q *Queue) shutDown() error {
	q.mu.Lock()
	q.stop()
	q.mu.Unlock()
	q.busy.Wait()
	defer q.store.abort()
	s := q.current.Load()
	if s == nil {
		return nil
	}
	defer s.end()
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	var err error
	if q.store.lastFailedWrite.Load() != nil && s.alive() {
		// A caller that gave up waiting may have left a job in this session's name.
		q.store.commits.flush(ctx)
		err = q.sweep(ctx, s, false)
	}
	if err := q.store.CloseSession(ctx, s.id); err != nil {
		return fmt.Errorf("durable: giving up the lease, which will now expire by itself: %w", err)
	}
	return err
}

// admit lets a call in unless q is closed. The call must end with q.busy.Done.
func (q *Queue) admit(ctx context.Context) error {
	if ctx.Err() != nil {
		return errs.Ended(ctx)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ctx.Err() != nil {
		return ErrClosed
	}
	q.busy.Add(1)
	return nil
}

// enter is admit for a long call: the context that it returns also ends with Close.
func (q *Queue) enter(ctx context.Context) (_ context.Context, leave func(), _ error) {
	if err := q.admit(ctx); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(q.ctx, func() { cancel(ErrClosed) })
	return ctx, func() {
		detach()
		cancel(nil)
		q.busy.Done()
	}, nil
}

func (q *Queue) register(k handler) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slices.ContainsFunc(q.handlers, func(h handler) bool { return h.Name() == k.Name() }) {
		return errors.New("it is registered already")
	}
	q.handlers = append(q.handlers, k)
	if q.worker != nil {
		q.worker.wake()
	}
	return nil
}

func (q *Queue) kinds() []handler {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.handlers
}

// kind returns nil unless the kind is registered.
func (q *Queue) kind(name string) handler {
	for _, k := range q.kinds() {
		if k.Name() == name {
			return k
		}
	}
	return nil
}

// enclosingSlot returns the slot of the handler that ctx was made for, or nil.
func (q *Queue) enclosingSlot(ctx context.Context) *slot {
	if a, ok := ctx.Value(runningAttemptKey{}).(*runningAttempt); ok && a.q == q {
		return a.slot
	}
	return nil
}

// stored notes a version of a job that this process has written. k is nil if
// the job's kind is not registered.
func (q *Queue) stored(k handler, r *record) {
	if r.State.Finished() {
		q.finished.Add(1)
	} else if k != nil && r.Owner == "" && r.Due.Sub(now()) < sweepEvery {
		k.state().wake()
	}
}

// reportFailure reports a failure of the store in background work, unless err is nil or q is closing.
func (q *Queue) reportFailure(err error) {
	if err != nil && q.ctx.Err() == nil {
		q.events.storeFailed(err)
	}
}

func (q *Queue) working() *worker {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.worker
}
