package durable

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/errs"
)

// worker is one call of Run or Drain. It has a goroutine for each kind, so that
// a kind that is paused or at its bound holds up no other.
type worker struct {
	shift
	q        *Queue
	draining bool
	woken    chan struct{} // a kind was registered, or a drain may be done

	mu         sync.Mutex // orders enlist with the end of the shift
	goroutines sync.WaitGroup
	active     atomic.Int64 // jobs that it is working on, and kinds that it is looking through
}

// Run works on the jobs of the registered kinds that are due, and takes over
// those whose owner has died. It keeps going while the store fails, and reports
// that to the log and to subscribers. One Run or Drain at a time is allowed.
//
// When ctx ends or q is closed it takes no new job, gives the attempts under way
// [Options.ShutdownTimeout] to finish, and returns nil. So a handler's context has
// the values of ctx, but does not end with it.
func (q *Queue) Run(ctx context.Context) error {
	if ctx.Err() != nil {
		return nil
	}
	return (&worker{q: q}).work(ctx)
}

// Drain is [Queue.Run] until no job of a registered kind is waiting or running,
// here or elsewhere; it does not wait for unreadable ones. It returns an error if
// ctx ends first, or the store fails for longer than the lease.
func (q *Queue) Drain(ctx context.Context) error { return (&worker{q: q, draining: true}).work(ctx) }

func (w *worker) work(ctx context.Context) error {
	q := w.q
	ctx, leave, err := q.life.enter(ctx, false)
	if err != nil {
		return err
	}
	defer leave()
	handlers, cutOff := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cutOff(nil)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w.ctx, w.handlers, w.woken = ctx, handlers, make(chan struct{}, 1)
	if !q.worker.CompareAndSwap(nil, w) {
		return errors.New("durable: Run or Drain is at work already: raise Options.Concurrency instead")
	}
	err = w.loop()

	w.mu.Lock()
	stop()
	w.mu.Unlock()
	q.worker.Store(nil)
	stopped, timer := time.Now(), time.AfterFunc(q.options.ShutdownTimeout, func() { cutOff(errShutDown) })
	defer timer.Stop()
	w.goroutines.Wait()
	q.life.spend(time.Since(stopped))
	return err
}

func (w *worker) wake() { trySend(w.woken, struct{}{}) }

// loop starts serving each kind as it is registered, and decides when a drain is done.
func (w *worker) loop() error {
	served, stopWatching := 0, func() {}
	for w.ctx.Err() == nil {
		if kinds := w.q.kinds.all(); len(kinds) > served {
			for _, k := range kinds[served:] {
				w.begin()
				go w.serve(k)
			}
			stopWatching()
			served, stopWatching = len(kinds), w.watch(kinds)
		}
		if w.draining {
			done, err := w.checkDrain()
			if done || err != nil {
				return err
			}
		}
		sleepUnlessWoken(w.ctx, sweepEvery, w.woken)
	}
	if w.draining {
		return errs.Ended(w.ctx)
	}
	return nil
}

// watch has the store wake the kinds when a job is added, until stop is called or the worker ends.
func (w *worker) watch(kinds []handler) (stop func()) {
	ctx, stop := context.WithCancel(w.ctx)
	w.goroutines.Go(func() { w.q.guard.Contain("a job store", func() { watchKinds(ctx, w.q.store.Store, kinds) }) })
	return stop
}

// checkDrain returns an error once the store has been failing for too long.
func (w *worker) checkDrain() (done bool, _ error) {
	if w.active.Load() == 0 && w.drained() {
		return true, nil
	}
	return false, w.q.store.down()
}

// drained reports whether no readable job of a registered kind is unfinished.
func (w *worker) drained() bool {
	store, events := w.q.store, w.q.events
	for _, k := range w.q.kinds.all() {
		keys, err := store.scan(w.ctx, k.Name()+runningSection, prefixEnd(k.Name()+waitingSection), events.ignoredCount()+1)
		events.backgroundFailure(w.ctx, err)
		if err != nil || len(events.withoutIgnored(keys)) > 0 {
			return false
		}
	}
	return true
}

func sleepUnlessWoken(ctx context.Context, d time.Duration, woken <-chan struct{}) (wasWoken bool) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-woken:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// serve starts the due jobs of one kind until the worker ends.
func (w *worker) serve(k handler) {
	defer w.end()
	f := feed{kind: k}
	for w.ctx.Err() == nil {
		key, err := w.nextKey(&f)
		switch {
		case err != nil:
			w.q.events.backgroundFailure(w.ctx, err)
			_ = clock.Sleep(w.ctx, resendEvery) // the loop notices the end
		case key != "":
			w.take(k, key)
		default:
			w.becomeIdle()
			f.stale = sleepUnlessWoken(w.ctx, time.Until(f.next), k.state().woken)
			w.active.Add(1)
		}
	}
}

// nextKey returns "" if no job may be started now.
func (w *worker) nextKey(f *feed) (string, error) {
	if _, err := w.q.sessionFor(w.ctx, f.kind); err != nil {
		return "", err
	}
	if f.kind.state().paused.Load() {
		*f = feed{kind: f.kind, next: time.Now().Add(sweepEvery)}
		return "", nil
	}
	return f.take(w.ctx, w.q.store)
}

// take has the job with that key driven, unless somebody else is quicker. It gets
// the ticket first, so that a backlog waits in the store and not in memory.
func (w *worker) take(k handler, key string) {
	q := w.q
	ticket := q.gate.admit(w.ctx, request{kind: &k.state().pool})
	if ticket == nil {
		return
	}
	_, id := splitKey(key)
	d := q.drive(k, id, &w.shift, q.lease.current.Load())
	if d == nil {
		q.gate.release(ticket)
		return
	}
	d.ticket = ticket
	w.spawn(d, func() error {
		if found, err := d.load(key); !found {
			return err
		}
		return d.run()
	})
}

// spawn does a driver's work in the background, and then releases it.
func (w *worker) spawn(d *driver, work func() error) {
	w.begin()
	go func() {
		attempt.GrowStack() // decoding the record would outgrow it many calls down
		defer w.end()
		defer d.release()
		w.q.events.backgroundFailure(w.ctx, work())
	}()
}

// enlist is begin for a goroutine that is not the worker's own. It fails once the shift has ended.
func (w *worker) enlist() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return false
	}
	w.begin()
	return true
}

// begin and end enclose the work of one goroutine.
func (w *worker) begin() {
	w.goroutines.Add(1)
	w.active.Add(1)
}

func (w *worker) end() {
	w.becomeIdle()
	w.goroutines.Done()
}

func (w *worker) becomeIdle() {
	active := w.active.Add(-1)
	if active == 0 && w.draining {
		w.wake()
	}
}
