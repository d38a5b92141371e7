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

	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
)

// Queue is one process's view of the jobs in a store. It is safe for concurrent
// use. It holds a lease from its first Do or Run until [Queue.Close].
type Queue struct {
	options Options
	store   *storage
	events  *reporter
	guard   guard.Guard // of the functions of handlers and policies

	ctx   context.Context // ends with Close
	stop  context.CancelFunc
	busy  sync.WaitGroup // calls and goroutines that Close waits for
	close func() error

	slots    chan struct{} // a token for each handler that runs, or is about to
	running  atomic.Int64  // handlers
	finished atomic.Int64  // jobs finished here since the last pruning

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
		return nil, errors.New("durable: the store is nil: open one with sqlitestore or etcdstore")
	}
	options.setDefaults()
	if err := options.validate(); err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	q := &Queue{
		options: options,
		store:   newStorage(store, rand.Text()[:12], options.Lease),
		events:  newReporter(options.Logger),
		slots:   make(chan struct{}, options.Concurrency),
		holders: map[string]*holder{},
	}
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
	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	var err error
	if q.store.doubt.Load() != nil && s.alive() {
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
	return nil
}

func (q *Queue) kinds() []handler {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.handlers
}

// callersSlot returns the slot of the handler that ctx was made for, or nil. A Do
// in there may borrow it, or handlers that fill the slots would wait for each other.
func (q *Queue) callersSlot(ctx context.Context) chan struct{} {
	if a, ok := ctx.Value(underWayKey{}).(*underWay); ok && a.q == q {
		return a.loan
	}
	return nil
}

// stored notes a version of a job that this process has written.
func (q *Queue) stored(r *record) {
	if r.State.Finished() {
		q.finished.Add(1)
	} else if r.Owner == "" && r.Due.Sub(now()) < sweepEvery {
		if w := q.working(); w != nil {
			w.wake()
		}
	}
}

func (q *Queue) working() *worker {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.worker
}
